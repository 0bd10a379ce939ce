"""Choices that are never taken back: the likeliest one, or one drawn at random."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

# From log-probabilities [N, options], which may hold -inf, to one option [N, 1] of each row.
Pick = Callable[[Tensor], Tensor]


def pick_best(log_probs: Tensor) -> Tensor:
    return log_probs.argmax(dim=1, keepdim=True)


@dataclass(frozen=True)
class Sampler:
    """Draws from the `top_k` likeliest options, and from the fewest that reach `top_p`, if > 0."""

    top_k: int
    top_p: float

    def __call__(self, log_probs: Tensor) -> Tensor:
        probs = log_probs.softmax(dim=1)
        if self.top_k <= 0 and self.top_p <= 0:
            return _draw(probs)
        size = probs.size(1)
        probs, options = probs.topk(min(self.top_k, size) if self.top_k > 0 else size)
        if self.top_p > 0:
            probs = probs * (probs.cumsum(dim=1) - probs < self.top_p)
        return options.gather(1, _draw(probs))


def _draw(probs: Tensor) -> Tensor:
    """As `multinomial`, which waits for the device to check its input."""
    return pick_best(probs / torch.empty_like(probs).exponential_())


def pick_shape(pick: Pick, leaf: Tensor, sibling: Tensor, forbidden: Tensor) -> Tensor:
    """Decide the leaf bit and then the sibling bit, as the paper does, and forbid the others.

    Args:
        leaf, sibling: [N, 2], the log-probabilities of each bit.
        forbidden: [N, steps, has a sibling, is a leaf], True where a move is not allowed.
    """
    never = forbidden.all(dim=1)
    is_leaf = pick(leaf.masked_fill(never.all(dim=1), -torch.inf))
    never = never.take_along_dim(is_leaf.unsqueeze(1), dim=2).squeeze(2)
    shape = is_leaf.add(pick(sibling.masked_fill(never, -torch.inf)), alpha=2)
    return forbidden | (shape != torch.arange(4, device=shape.device)).view(-1, 1, 2, 2)
