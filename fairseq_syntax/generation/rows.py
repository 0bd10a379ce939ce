"""Named tuples of tensors that share their first axis, treated as tables."""

from collections.abc import Callable, Hashable, Sequence
from itertools import count
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Table = TypeVar("Table", bound=tuple[Tensor, ...])
Key = TypeVar("Key", bound=Hashable)


class Store:
    """A tensor [N, ·] that grows. Doubling its room keeps the cost of copying linear."""

    def __init__(self, first: Tensor) -> None:
        self._room, self._size = first, len(first)

    def __len__(self) -> int:
        return self._size

    def append(self, rows: Tensor) -> None:
        start, self._size = self._size, self._size + len(rows)
        if self._size > len(self._room):
            kept, self._room = self._room[:start], rows.new_empty(2 * self._size, rows.size(1))
            self._room[:start] = kept
        self._room[start : self._size] = rows

    def take(self, rows: Tensor, width: int | None = None) -> Tensor:
        """These rows, or their first `width` columns."""
        return self._room[:, :width].index_select(0, rows)


class Memo(Store, Generic[Key]):
    """A Store with one row for each key, which is computed when it is first asked for."""

    def __init__(self, keys: Sequence[Key], rows: Tensor) -> None:
        super().__init__(rows)
        self._places = dict(zip(keys, count()))

    def add(self, keys: Sequence[Key], rows: Tensor) -> None:
        self._places.update(zip(keys, count(len(self))))
        self.append(rows)

    def find(self, keys: Sequence[Key], compute: Callable[[list[Key]], Tensor]) -> list[int]:
        """The places of these keys' rows. `compute` gives the rows of those that are new."""
        if new := [key for key in dict.fromkeys(keys) if key not in self._places]:
            self.add(new, compute(new))
        return [*map(self._places.__getitem__, keys)]


def take(table: Table, rows: Tensor) -> Table:
    """The rows with these indices."""
    make: Any = type(table)
    return make(*(column.index_select(0, rows) for column in table))


def put(table: Table, rows: Tensor, new: Table) -> None:
    """Overwrite the rows with these indices."""
    for column, values in zip(table, new):
        column.index_copy_(0, rows, values)


def concat(tables: Sequence[Table]) -> Table:
    make: Any = type(tables[0])
    return tables[0] if len(tables) == 1 else make(*map(torch.cat, zip(*tables)))


def join(parts: Sequence[Tensor]) -> Tensor:
    """Tensors [N, ·], side by side."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)


def split(joined: Tensor, widths: list[int]) -> Sequence[Tensor]:
    """Undo `join`."""
    return [joined] if len(widths) == 1 else joined.split(widths, dim=1)


def where(mask: Tensor) -> Tensor:
    """The indices at which a mask [N] is True."""
    return mask.nonzero().squeeze(1)


def rank_in_group(groups: Tensor) -> Tensor:
    """0, 1, 2... within each run of a sorted tensor [N]."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)
