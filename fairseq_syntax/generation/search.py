"""The left-to-right search: word-synchronous beam search (Stern, Fried and Klein 2017).

Phrase nodes are cheap in probability and words are dear, so only hypotheses with the same number of
leaves compete. Before each leaf come *rounds*. In a round, each hypothesis that has just opened a
phrase either opens another or settles on a leaf, and competes with those that have settled already.
When all have, one softmax gives them their words. Greedy search and sampling are the same search,
in which each hypothesis has only one way to go on.

A tree fixes its length early: once it has promised no more siblings it must soon end, and its last
leaves are cheap. Such trees would crowd out longer ones before the length penalty could judge them.
So hypotheses compete with a reward for each leaf that they have made or promised.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.beam import best, best_of_groups
from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.decoder import Decoder
from fairseq_syntax.generation.greedy import Pick, pick_shape
from fairseq_syntax.generation.hypotheses import Hypotheses, Slot
from fairseq_syntax.generation.steering import ANY
from fairseq_syntax.generation.trace import Forest, follow, tag_leaves
from fairseq_syntax.generation.word_rules import WordRules
from fairseq_syntax.modules.store import Store, mix


@dataclass(frozen=True)
class Strategy:
    """How a sentence's hypotheses compete.

    Attributes:
        size: the results that are wanted.
        width: the hypotheses that are kept on the way.
        reward: [B], for each leaf made or promised. It is no part of the final score.
        normalise: the final score, from a sum of log-probabilities and a number of leaves.
        distinct: the field of a Slot in which the results must differ.
        pick: makes each choice, in place of a beam.
    """

    size: int
    width: int
    reward: Tensor
    normalise: Callable[[Tensor, int], Tensor]
    distinct: Literal["text", "top"] | None = None
    pick: Pick | None = None


class Pool(NamedTuple):
    """Each sentence's hypotheses, [B, width]: a slot and a choice of what fills it."""

    row: Tensor
    choice: Tensor  # a column of [steps, has a sibling, phrase labels and then "a leaf"]
    score: Tensor  # with the rewards; -inf for an empty place


class Results(NamedTuple):
    """Each sentence's best complete trees, [B, ·]."""

    score: Tensor  # the final one
    end: Tensor  # its last leaf, as a place among the pools of all lengths
    group: Tensor


class Search:
    """The search for one batch.

    `run` waits for the device once a round and twice a leaf, to learn which places of the pool
    have work. Between two waits lies one of the three public steps, which only call torch.
    """

    def __init__(
        self,
        decoder: Decoder,
        hypotheses: Hypotheses,
        constraints: Constraints,
        words: WordRules,
        strategy: Strategy,
    ) -> None:
        self.decoder, self.hypotheses, self.plan = decoder, hypotheses, hypotheses.plan
        self.constraints, self.terms, self.words = constraints, constraints.terms, words
        self.strategy = strategy
        roots, width, device = hypotheses.roots, strategy.width, strategy.reward.device
        phrases = decoder.phrase_labels
        choice = torch.arange(self.plan.width // 2 * (phrases + 1), device=device)
        self._label, self._phrases = choice % (phrases + 1), choice[:phrases]
        self._is_phrase = self._label < phrases
        self._move = 2 * (choice // (phrases + 1)) + ~self._is_phrase
        zero = choice.new_zeros(len(strategy.reward), width)
        self._empty = Pool(zero, zero, zero.double() - torch.inf)
        self._places = torch.arange(zero.numel(), device=device).view_as(zero)
        kept = width if strategy.distinct else strategy.size
        self._results = Results(self._empty.score[:, :kept], zero[:, :kept], zero[:, :kept])
        self._ends: list[tuple[Tensor, ...]] = []
        first = (strategy.reward[roots.sentence] * roots.committed).unsqueeze(1)
        self._scores = Store(first, hypotheses.room)

    def run(self) -> Forest:
        """The complete trees, sentence by sentence."""
        roots, width = self.hypotheses.roots, self.strategy.width
        place = roots.beam if self.strategy.pick else roots.beam * width
        first = roots.beam, roots, self.hypotheses.features.take(roots.beam)
        pool = self._offer(self._empty, place, self._scores.take(roots.beam), *first, 0)
        for length in count():
            while len(place := _where(pool.score, self._is_phrase[pool.choice])):
                pool = self.open_phrases(pool, place, length)
            if len(place := _where(pool.score)):
                pool, word = self.choose_words(pool, place, length)
                place = _where(pool.score)
            if not len(place):
                break
            pool = self.add_leaves(pool, word, place, length)
        return self._read()

    def open_phrases(self, pool: Pool, place: Tensor, length: int) -> Pool:
        """A round, for the hypotheses at these places [N] of the flattened pool."""
        rows, at, choice, move, score = self._take(pool, place)
        below = self.hypotheses.open_phrases(rows, at, move, self._label[choice])
        self._scores.append(score)
        return self._offer(pool, place, score, *below, length)

    def choose_words(self, pool: Pool, place: Tensor, length: int) -> tuple[Pool, Tensor]:
        """The best that go on, and their words [B, width]. Complete trees join the results."""
        rows, at, _, move, score = self._take(pool, place)
        made, strategy, groups = self.plan[move], self.strategy, None
        log_probs = self.words.log_probs(at, made, self.hypotheses.features.take(rows), length)
        if strategy.pick:
            words = strategy.pick(log_probs)
        else:
            words = log_probs.topk(min(strategy.size, log_probs.size(1)), sorted=False)[1]
        if self.terms:
            words = torch.cat([words, self.terms.wanted(at).clamp(min=0)], dim=1)
        scores = score + log_probs.gather(1, words)
        if self.terms:
            groups = self.terms.missing(at, words)
            is_copy = (words.unsqueeze(2) == words.unsqueeze(1)).tril(-1).any(dim=2)
            is_late = groups > self.constraints.room(at, made).unsqueeze(1)
            scores = scores.masked_fill(is_copy | is_late, -torch.inf)
        elif strategy.distinct == "text":
            groups = mix(at.text.unsqueeze(1), words)
        elif strategy.distinct == "top":
            groups = at.top.unsqueeze(1).expand_as(words)
        if groups is not None:
            groups = self._spread(groups, place, 0)
        score, column = self._best(self._spread(scores, place, -torch.inf), groups)
        source = column // words.size(1)
        pool = Pool(pool.row.gather(1, source), pool.choice.gather(1, source), score)
        word = self._spread(words, place, 0).gather(1, column)
        return pool._replace(score=self._finish(pool, word, length)), word

    def add_leaves(self, pool: Pool, word: Tensor, place: Tensor, length: int) -> Pool:
        """Write those words, and fill the slots after them in a new pool."""
        rows, at, _, move, score = self._take(pool, place)
        word = word.take(place)
        self.words.advance(at, word)
        if self.terms:
            self.terms.advance(at, word)
        after = self.hypotheses.add_leaves(rows, at, move, word, length + 1)
        self._scores.append(score)
        return self._offer(self._empty, place, score, *after, length + 1)

    def _offer(
        self,
        pool: Pool,
        place: Tensor,
        score: Tensor,
        rows: Tensor,
        at: Slot,
        features: Tensor,
        length: int,
    ) -> Pool:
        """Put every way to fill N new slots in these places of the pool, and keep the best."""
        options = score + self._options(at, features, length)
        size, choices = pool.score.size(0), options.size(1)
        scores = pool.score.new_full((pool.score.numel(), choices), -torch.inf)
        scores.scatter_(1, pool.choice.view(-1, 1), pool.score.view(-1, 1))
        scores.index_copy_(0, place, options)
        row, groups = pool.row.put(place, rows), None
        if self.terms or self.strategy.distinct == "top":
            at = self.hypotheses.slots[row.flatten()]
            if self.terms:
                groups = self.terms.missing(at).unsqueeze(1).expand_as(scores)
            else:
                at = Slot(*(column.unsqueeze(1) for column in at))
                groups = self.hypotheses.top_with(at, self._label).where(self._is_phrase, at.top)
            groups = groups.reshape(size, -1)
        score, column = self._best(scores.view(size, -1), groups)
        return Pool(row.gather(1, column // choices), column % choices, score)

    def _options(self, at: Slot, features: Tensor, length: int) -> Tensor:
        """[N, choices]: what each way to fill a slot adds to the score, but for a leaf's word."""
        moves, pick = self.plan.moves(at.step), self.strategy.pick
        shape = (features.size(0), -1, 2, 2)
        leaf, sibling = self.decoder.topology(features)
        forbidden = self.constraints.forbidden(self.hypotheses, at, moves, length).view(shape)
        shapes = (sibling.unsqueeze(2) + leaf.unsqueeze(1)).unsqueeze(1)
        if pick:
            forbidden = pick_shape(pick, leaf, sibling, forbidden)
        else:
            shapes = shapes + (moves.leaves * self.strategy.reward[at.sentence, None]).view(shape)
        phrases, leaves = torch.where(forbidden, -torch.inf, shapes).chunk(2, dim=3)
        phrases = phrases + self.decoder.phrases(features).unsqueeze(1)
        if self.plan.has_templates:
            label = moves.label.view(shape)[..., :1]
            phrases = phrases.masked_fill((label != self._phrases) & (label != ANY), -torch.inf)
        options = torch.cat([phrases, leaves], dim=3).flatten(1)
        if pick:
            picked = pick(options)
            return torch.full_like(options, -torch.inf).scatter_(
                1, picked, options.gather(1, picked)
            )
        return options

    def _finish(self, pool: Pool, word: Tensor, length: int) -> Tensor:
        """Move the complete trees to the results. Gives the scores of those that go on.

        With the results full, a hypothesis goes on only while its score so far would enter them.
        """
        rows, at, _, move, _ = self._take(pool, self._places.flatten())
        made, strategy, old = self.plan[move], self.strategy, self._results
        committed = (at.committed + made.leaves).view_as(word)
        ends = self.hypotheses.ends(at, made).view_as(word)
        plain = pool.score - strategy.reward.unsqueeze(1) * committed
        final = strategy.normalise(plain, length + 1)
        scores = torch.cat([old.score, final.where(ends, -torch.inf)], dim=1)
        end = torch.cat([old.end, self._places + length * word.numel()], dim=1)
        self._ends.append((rows, move, word, committed, pool.score))
        if strategy.distinct:
            group = at.top if strategy.distinct == "top" else mix(at.text, word.flatten())
            groups = torch.cat([old.group, group.view_as(word)], dim=1)
            score, column, floor = best_of_groups(scores, groups, strategy.size, strategy.width)
            self._results = Results(score, end.gather(1, column), groups.gather(1, column))
        else:
            score, column = scores.topk(strategy.size)
            self._results, floor = Results(score, end.gather(1, column), old.group), score[:, -1:]
        return pool.score.masked_fill(ends | (final <= floor), -torch.inf)

    def _read(self) -> Forest:
        """Follow each result back to its root."""
        found, hypotheses = _where(self._results.score), self.hypotheses
        if not len(found):
            return Forest.empty()
        end = self._results.end.take(found)
        rows, move, word, committed, score = (
            torch.cat([part.flatten() for part in parts])[end] for parts in zip(*self._ends)
        )
        last = hypotheses.slots[rows]._replace(previous=rows, move=move, label=word)
        last = last._replace(committed=committed)
        ends = self._scores.add(score.unsqueeze(1))
        hypotheses.slots.append(last)
        everything = hypotheses.slots[torch.arange(self._scores.size, device=ends.device)]
        path, sizes = follow(everything.previous, ends)

        after = hypotheses.slots[path]
        at, made = hypotheses.slots[after.previous], self.plan[after.move]
        gain = (self._scores.take(path) - self._scores.take(after.previous)).squeeze(1)
        log_prob = gain - self.strategy.reward[at.sentence] * (after.committed - at.committed)
        tag, continues = tag_leaves(
            self.decoder, hypotheses.features.take(after.previous), after.label * made.is_leaf
        )
        # A word of a template is whole: no piece of the model's goes on with it.
        is_open = (self.plan[at.move].is_free > 0) & (made.is_free > 0)
        continues = torch.where(is_open, continues, made.tag == CONTINUES)
        tag = torch.where(made.tag > CONTINUES, made.tag, tag)
        shapes = at.depth, made.is_leaf > 0, made.has_sibling > 0, after.label, log_prob.float()
        attention = hypotheses.attention.take(after.previous)
        return Forest.of(last.sentence.tolist(), sizes, *shapes, tag, continues, attention)

    def _take(self, pool: Pool, place: Tensor) -> tuple[Tensor, Slot, Tensor, Tensor, Tensor]:
        """The rows, Slots, choices, moves and scores [N, 1] at these places."""
        rows, choice = pool.row.take(place), pool.choice.take(place)
        at = self.hypotheses.slots[rows]
        move = self._move[choice].add(at.step, alpha=self.plan.width)
        return rows, at, choice, move, pool.score.take(place).unsqueeze(1)

    def _best(self, scores: Tensor, groups: Tensor | None) -> tuple[Tensor, Tensor]:
        width = self.strategy.width
        return best(scores, groups, width if self.terms else self.strategy.size, width)

    def _spread(self, values: Tensor, place: Tensor, blank: float) -> Tensor:
        """[N, K] at these places of the pool, as [B, width × K]."""
        spread = values.new_full((self._places.numel(), values.size(1)), blank)
        return spread.index_copy_(0, place, values).view(self._places.size(0), -1)


def _where(score: Tensor, mask: Tensor | None = None) -> Tensor:
    """The places of a flattened pool that are not empty, and within `mask`. This waits."""
    is_there = score > -torch.inf
    return (is_there if mask is None else is_there & mask).flatten().nonzero().squeeze(1)
