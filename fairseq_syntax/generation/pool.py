"""The weighted choices that each hypothesis keeps open."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.modules.store import places_of


class Pool(NamedTuple):
    """[R, M]: each hypothesis's partial trees, each with a choice of how it goes on.

    A *place* is an index into the flattened Pool.
    """

    tree: Tensor
    choice: Tensor
    score: Tensor  # the logarithm of its weight; -inf for an empty place

    def places(self) -> Tensor:
        """Those [N] that are not empty."""
        return places_of(self.score > -torch.inf)

    def branch(self, place: Tensor, tree: Tensor, options: Tensor) -> "Pool":
        """Put N trees in these places, each with all its `options` [N, choices], and keep the best.

        An option is a log-probability. The weight of those that are pruned is shared out among
        those that stay, so that pruning is no cost to longer sentences.
        """
        size = self.score.size(1)
        count = min(size, options.size(1))
        options = options + self.score.take(place).unsqueeze(1)
        best, choice = options.topk(count)
        scores = F.pad(self.score.view(-1, 1), (0, count - 1), value=-torch.inf)
        scores, column = scores.index_copy_(0, place, best).view(-1, size * count).topk(size)
        choices = self.choice.view(-1, 1).expand(-1, count).index_copy(0, place, choice)
        whole = self.score.put(place, options.logsumexp(dim=1)).logsumexp(dim=1, keepdim=True)
        pruned = (whole - scores.logsumexp(dim=1, keepdim=True)).nan_to_num_(nan=0)
        trees = self.tree.put(place, tree).gather(1, column // count)
        return Pool(trees, choices.view(-1, size * count).gather(1, column), scores + pruned)
