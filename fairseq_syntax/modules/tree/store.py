"""Tables that a search adds rows to."""

from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Row = TypeVar("Row", bound=tuple[Tensor, ...])


def places_of(mask: Tensor) -> Tensor:
    """The places [N] where a flattened `mask` is True. This waits for the device."""
    return mask.flatten().nonzero(as_tuple=True)[0]


class Store:
    """A growing tensor [rows, ·] whose rows never change once they are written.

    So hypotheses share a row by its number, and nothing is reordered with the beam.
    """

    def __init__(self, first: Tensor) -> None:
        self._rows, self.size = first, len(first)

    def add(self, rows: Tensor) -> Tensor:
        """Append the `rows` [N, ·], and give their numbers [N]."""
        start, self.size = self.size, self.size + rows.size(0)
        if self.size > self._rows.size(0):
            kept, self._rows = self._rows[:start], self._rows.new_empty(2 * self.size, rows.size(1))
            self._rows[:start] = kept
        self._rows[start : self.size] = rows
        return torch.arange(start, self.size, device=rows.device)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self._rows.index_select(0, rows)


class Table(Generic[Row]):
    """A Store of named columns [N] of whole numbers. One call reads or writes them all."""

    def __init__(self, first: Row) -> None:
        self._make: Any = type(first)
        self._store = Store(torch.stack(first, dim=1))

    def add(self, rows: Row) -> Tensor:
        return self._store.add(torch.stack(rows, dim=1))

    def __getitem__(self, rows: Tensor) -> Row:
        return self._make(*self._store[rows].unbind(1))
