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

from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.beam import Beam, Strategy
from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.decoder import Decoder
from fairseq_syntax.generation.finished import Finished, Leaves
from fairseq_syntax.generation.greedy import pick_shape
from fairseq_syntax.generation.hypotheses import Hypotheses, Reached, Slot
from fairseq_syntax.generation.steering import ANY
from fairseq_syntax.generation.trace import Forest
from fairseq_syntax.generation.word_rules import WordRules
from fairseq_syntax.modules.store import places_of


class Pool(NamedTuple):
    """Each sentence's hypotheses, [B, width]: a slot, and a choice of what fills it."""

    row: Tensor
    choice: Tensor  # a column of [steps, has a sibling, phrase labels and then "a leaf"]
    score: Tensor  # with the rewards; -inf for an empty place


class Search:
    """The search for one batch.

    `run` waits for the device once a round and twice a leaf, to learn which *places* [N] of the
    flattened pool have work. Between two waits lies one of the three public steps.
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
        self.strategy, self.finished = strategy, Finished(hypotheses, strategy)
        self.beam = Beam(strategy, self.plan, self.terms)
        self._reward, phrases = strategy.reward.unsqueeze(1), decoder.phrase_labels
        choice = torch.arange(self.plan.width // 2 * (phrases + 1), device=self._reward.device)
        self._label, self._phrases = choice % (phrases + 1), choice[:phrases]
        self._is_phrase = self._label < phrases
        self._move = 2 * (choice // (phrases + 1)) + ~self._is_phrase
        zero = choice.new_zeros(len(self._reward), self.beam.width)
        self._empty = Pool(zero, zero, zero.double() - torch.inf)
        self._places = torch.arange(zero.numel(), device=zero.device)

    def run(self) -> Forest:
        """The complete trees, sentence by sentence."""
        roots = self.hypotheses.roots
        place = roots.rows if self.strategy.pick else roots.rows * self.beam.width
        pool = self._offer(self._empty, place, roots, 0)
        for length in count():
            while len(place := places_of((pool.score > -torch.inf) & self._is_phrase[pool.choice])):
                pool = self.open_phrases(pool, place, length)
            if len(place := places_of(pool.score > -torch.inf)):
                pool, word = self.choose_words(pool, place, length)
                place = places_of(pool.score > -torch.inf)
            if not len(place):
                break
            pool = self.add_leaves(pool, word, place, length)
        return self.finished.read(self.decoder)

    def open_phrases(self, pool: Pool, place: Tensor, length: int) -> Pool:
        """A round, for the hypotheses at these places."""
        rows, at, choice, move, score = self._take(pool, place)
        below = self.hypotheses.open_phrases(rows, at, move, self._label[choice], score)
        return self._offer(pool, place, below, length)

    def choose_words(self, pool: Pool, place: Tensor, length: int) -> tuple[Pool, Tensor]:
        """The best that go on, and their words [B × width]. Complete trees are set aside."""
        rows, at, _, move, score = self._take(pool, place)
        made, pick = self.plan[move], self.strategy.pick
        log_probs = self.words.log_probs(at, made, self.hypotheses.features.take(rows), length)
        size = min(self.strategy.size, log_probs.size(1))
        words = pick(log_probs) if pick else log_probs.topk(size, sorted=False)[1]
        if self.terms:
            words = torch.cat([words, self.terms.wanted(at).clamp(min=0)], dim=1)
        scores = score + log_probs.gather(1, words)
        if self.terms:
            is_copy = (words.unsqueeze(2) == words.unsqueeze(1)).tril(-1).any(dim=2)
            is_late = self.terms.missing(at, words) > self.constraints.room(at, made).unsqueeze(1)
            scores = scores.masked_fill(is_copy | is_late, -torch.inf)
        groups = self.beam.of_words(at, made, words)
        groups = None if groups is None else self._spread(groups, place, 0)
        score, column = self.beam.keep(self._spread(scores, place, -torch.inf), groups)

        source = column // words.size(1)
        pool = Pool(pool.row.gather(1, source), pool.choice.gather(1, source), score)
        word = self._spread(words, place, 0).gather(1, column).flatten()
        rows, at, _, move, score = self._take(pool, self._places)
        score = self.finished.add(Leaves(rows, move, word, score), at, length + 1)
        return pool._replace(score=self.beam.trim(score)), word

    def add_leaves(self, pool: Pool, word: Tensor, place: Tensor, length: int) -> Pool:
        """Write those words, and fill the slots after them in a new pool."""
        rows, at, _, move, score = self._take(pool, place)
        word = word[place]
        self.words.advance(at, word)
        if self.terms:
            self.terms.advance(at, word)
        after = self.hypotheses.add_leaves(rows, at, move, word, score, length + 1)
        return self._offer(self._empty, place, after, length + 1)

    def _offer(self, pool: Pool, place: Tensor, new: Reached, length: int) -> Pool:
        """Put every way to fill N new slots in these places of the pool, and keep the best."""
        options = new.score + self._options(new.slots, new.features, length)
        shape, choices = (pool.score.size(0), -1), options.size(1)
        scores = pool.score.new_full((pool.score.numel(), choices), -torch.inf)
        scores.scatter_(1, pool.choice.view(-1, 1), pool.score.view(-1, 1))
        scores.index_copy_(0, place, options)
        row, groups = pool.row.put(place, new.rows), None
        if self.beam.groups_choices:
            at = self.hypotheses.slots[row.flatten()]
            groups = self.beam.of_choices(at, self._move, self._label, self._is_phrase)
            groups = groups.reshape(shape)
        score, column = self.beam.keep(scores.view(shape), groups)
        return Pool(row.gather(1, column // choices), column % choices, self.beam.trim(score))

    def _options(self, at: Slot, features: Tensor, length: int) -> Tensor:
        """[N, choices]: what each way to fill a slot adds to the score, but for a leaf's word."""
        moves, pick = self.plan.moves(at.step), self.strategy.pick
        shape = (features.size(0), -1, 2, 2)
        leaf, sibling = self.decoder.topology(features)
        forbidden = self.constraints.forbidden(self.hypotheses, at, moves, length).view(shape)
        shapes = sibling.view(-1, 1, 2, 1) + leaf.view(-1, 1, 1, 2)
        if pick:
            forbidden = pick_shape(pick, leaf, sibling, forbidden)
        else:
            shapes = shapes + (moves.leaves * self._reward[at.sentence]).view(shape)
        phrases, leaves = torch.where(forbidden, -torch.inf, shapes).chunk(2, dim=3)
        labels, lists_shapes = self.decoder.phrases(features), self.strategy.distinct == "top"
        phrases = phrases + labels.unsqueeze(1)
        if self.plan.has_templates or lists_shapes:
            wanted = moves.label.view(shape)[..., :1]
            unwanted = self.beam.would_relabel(at, labels).unsqueeze(1) if lists_shapes else False
            unwanted = torch.where(wanted == ANY, unwanted, wanted != self._phrases)
            phrases = phrases.masked_fill(unwanted, -torch.inf)
        options = torch.cat([phrases, leaves], dim=3).flatten(1)
        if pick:
            picked = pick(options)
            return torch.full_like(options, -torch.inf).scatter_(
                1, picked, options.gather(1, picked)
            )
        return options

    def _take(self, pool: Pool, place: Tensor) -> tuple[Tensor, Slot, Tensor, Tensor, Tensor]:
        """The rows, Slots, choices, moves and scores [N, 1] at these places."""
        rows, choice = pool.row.take(place), pool.choice.take(place)
        at = self.hypotheses.slots[rows]
        move = self._move[choice].add(at.step, alpha=self.plan.width)
        return rows, at, choice, move, pool.score.take(place).unsqueeze(1)

    def _spread(self, values: Tensor, place: Tensor, blank: float) -> Tensor:
        """[N, K] at these places of the pool, as [B, width × K]."""
        spread = values.new_full((self._places.size(0), values.size(1)), blank)
        return spread.index_copy_(0, place, values).view(self._reward.size(0), -1)
