"""Tables that a search adds rows to."""

from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Row = TypeVar("Row", bound=tuple[Tensor, ...])
_MIX = 0x5851F42D4C957F2D  # An odd multiplier, whose products wrap around.


def mix(digest: Tensor, number: Tensor) -> Tensor:
    """A 64-bit hash of each pair. Begin with a `digest` above 0, or leading zeros are lost."""
    return torch.add(number, digest, alpha=_MIX)


def places_of(mask: Tensor) -> Tensor:
    """The places [N] where a flattened `mask` is True. This waits for the device."""
    return mask.flatten().nonzero(as_tuple=True)[0]


class Store:
    """A preallocated tensor [room, ·] whose rows never change once they are written.

    So hypotheses share a row by its number, and nothing is reordered with the beam. If the room
    runs out, it is doubled.

    Args:
        width: that of a row's *output*, which is its first columns.
    """

    def __init__(self, first: Tensor, room: int, width: int | None = None) -> None:
        self._rows, self._width, self.size = first.new_empty(room, first.size(1)), width, 0
        self._outputs = self._rows[:, :width]
        self.append(first)

    def append(self, rows: Tensor) -> None:
        start, self.size = self.size, self.size + rows.shape[0]
        if self.size > self._rows.shape[0]:
            kept, self._rows = self._rows[:start], self._rows.new_empty(2 * self.size, rows.size(1))
            self._rows[:start], self._outputs = kept, self._rows[:, : self._width]
        self._rows[start : self.size] = rows

    def add(self, rows: Tensor) -> Tensor:
        """`append` the `rows` [N, ·], and give their numbers [N]."""
        self.append(rows)
        return torch.arange(self.size - rows.shape[0], self.size, device=rows.device)

    def take(self, rows: Tensor) -> Tensor:
        return self._rows.index_select(0, rows)

    def outputs(self, rows: Tensor) -> Tensor:
        return self._outputs.index_select(0, rows)


class Table(Generic[Row]):
    """A Store of named columns [N] of whole numbers. One call reads or writes them all."""

    def __init__(self, first: Row, room: int) -> None:
        self._make: Any = type(first)
        self._store = Store(torch.stack(first, dim=1), room)

    def append(self, rows: Row) -> None:
        self._store.append(torch.stack(rows, dim=1))

    def __getitem__(self, rows: Tensor) -> Row:
        return self._make(*self._store.take(rows).unbind(1))
