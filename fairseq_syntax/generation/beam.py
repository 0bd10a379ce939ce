"""Which of a sentence's hypotheses stay in the beam."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from fairseq_syntax.generation.greedy import Pick
from fairseq_syntax.generation.hypotheses import Slot, top_with
from fairseq_syntax.generation.plan import Move, Plan
from fairseq_syntax.generation.terms import Terms
from fairseq_syntax.modules.store import mix
from fairseq_syntax.syntax.template import TOP_LEVELS


@dataclass(frozen=True)
class Strategy:
    """What a search looks for.

    Attributes:
        size: the results that are wanted.
        widths: for each sentence, the hypotheses that are kept on the way.
        reward: [B], for each leaf made or promised. It is no part of the final score.
        normalise: the final score, from a sum of log-probabilities and a number of leaves.
        distinct: the field of a Slot in which the results must differ.
        pick: makes each choice, in place of a beam.
        margin: [B, 1]; an unfinished hypothesis that trails its sentence's best by more is dropped.
    """

    size: int
    widths: list[int]
    reward: Tensor
    normalise: Callable[[Tensor, int], Tensor]
    distinct: Literal["text", "top"] | None = None
    pick: Pick | None = None
    margin: Tensor | None = None


class Beam:
    """The best stay, unless hypotheses of different *groups* cannot be compared yet.

    Groups then share the beam. They go by the tokens that the terms still need, or else by what
    must be distinct in the results, or else by whether a tag hole's word is going on.
    """

    def __init__(self, strategy: Strategy, plan: Plan, terms: Terms | None) -> None:
        self._plan, self._terms, self._distinct = plan, terms, strategy.distinct
        self.width, self._margin = max(strategy.widths), strategy.margin
        self._count = self.width if terms else strategy.size
        widths = plan.roots.new_tensor(strategy.widths).unsqueeze(1)
        is_beyond = torch.arange(self.width, device=widths.device) >= widths
        self._is_beyond = is_beyond if len({*strategy.widths}) > 1 else None
        self.groups_choices = bool(terms or self._distinct == "top" or plan.has_pieces)

    def of_choices(self, at: Slot, move: Tensor, label: Tensor, is_phrase: Tensor) -> Tensor:
        """The groups [N, C] of N slots' choices, each of which has a move and a label [C]."""
        if self._terms:
            return self._terms.missing(at).unsqueeze(1).expand(-1, move.size(0))
        if self._distinct == "top":
            top, depth = at.top.unsqueeze(1), at.depth.unsqueeze(1)
            return top_with(top, depth, label).where(is_phrase, top)
        return self._plan.moves(at.step).branch[:, move]

    def of_words(self, at: Slot, made: Move, words: Tensor) -> Tensor | None:
        """The groups [N, K] of N leaves with each of their `words` [N, K], if there are any."""
        if self._terms:
            return self._terms.missing(at, words)
        if self._distinct == "top":
            return at.top.unsqueeze(1).expand_as(words)
        if self._distinct == "text":
            return mix(at.text.unsqueeze(1), words)
        return made.branch.unsqueeze(1).expand_as(words) if self._plan.has_pieces else None

    def would_relabel(self, at: Slot, phrases: Tensor) -> Tensor:
        """Which top phrases, of log-probabilities [N, 2, labels], make no shape worth listing.

        Label smoothing leaves every label a little probability. So the cheapest new shape would be
        the best tree under a label that the model has no belief in, such as QP for S.
        """
        floor = (phrases.median(dim=2, keepdim=True)[0] + math.log(2)).clamp(max=math.log(0.01))
        return (phrases < floor) & (at.depth <= TOP_LEVELS).view(-1, 1, 1)

    def keep(self, scores: Tensor, groups: Tensor | None) -> tuple[Tensor, Tensor]:
        """The scores and columns [B, width] of the best of `scores` [B, N]."""
        if groups is None:
            scores, columns = scores.topk(self.width)
        else:
            evenly = bool(self._terms) or self._distinct != "top"  # The best shapes matter most.
            scores, columns, _ = best_of_groups(scores, groups, self._count, self.width, evenly)
        if self._is_beyond is not None:
            scores = scores.masked_fill(self._is_beyond, -torch.inf)
        return scores, columns

    def trim(self, scores: Tensor) -> Tensor:
        """The scores [B, width], less those beyond the margin."""
        if self._margin is None:
            return scores
        return scores.masked_fill(scores + self._margin < scores.amax(1, keepdim=True), -torch.inf)


def best_of_groups(
    scores: Tensor, groups: Tensor, count: int, width: int, evenly: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Share `width` places among the `count` groups that have the best leaders.

    The leaders come first, then each group's second best, and so on (Hu et al. 2019). If not
    `evenly`, the other places go to the nth group only 1/n as often as to the best.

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
    turns = (rank if evenly else rank * standing).masked_fill(scores.isneginf(), 2**62)
    winners = turns.argsort(dim=1, stable=True)[:, :width]
    return scores.gather(1, winners), by_score.gather(1, winners), floor
