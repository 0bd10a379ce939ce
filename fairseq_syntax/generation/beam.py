"""Word-synchronous beam search (Stern, Fried and Klein 2017).

Phrase nodes are cheap in probability and words are dear, so only hypotheses with the same number of
leaves compete. Between two leaves, a second beam opens phrases for as long as any of its members
could still win a place.

A tree fixes its length early: once it has promised no more siblings it must soon end, and its last
leaves are cheap. Such trees would crowd out longer ones before the length penalty could judge them.
So hypotheses compete with a reward for each leaf that they have made or promised.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.hypotheses import Choices, Finished, Grower, Hypotheses
from fairseq_syntax.generation.plan import FREE
from fairseq_syntax.generation.rows import concat, rank_in_group, take, where
from fairseq_syntax.modules.tree_decoder import NodeFeatures

_UNLIKELY = -2.0  # The log-probability of a leaf's two bits below which its words can wait.


class Candidates(NamedTuple):
    """Ways to fill the first slot of a hypothesis."""

    hypothesis: Tensor
    sentence: Tensor
    text: Tensor  # a number that is equal for leaves that end the same words
    score: Tensor  # of the hypothesis with this node, rewards included
    has_sibling: Tensor
    label: Tensor
    log_prob: Tensor  # of this node alone


class BeamSearch:
    """The search for one batch.

    Args:
        reward: for each leaf made or promised, or [B]. It is no part of the final score.
        normalise: the final score, from a sum of log-probabilities and a number of leaves.
        distinct: widen the beam until it holds `size` different sequences of words.
    """

    def __init__(
        self,
        grower: Grower,
        constraints: Constraints,
        size: int,
        reward: float | Tensor,
        normalise: Callable[[Tensor, Tensor], Tensor],
        distinct: bool = False,
    ) -> None:
        self.grower = grower
        self.constraints = constraints
        self.size = size
        scores = grower.roots.progress.score
        self.reward = torch.as_tensor(reward).to(scores).expand_as(scores)
        self.normalise = normalise
        self.distinct = distinct

    def run(self) -> Finished:
        """The best complete trees of each sentence: `size` at most, or those of `size` texts."""
        beam, finished = self.grower.roots.split_finished()
        while len(beam):
            beam, done = self._add_leaf(beam).split_finished()
            finished = concat([finished, done])
            scores = self.normalise(finished.score, finished.leaves)
            best, floor = self._survivors(finished.sentence, finished.prefix, scores)
            finished = take(finished, best)
            # With its list full, a hypothesis goes on only while its score so far would enter it.
            progress = beam.progress
            hopeful = self.normalise(progress.score, progress.leaves) > floor[progress.sentence]
            beam = beam.take(where(hopeful))
        return finished

    def _add_leaf(self, frontier: Hypotheses) -> Hypotheses:
        """The best ways to reach one more leaf, through any number of new phrases.

        The softmax over words is dear. Unlikely leaves wait until the floor is at its highest,
        and by then most need none.
        """
        rounds: list[tuple[Hypotheses, NodeFeatures, Tensor]] = []
        pool: list[Candidates] = []
        floor = torch.full_like(self.grower.roots.progress.score, -torch.inf)
        while True:
            nodes, shapes = self._features(frontier)
            likely = shapes[:, 1].masked_fill(shapes[:, 1] < _UNLIKELY, -torch.inf)
            if leaves := self._candidates(frontier, nodes, likely, floor, of_leaves=True):
                earlier = sum(len(hypotheses) for hypotheses, _, _ in rounds)
                pool, floor = self._admit(
                    pool, leaves._replace(hypothesis=leaves.hypothesis + earlier)
                )
            rounds.append((frontier, nodes, shapes[:, 1]))
            phrases = self._candidates(frontier, nodes, shapes[:, 0], floor, of_leaves=False)
            if not phrases:
                break
            phrases = take(phrases, self._best(phrases.sentence, phrases.score)[0])
            frontier = self._fill(frontier, nodes, phrases, is_leaf=False)

        frontiers, all_nodes, leaf_shapes = zip(*rounds)
        frontier, nodes, shapes = (
            Hypotheses.concat(frontiers),
            concat(all_nodes),
            torch.cat(leaf_shapes),
        )
        unlikely = shapes.masked_fill(shapes >= _UNLIKELY, -torch.inf)
        if leaves := self._candidates(frontier, nodes, unlikely, floor, of_leaves=True):
            pool, _ = self._admit(pool, leaves)
        if not pool:  # The scores are not numbers.
            return frontier.take(frontier.progress.owed[:0])
        return self._fill(frontier, nodes, pool[0], is_leaf=True)

    def _features(self, frontier: Hypotheses) -> tuple[NodeFeatures, Tensor]:
        """The first slots' features, and log-probabilities [N, is leaf, has sibling]."""
        at = frontier.first_slots()
        nodes = self.grower.features(frontier, at, torch.arange(len(at), device=at.device))
        leaf, sibling = self.grower.ensemble.topology(nodes.features)
        depth, step = frontier.slots.depth[at], frontier.slots.step[at]
        forbidden = self.constraints.forbidden_shapes(frontier.progress, depth, step)
        return nodes, (leaf.unsqueeze(2) + sibling.unsqueeze(1)).masked_fill(forbidden, -torch.inf)

    def _admit(self, pool: list[Candidates], leaves: Candidates) -> tuple[list[Candidates], Tensor]:
        """The best of the pool and of these leaves, and the new floor."""
        leaves = concat([*pool, leaves])
        best, floor = self._survivors(leaves.sentence, leaves.text, leaves.score)
        if self.distinct:
            # Given words allow too few texts, and with no floor phrases would open without end.
            floor = floor.where(floor.isfinite(), self._best(leaves.sentence, leaves.score)[1])
        return [take(leaves, best)], floor

    def _candidates(
        self,
        frontier: Hypotheses,
        nodes: NodeFeatures,
        shapes: Tensor,
        floor: Tensor,
        of_leaves: bool,
    ) -> Candidates | None:
        """Any leaves or phrases that beat `floor` [B], the score of the last leaf in the beam.

        Args:
            shapes: [N, 2], the log-probability of such a node without and with a sibling.
        """
        progress, step = frontier.progress, frontier.slots.step[frontier.first_slots()]
        sentence = progress.sentence
        promised = torch.stack([progress.committed, progress.committed + (step == FREE)], dim=1)
        before = progress.score.unsqueeze(1) + self.reward[sentence, None] * promised
        rows, sibling = (before + shapes > floor[sentence, None]).nonzero().unbind(dim=1)
        if not len(rows):
            return None
        features = nodes.features.index_select(0, rows)
        log_probs = self.grower.ensemble.labels(features, sibling, of_leaves)
        given = self.constraints.given_labels(progress, step, of_leaves)
        given = None if given is None else given[rows]
        log_probs = self.constraints.restrict(log_probs, sibling, given, of_leaves)
        choices = log_probs.size(1)
        log_probs, labels = log_probs.topk(min(self.size, choices), sorted=False)
        log_probs += shapes[rows, sibling, None]
        scores = before[rows, sibling, None] + log_probs
        kept = (scores > floor[sentence[rows], None]).nonzero(as_tuple=True)
        if not len(kept[0]):
            return None
        rows, has_sibling = rows[kept[0]], sibling[kept[0]].bool()
        text = progress.prefix[rows] * choices + labels[kept]
        return Candidates(
            rows, sentence[rows], text, scores[kept], has_sibling, labels[kept], log_probs[kept]
        )

    def _survivors(self, sentence: Tensor, text: Tensor, score: Tensor) -> tuple[Tensor, Tensor]:
        """As `_best`. A distinct beam keeps `size` trees a text, down to its last text's best."""
        if not self.distinct:
            return self._best(sentence, score)
        order, rank = _ranked(text, score)
        leaders = order[rank == 0]
        _, floor = self._best(sentence[leaders], score[leaders])
        rows = order[rank < self.size]
        return rows[score[rows] >= floor[sentence[rows]]], floor

    def _best(self, sentence: Tensor, score: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of each sentence's `size` best, and [B] the score to beat to join them."""
        order, rank = _ranked(sentence, score)
        last = order[rank == self.size - 1]
        floor = torch.full_like(self.grower.roots.progress.score, -torch.inf)
        return order[rank < self.size], floor.index_copy(0, sentence[last], score[last])

    def _fill(
        self, hypotheses: Hypotheses, nodes: NodeFeatures, winners: Candidates, is_leaf: bool
    ) -> Hypotheses:
        hypotheses, nodes = hypotheses.take(winners.hypothesis), take(nodes, winners.hypothesis)
        at = hypotheses.first_slots()
        kind = torch.full_like(winners.has_sibling, is_leaf)
        choices = Choices(kind, winners.has_sibling, winners.label, winners.log_prob)
        owner = torch.arange(len(at), device=at.device)
        return self.grower.fill(hypotheses, at, owner, nodes, choices)


def _ranked(group: Tensor, score: Tensor) -> tuple[Tensor, Tensor]:
    """The rows, group by group with the best first, and the rank of each within its group."""
    order = score.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    return order, rank_in_group(group[order])
