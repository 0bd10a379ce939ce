"""Which choices keep a tree within its limits.

Each slot owes at least one leaf, so a hypothesis is committed to `leaves + owed` of them. Only a
new sibling raises that number. Refusing the choices that break a limit means no tree is ever cut.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_syntax.generation.hypotheses import Progress


@dataclass(frozen=True)
class Constraints:
    """The limits of one batch."""

    min_leaves: Tensor  # [B]
    max_leaves: Tensor  # [B]
    max_depth: int
    word_bias: Tensor  # [2, words], added to a leaf without and with a sibling; -inf bans a word

    def may_be_phrase(self, depth: Tensor) -> Tensor:
        return depth < self.max_depth

    def spare_leaves(self, progress: Progress) -> Tensor:
        """How many more siblings each hypothesis may promise."""
        return self.max_leaves[progress.sentence] - progress.leaves - progress.owed

    def is_short(self, progress: Progress) -> Tensor:
        """Whether each hypothesis must promise another sibling before it closes."""
        return progress.leaves + progress.owed < self.min_leaves[progress.sentence]

    def forbidden_shapes(self, progress: Progress, depth: Tensor) -> Tensor:
        """[N, is leaf, has sibling], True where N hypotheses may not fill their first slot so."""
        forbidden = torch.zeros(len(depth), 2, 2, dtype=torch.bool, device=depth.device)
        forbidden[:, 0] |= ~self.may_be_phrase(depth).unsqueeze(1)
        forbidden[:, :, 1] |= (self.spare_leaves(progress) < 1).unsqueeze(1)
        forbidden[:, 1, 0] |= self.is_short(progress) & (progress.owed == 1)
        return forbidden

    def restrict_words(self, log_probs: Tensor, has_sibling: Tensor) -> Tensor:
        """Add the bans and penalties to the log-probabilities [N, words] of leaves."""
        return log_probs.add_(self.word_bias.index_select(0, has_sibling.long()))
