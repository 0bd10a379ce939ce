"""Which hypotheses stay in a beam."""

import torch
from torch import Tensor


def best_of_groups(
    scores: Tensor, groups: Tensor, count: int, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Share `width` places evenly among the `count` groups that have the best leaders.

    The leaders come first, then each group's second best, and so on (Hu et al. 2019).

    Args:
        scores, groups: [B, N]. A score of -inf is no candidate.

    Returns:
        The winners' scores and columns [B, width], and [B, 1] the score of the last leader, which
        is -inf if there are too few groups.
    """
    scores, by_score = scores.sort(dim=1, descending=True, stable=True)
    groups, by_group = groups.gather(1, by_score).sort(dim=1, stable=True)
    starts = torch.searchsorted(groups, groups)
    back = by_group.argsort(dim=1)
    rank = (torch.arange(scores.size(1), device=scores.device) - starts).gather(1, back)
    leader = by_group.gather(1, starts).gather(1, back)
    standing = (rank == 0).cumsum(dim=1).gather(1, leader)
    floor = scores.masked_fill(standing != count, -torch.inf).amax(dim=1, keepdim=True)
    scores = scores.masked_fill(standing > count, -torch.inf)
    winners = rank.masked_fill(scores.isneginf(), scores.size(1)).argsort(dim=1, stable=True)
    winners = winners[:, :width]
    return scores.gather(1, winners), by_score.gather(1, winners), floor


def best(scores: Tensor, groups: Tensor | None, count: int, width: int) -> tuple[Tensor, Tensor]:
    """The scores and columns [B, width] of the best of `scores` [B, N], or `best_of_groups`."""
    if groups is None:
        return scores.topk(width)
    return best_of_groups(scores, groups, count, width)[:2]
