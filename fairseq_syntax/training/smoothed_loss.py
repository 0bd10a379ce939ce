"""Label-smoothed cross-entropy, with a gradient that is made in one piece."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def smoothed_loss(logits: Tensor, labels: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """The summed loss of `logits` [N, labels], and for the log, the same without smoothing."""
    return _SmoothedLoss.apply(logits.float(), labels, epsilon)


class _SmoothedLoss(torch.autograd.Function):
    """Autograd would make three tensors of the size of the logits, where one will do."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(dim=1)
        nll = F.nll_loss(log_probs, labels, reduction="sum")
        ctx.save_for_backward(log_probs, labels)
        ctx.mark_non_differentiable(nll)
        ctx.epsilon = epsilon
        return torch.lerp(nll, -log_probs.sum() / log_probs.size(1), epsilon), nll

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        log_probs, labels = ctx.saved_tensors
        errors = log_probs.exp().sub_(ctx.epsilon / log_probs.size(1))
        errors[torch.arange(len(labels), device=labels.device), labels] -= 1 - ctx.epsilon
        return errors.mul_(gradient), None, None
