"""Which choices keep a tree within its limits, its template and its given words.

Each slot owes at least one leaf, so a hypothesis is committed to some number of them. Only a new
sibling raises that number. Refusing the choices that break a limit means no tree is ever cut.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fairseq_syntax.generation.hypotheses import Progress
from fairseq_syntax.generation.plan import FREE, Plan
from fairseq_syntax.generation.steering import ANY


@dataclass(frozen=True)
class Constraints:
    """The limits of one batch. A template overrides them."""

    min_leaves: Tensor  # [B]
    max_leaves: Tensor  # [B]
    max_depth: int
    word_bias: Tensor  # [2, words], added to a leaf without and with a sibling; -inf bans a word
    plan: Plan | None = None
    given_leaves: Tensor | None = None  # [B, L]: each sentence's, then ANY at least once
    joins: Tensor | None = None  # [B, L + 1], True for a given leaf that goes on with a word

    def may_be_phrase(self, depth: Tensor) -> Tensor:
        return depth < self.max_depth

    def spare_leaves(self, progress: Progress) -> Tensor:
        """How many more siblings each hypothesis may promise."""
        return self.max_leaves[progress.sentence] - self._committed(progress)

    def is_short(self, progress: Progress) -> Tensor:
        """Whether each hypothesis must promise another sibling while it is still free to."""
        return self._committed(progress) < self.min_leaves[progress.sentence]

    def within_word(self, progress: Progress) -> tuple[Tensor, Tensor] | None:
        """Whether each one's next leaf goes on with a word, and whether the one after does."""
        if self.joins is None:
            return None
        place = progress.leaves.clamp(max=self.joins.size(1) - 2)
        return self.joins[progress.sentence, place], self.joins[progress.sentence, place + 1]

    def _committed(self, progress: Progress) -> Tensor:
        """A later piece of a given word will need a promise of its own, so it counts already."""
        if self.joins is None:
            return progress.committed
        place = progress.leaves.clamp(max=self.joins.size(1) - 1)
        return progress.committed + self._later_joins[progress.sentence, place]

    @cached_property
    def _later_joins(self) -> Tensor:
        assert self.joins is not None
        return self.joins.sum(dim=1, keepdim=True) - self.joins.cumsum(dim=1)

    def forbidden_shapes(
        self, progress: Progress, depth: Tensor, step: Tensor | None = None
    ) -> Tensor:
        """[N, is leaf, has sibling], True where N hypotheses may not fill their first slot so.

        Args:
            depth, step: [N], of those slots.
        """
        forbidden = torch.zeros(len(depth), 2, 2, dtype=torch.bool, device=depth.device)
        forbidden[:, 0] |= ~self.may_be_phrase(depth).unsqueeze(1)
        forbidden[:, :, 1] |= (self.spare_leaves(progress) < 1).unsqueeze(1)
        forbidden[:, 1, 0] |= self.is_short(progress) & (progress.free == 1)
        if within := self.within_word(progress):
            forbidden[:, 0] |= within[0].unsqueeze(1)
            forbidden[:, 1, 0] |= within[1]
            forbidden[:, 1, 1] &= ~within[1]
        if not self.plan or step is None:
            return forbidden
        shape = 2 * self.plan.is_leaf[step] + (self.plan.sibling[step] != FREE)
        others = torch.arange(4, device=step.device).view(2, 2) != shape.view(-1, 1, 1)
        return torch.where((step == FREE).view(-1, 1, 1), forbidden, others)

    def given_labels(self, progress: Progress, step: Tensor, of_leaves: bool) -> Tensor | None:
        """The label [N] that each hypothesis's first slot must get, or ANY; None if all are ANY."""
        given = self.plan.label[step] if self.plan else None
        if of_leaves and self.given_leaves is not None:
            place = progress.leaves.clamp(max=self.given_leaves.size(1) - 1)
            leaves = self.given_leaves[progress.sentence, place]
            given = leaves if given is None else given.maximum(leaves)
        return given

    def restrict_words(self, log_probs: Tensor, has_sibling: Tensor) -> Tensor:
        """Add the bans and penalties to the log-probabilities [N, words] of leaves."""
        words, bias = self._biased_words
        return log_probs.index_add_(1, words, bias[has_sibling.long()])

    @cached_property
    def _biased_words(self) -> tuple[Tensor, Tensor]:
        words = self.word_bias.any(dim=0).nonzero().squeeze(1)
        return words, self.word_bias[:, words]

    def restrict(
        self, log_probs: Tensor, has_sibling: Tensor, given: Tensor | None, of_leaves: bool
    ) -> Tensor:
        """Make a `given` label [N] its row's only one, unpenalised; restrict other words."""
        if given is None:
            return self.restrict_words(log_probs, has_sibling) if of_leaves else log_probs
        rows = (given != ANY).nonzero().squeeze(1)
        kept = log_probs[rows, given[rows]]
        log_probs = self.restrict(log_probs, has_sibling, None, of_leaves)
        log_probs[rows] = -torch.inf
        log_probs[rows, given[rows]] = kept
        return log_probs
