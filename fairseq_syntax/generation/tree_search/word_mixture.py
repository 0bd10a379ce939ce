"""The next word's distribution, as a weighted sum over the leaves that it could fill."""

import torch
from torch import Tensor

from fairseq_syntax.generation.steering.word_rules import Leaves, WordRules
from fairseq_syntax.generation.tree_search.pool import Pool
from fairseq_syntax.modules.tree.steps import TreeSteps
from fairseq_syntax.modules.tree.store import places_of
from fairseq_syntax.modules.tree.word_logits import softmax


class WordMixture:
    """Each of the pool's R hypotheses has M `leaves`.

    A next-word head has learnt what word follows whatever the tree, so it speaks for the trees that
    were pruned.

    Attributes:
        log_probs: [R, words]. Those of fairseq's own symbols are the head's share alone.
    """

    def __init__(self, steps: TreeSteps, rules: WordRules, leaves: Leaves, pool: Pool) -> None:
        self._rules, self._leaves, self._pool, self._length = rules, leaves, pool, steps.length
        self._head, (count, size) = steps.next_word(), pool.score.shape
        self._own = steps.leaf_words(leaves.features, leaves.move.has_sibling)
        self._rows = torch.arange(count * size, device=pool.score.device).view(count, size)
        self._normalisers = torch.zeros_like(pool.score)
        if self._head:
            logits = self._head.rows @ self._head.table.t()
            self.log_probs = logits.log_softmax(dim=1, dtype=torch.float)
            self._head_normalisers = logits[:, :1] - self.log_probs[:, :1]
        else:
            self.log_probs = pool.score.new_zeros(count, len(self._own.table))
        live = places_of(pool.score[:, 0] > -torch.inf)
        best = pool.score.amax(dim=1, keepdim=True).maximum(pool.pruned)
        self._add_trees(live, best[live])
        self.log_probs += best

    def _add_trees(self, live: Tensor, best: Tensor) -> None:
        """Turn the head's `log_probs` of these hypotheses into the mixture's, less `best`."""
        scores, pruned, rows = self._pool.score[live], self._pool.pruned[live], self._rows[live]
        weights, head_weights = (scores - best).exp().unsqueeze(1), (pruned - best).exp()
        at_risk, own = self._rules.at_risk, self._own._replace(rows=self._own.rows[rows.ravel()])
        is_banned = self._rules.bans(self._leaves, rows.ravel(), at_risk[None], self._length)
        is_allowed, size = ~is_banned.unflatten(0, rows.shape), rows.size(1)
        for block in own.blocks(size):
            groups = slice(block.start // size, block.stop // size)
            head = self.log_probs.index_select(0, live[groups]).unsqueeze(1)
            logits = (own.rows[block] @ own.table.t()).unflatten(0, (-1, size)).float()
            probs, self._normalisers[live[groups]] = softmax(logits.add_(head))
            probs[:, :, at_risk] *= is_allowed[groups]
            mixed = head.exp_().mul_(head_weights[groups, None]).baddbmm_(weights[groups], probs)
            self.log_probs.index_copy_(0, live[groups], mixed.squeeze(1).log_())

    def scores_with(self, hypothesis: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """The pool's `score` [N, M] and `pruned` [N, 1], once these hypotheses have the `words`."""
        rows, pool = self._rows[hypothesis], self._pool
        each = words.unsqueeze(1).expand_as(rows).reshape(-1, 1)
        own = self._own._replace(rows=self._own.rows[rows.ravel()]).of(each[:, 0])
        own[self._rules.bans(self._leaves, rows.ravel(), each, self._length)[:, 0]] = -torch.inf
        scores = (pool.score - self._normalisers)[hypothesis] + own.view_as(rows)
        if not self._head:
            return scores, pool.pruned[hypothesis]
        logits = self._head._replace(rows=self._head.rows[hypothesis]).of(words).unsqueeze(1)
        head = logits - self._head_normalisers[hypothesis]
        return scores + head, pool.pruned[hypothesis] + head
