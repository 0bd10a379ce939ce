"""Gives each sentence its own limits on length, where fairseq's search has one for a batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import SearchOptions


class Lengths:
    """What the user asks for overrides the flags, as in a tree decoder, which holds itself to them.

    Args:
        sources: the tokens in each source.
        asked: those in each sentence's prefix and terms.
    """

    def __init__(
        self, generator: Any, options: SearchOptions, sources: Sequence[int], asked: Sequence[int]
    ) -> None:
        stock = getattr(generator, "stock", generator)
        self._stock: Any = stock if hasattr(stock, "search") else None
        self._asked = torch.tensor(asked)
        self._fewest, most = options.leaf_limits(torch.tensor(sources))
        self.most = most.maximum(self._fewest).maximum(self._asked)
        if self._stock:
            self.most = self.most.clamp(max=stock.max_len - 1)
            self._step, stock.search.step = stock.search.step, self._limited_step

    def prepare(self, ids: list[int]) -> None:
        """Before the search for a batch of these sentences."""
        if not (stock := self._stock):
            return
        if (asked := int(self._asked[ids].max())) >= stock.max_len:
            raise InputError(
                f"{asked:,} tokens are given, and the model takes {stock.max_len - 1:,}"
            )
        stock.min_len, stock.max_len_a, stock.max_len_b = 0, 0, int(self.most[ids].max())

    def _limited_step(
        self, step: int, lprobs: Tensor, scores: Tensor, tokens: Tensor, ids: Tensor
    ) -> Any:
        """`lprobs` is [sentences, beam, words]."""
        eos, rows = self._stock.eos, ids.cpu()
        ending = lprobs[:, :, eos].clone()
        ending[step < self._fewest[rows]] = -torch.inf
        lprobs[step >= self.most[rows]] = -torch.inf
        lprobs[:, :, eos] = ending
        return self._step(step, lprobs, scores, tokens, ids)
