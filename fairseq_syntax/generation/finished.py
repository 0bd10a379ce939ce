"""The best complete trees of each sentence, while a search goes on and after it."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.beam import Strategy, best_of_groups
from fairseq_syntax.generation.decoder import Decoder
from fairseq_syntax.generation.hypotheses import Hypotheses, Slot, ends_tree
from fairseq_syntax.generation.trace import Forest, follow, tag_leaves
from fairseq_syntax.modules.store import mix


class Leaves(NamedTuple):
    """A new leaf for each of the beam's N places."""

    row: Tensor
    move: Tensor
    word: Tensor
    score: Tensor  # [N, 1], with the rewards; -inf for an empty place


class Finished:
    def __init__(self, hypotheses: Hypotheses, strategy: Strategy) -> None:
        self._hypotheses, self._strategy = hypotheses, strategy
        self._kept = max(strategy.widths) if strategy.distinct else strategy.size
        self._reward = strategy.reward.unsqueeze(1)
        # [B, kept]: each one's final score, its place among all the Leaves, and its group.
        self._scores = self._reward.new_full((len(self._reward), self._kept), -torch.inf)
        self._ends = self._groups = torch.zeros_like(self._scores, dtype=torch.long)
        self._leaves: list[Leaves] = []

    def add(self, leaves: Leaves, at: Slot, length: int) -> Tensor:
        """Take in the trees that these leaves, number `length`, complete.

        Returns:
            [B, width], the scores of those that go on. With its sentence's list full, one does so
            only while its score so far would enter the list.
        """
        strategy, made = self._strategy, self._hypotheses.plan[leaves.move]
        shape, count = (self._scores.size(0), -1), leaves.row.size(0)
        score, ends = leaves.score.view(shape), ends_tree(at, made).view(shape)
        plain = score - self._reward * (at.committed + made.leaves).view(shape)
        final = strategy.normalise(plain, length)
        scores = torch.cat([self._scores, final.where(ends, -torch.inf)], dim=1)
        if strategy.distinct:
            group = at.top if strategy.distinct == "top" else mix(at.text, leaves.word)
            groups = torch.cat([self._groups, group.view(shape)], dim=1)
            self._scores, best, floor = best_of_groups(scores, groups, strategy.size, self._kept)
            self._groups = groups.gather(1, best)
        else:
            self._scores, best = scores.topk(self._kept)
            floor = self._scores[:, -1:]
        places = torch.arange((length - 1) * count, length * count, device=score.device)
        self._ends = torch.cat([self._ends, places.view(shape)], dim=1).gather(1, best)
        self._leaves.append(leaves)
        return score.masked_fill(ends | (final <= floor), -torch.inf)

    def read(self, decoder: Decoder) -> Forest:
        """Follow each tree back to its root."""
        hypotheses, plan = self._hypotheses, self._hypotheses.plan
        if not len(ends := self._ends[self._scores > -torch.inf]):
            return Forest.empty()
        last = Leaves(*(torch.cat(column)[ends] for column in zip(*self._leaves)))
        path, sizes = follow(*hypotheses.close(*last))
        after = hypotheses.slots[path]
        at, made, rows = hypotheses.slots[after.previous], plan[after.move], after.previous
        gain = (hypotheses.scores.take(path) - hypotheses.scores.take(rows)).squeeze(1)
        log_prob = gain - self._strategy.reward[at.sentence] * made.leaves

        nodes, copies = path.unique(return_inverse=True)  # The trees of a sentence share most.
        once = hypotheses.slots[nodes]
        features, word = (
            hypotheses.features.take(once.previous),
            once.label * plan[once.move].is_leaf,
        )
        tag, continues = (column[copies] for column in tag_leaves(decoder, features, word))
        tag = torch.where(made.tag > CONTINUES, made.tag, tag)
        # A word of a template is whole: no piece of the model's goes on with it.
        is_free = (plan[at.move].is_free > 0) & (made.is_free > 0)
        continues = torch.where(is_free, continues, made.tag == CONTINUES)
        shapes = at.depth, made.is_leaf > 0, made.has_sibling > 0, after.label, log_prob.float()
        sentences = hypotheses.slots[last.row].sentence.tolist()
        return Forest.of(sentences, sizes, *shapes, tag, continues, hypotheses.attention.take(rows))
