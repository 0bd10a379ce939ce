"""The weighted choices that each hypothesis keeps open."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.modules.tree.store import places_of


class Pool(NamedTuple):
    """Each of R hypotheses has M partial trees, each with a choice of how it goes on.

    A *place* is an index into a flattened column [R, M]. Weights are held as logarithms.
    """

    tree: Tensor
    choice: Tensor
    score: Tensor  # its weight; -inf for an empty place
    pruned: Tensor  # [R, 1], the weight of the trees that were dropped
    keeps_pruned: Tensor  # [R, 1]; if False, that weight is shared out among the trees that stay

    def places(self) -> Tensor:
        """Those [N] that are not empty."""
        return places_of(self.score > -torch.inf)

    def select(self, hypotheses: Tensor) -> "Pool":
        return Pool(*(column.index_select(0, hypotheses) for column in self))

    def times(self, place: Tensor, log_probs: Tensor) -> "Pool":
        return self._replace(score=self.score.put(place, log_probs, accumulate=True))

    def share_pruned(self, bonus: Tensor) -> "Pool":
        """Give the pruned weight to the trees, in proportion to their own times e^bonus [R, M]."""
        shares = (self.score + bonus).log_softmax(dim=1).nan_to_num(-torch.inf, neginf=-torch.inf)
        score = self.score.logaddexp(shares + self.pruned)
        return self._replace(score=score, pruned=self.pruned - torch.inf)

    def branch(self, place: Tensor, tree: Tensor, options: Tensor) -> "Pool":
        """Put N trees in these places, each with all its `options` [N, choices], and keep the best.

        An option is a log-probability. No weight is lost, or pruning would cost longer sentences.
        """
        size = self.score.size(1)
        count = min(size, options.size(1))
        options = options + self.score.take(place).unsqueeze(1)
        best, choice = options.topk(count)
        scores = F.pad(self.score.view(-1, 1), (0, count - 1), value=-torch.inf)
        scores, column = scores.index_copy_(0, place, best).view(-1, size * count).topk(size)
        choices = self.choice.view(-1, 1).expand(-1, count).index_copy(0, place, choice)

        whole = self.score.put(place, options.logsumexp(dim=1)).logsumexp(dim=1, keepdim=True)
        kept = (scores.logsumexp(dim=1, keepdim=True) - whole).nan_to_num_(nan=0).clamp_(max=0)
        dropped = whole + kept.where(self.keeps_pruned, 0).expm1_().neg_().log_()
        return self._replace(
            tree=self.tree.put(place, tree).gather(1, column // count),
            choice=choices.view(-1, size * count).gather(1, column),
            score=scores - kept.masked_fill(self.keeps_pruned, 0),
            pruned=self.pruned.logaddexp(dropped),
        )
