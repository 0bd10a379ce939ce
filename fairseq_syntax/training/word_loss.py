"""Label-smoothed cross-entropy over a vocabulary, without the logits of a whole batch.

On a CPU that saves 12% to 30% of a small model's training step.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from fairseq_syntax.modules.tree.word_logits import Factored, softmax


def word_loss(
    terms: Sequence[Factored], weights: Sequence[float], words: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Score `words` [N] by the logits of the first term, by those of the first two, and so on.

    Returns:
        The sum of the K losses, each by its weight; and for the log, each loss [K] with its
        smoothing and without.
    """
    weighted, normalisers = _LogNormalisers.apply(weights, torch.is_grad_enabled(), *chain(*terms))
    chosen = torch.stack([term.of(words).sum() for term in terms]).cumsum(dim=0)
    means = [
        rows.sum(dim=0, dtype=torch.float) * table.float().mean(dim=0) for rows, table in terms
    ]
    smoothed = chosen.lerp(torch.stack([mean.sum() for mean in means]).cumsum(dim=0), epsilon)
    loss = weighted - (smoothed * smoothed.new_tensor(weights)).sum()
    return loss, normalisers - smoothed.detach(), normalisers - chosen.detach()


class _LogNormalisers(torch.autograd.Function):
    """Σ logsumexp over the rows of each running sum of logits: weighted, and [K] by themselves.

    Each block's gradient is taken at once, while its probabilities are in the cache.
    """

    @staticmethod
    def forward(
        ctx: Any, weights: Sequence[float], learns: bool, *factors: Tensor
    ) -> tuple[Tensor, Tensor]:
        terms = [*map(Factored, factors[::2], factors[1::2])]
        gradients = [torch.zeros_like(factor, dtype=torch.float) for factor in factors]
        totals = factors[0].new_zeros(len(terms), dtype=torch.float)
        for block in terms[0].blocks():
            logits, probs = None, []
            for index, (rows, table) in enumerate(terms):
                own = rows[block] @ table.t()
                logits = own if logits is None else own.add_(logits)
                own, normalisers = softmax(logits)
                probs.append(own)
                totals[index] += normalisers.sum()
            errors = None  # A term is part of its own running sum, and of each later one.
            for index in reversed(range(len(terms) * learns)):
                (rows, table), own, weight = terms[index], probs[index], weights[index]
                errors = own.mul_(weight) if errors is None else errors.add_(own, alpha=weight)
                cast = errors.to(logits)
                gradients[2 * index][block] = cast @ table
                gradients[2 * index + 1] += cast.t() @ rows[block]
        ctx.gradients = gradients
        ctx.mark_non_differentiable(totals)
        return (totals * totals.new_tensor(weights)).sum(), totals

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(own * gradient for own in ctx.gradients)
