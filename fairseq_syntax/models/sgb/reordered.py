"""An encoder's output in a new order, without the copying."""

from collections.abc import Iterator, Mapping

from torch import Tensor

_TIME_FIRST = ("encoder_out", "graph_out")


class Reordered(Mapping[str, list[Tensor]]):
    """Row i is row `order[i]` of `original`. A tensor is gathered only when it is read.

    fairseq's search reorders the output at every step, but the decoder reads its states just once.
    """

    original: Mapping[str, list[Tensor]]
    order: Tensor

    def __init__(self, encoder_out: Mapping[str, list[Tensor]], order: Tensor) -> None:
        if isinstance(encoder_out, Reordered):
            self.original, self.order = encoder_out.original, encoder_out.order[order]
        else:
            self.original, self.order = encoder_out, order.clone()

    def __getitem__(self, name: str) -> list[Tensor]:
        return [x.index_select(int(name in _TIME_FIRST), self.order) for x in self.original[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.original)

    def __len__(self) -> int:
        return len(self.original)
