"""The next word's distribution, as a weighted sum over the leaves that it could fill."""

import torch
from torch import Tensor

from fairseq_syntax.generation.word_rules import Leaves, WordRules
from fairseq_syntax.modules.tree_steps import TreeSteps
from fairseq_syntax.modules.word_logits import softmax_by_blocks


class WordMixture:
    """Each of R hypotheses has M `leaves`, whose weights have the logarithms `scores` [R, M].

    Attributes:
        log_probs: [R, words]. The probability of the end is not in it.
    """

    def __init__(self, steps: TreeSteps, rules: WordRules, leaves: Leaves, scores: Tensor) -> None:
        self._rules, self._leaves, self._scores, self._length = rules, leaves, scores, steps.length
        self._shared = steps.next_word()
        self._own = steps.leaf_words(leaves.features, leaves.move.has_sibling)
        self._normalisers = scores.new_empty(scores.numel())
        self.log_probs = scores.new_empty(len(scores), len(self._own.table))
        best = scores.amax(dim=1, keepdim=True).nan_to_num(neginf=0)
        weights, size = (scores - best).exp().unsqueeze(1), scores.size(1)
        for block, probs, normalisers in softmax_by_blocks([*self._shared, self._own], size):
            self._normalisers[block] = normalisers
            rules.restrict(probs, leaves, block, self._length)
            rows = slice(block.start // size, block.stop // size)
            mixed = weights[rows] @ probs.view(-1, size, probs.size(1))
            torch.add(mixed.squeeze(1).log_(), best[rows], out=self.log_probs[rows])

    def scores_with(self, hypothesis: Tensor, words: Tensor) -> Tensor:
        """[N, M]: the scores of these hypotheses [N], plus what each leaf gives the `words` [N]."""
        size = self._scores.size(1)
        leaves = (hypothesis.unsqueeze(1) * size + torch.arange(size, device=words.device)).ravel()
        each = words.unsqueeze(1).expand(-1, size).ravel()
        own = self._own._replace(rows=self._own.rows[leaves]).of(each) - self._normalisers[leaves]
        is_banned = self._rules.bans(self._leaves, leaves, each.unsqueeze(1), self._length)
        scores = self._scores[hypothesis] + own.masked_fill(is_banned[:, 0], -torch.inf).view(
            -1, size
        )
        for term in self._shared:
            scores += term._replace(rows=term.rows[hypothesis]).of(words).unsqueeze(1)
        return scores
