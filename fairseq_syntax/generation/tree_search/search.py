"""The searches of a tree decoder: for the best words, and for the trees of given words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from fairseq.data import Dictionary, data_utils
from fairseq.token_generation_constraints import unpack_constraints
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.constraints import Constraints
from fairseq_syntax.generation.steering.plan import Plan
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.generation.steering.word_rules import Pieces, WordRules
from fairseq_syntax.generation.tree_search.parallel import search_in_parallel
from fairseq_syntax.generation.tree_search.partial_trees import PartialTrees
from fairseq_syntax.generation.tree_search.trace import Nodes, mean_of_probs
from fairseq_syntax.generation.tree_search.word_beam import WordBeam, WordDecoder
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.tree.steps import TreeSteps
from fairseq_syntax.modules.tree.store import places_of
from fairseq_syntax.modules.tree.word_context import EncoderOut

# Trees with less of a hypothesis's weight have little say in its words, which so stray from them.
# A better tree is then found afterwards, for the finished sentence.
_LEAST_SHARE = 0.05
_FEWEST_FOR_GIVEN_WORDS = 8  # Partial trees, or hypotheses that must find a place for terms.


@dataclass(frozen=True)
class Batch:
    """B encoded sentences, and what is asked of their outputs."""

    ids: list[int]  # their places in the sample
    encoded: list[EncoderOut]  # by each model
    lengths: Tensor
    steering: list[Steering]
    terms: Tensor | None  # as fairseq packs them

    def select(self, rows: list[int]) -> "Batch":
        if rows == [*range(len(self.ids))]:
            return self
        encoded = [
            {
                "encoder_out": [own["encoder_out"][0][:, rows]],
                "encoder_padding_mask": [own["encoder_padding_mask"][0][rows]],
            }
            for own in self.encoded
        ]
        ids, steering = [self.ids[row] for row in rows], [self.steering[row] for row in rows]
        terms = None if self.terms is None else self.terms[rows]
        return Batch(ids, encoded, self.lengths[rows], steering, terms)


class Found(NamedTuple):
    """A sequence of words."""

    sentence: int  # its place in the sample
    scores: Tensor | None  # [leaves + 1], of the tokens; None if each tree has its own
    sketches: list[Tensor]  # its trees, best first within each model's


@dataclass(frozen=True)
class Search:
    """`words` holds just the symbols that the decoders know."""

    decoders: Sequence[DoublyRecurrentDecoder]
    words: Dictionary
    pieces: Pieces
    options: SearchOptions

    @property
    def _spells(self) -> bool:
        """Not so a parser that is told its words. To it they are all <unk>, and leave no choice."""
        return len(self.words) > self.words.nspecial

    def for_words(self, batch: Batch, count: int) -> list[Found]:
        """Each sentence's `count` best hypotheses, best first, or fewer if there are no more."""
        options, words, size = self.options, self.words, self.options.tree_beam
        beam = min(options.beam, len(words) - 1) if self._spells else 1
        if batch.terms is not None:  # Hypotheses that have met different numbers of them share it.
            beam = min(max(beam, _FEWEST_FOR_GIVEN_WORDS), len(words) // 2)
        members = self._partial_trees(batch, beam, max(size, 1), picks_words=self._spells)
        decoders = [WordDecoder(words, trees, _LEAST_SHARE if size else 1) for trees in members]
        generator = WordBeam.over(decoders, options, beam)
        sample = {"net_input": {"src_tokens": batch.lengths.unsqueeze(1)}}  # For its size only.
        prefixes = self._given(batch)
        lists = generator.generate([], sample, prefix_tokens=prefixes, constraints=batch.terms)
        chosen = [
            (row, hypothesis)
            for row, own in enumerate(lists)
            for hypothesis in [h for h in own if generator.is_whole(h)][:count]
        ]
        if not chosen:
            return []
        sketches = _sketches(members, [*zip(*(hypothesis["trees"] for _, hypothesis in chosen))])
        if treeless := [place for place, own in enumerate(sketches) if not own]:
            rows, hypotheses = zip(*(chosen[place] for place in treeless))
            given = [Steering.from_tokens(h["tokens"].tolist(), words.eos()) for h in hypotheses]
            spelt = replace(batch.select([*rows]), steering=given, terms=None)
            for place, found in zip(treeless, self.for_trees(spelt, 1)):
                sketches[place] = found.sketches
        scores = (hypothesis["positional_scores"].cpu() for _, hypothesis in chosen)
        return [*map(Found, (batch.ids[row] for row, _ in chosen), scores, sketches)]

    def for_trees(self, batch: Batch, count: int) -> list[Found]:
        """Each sentence's given words, with the `count` best trees of each model."""
        size = max(self.options.beam, count)
        if self._spells:  # Trees compete before they see the next word, so more must stay.
            size = max(size, 2 * self.options.beam, self.options.tree_beam, _FEWEST_FOR_GIVEN_WORDS)
        members = self._partial_trees(batch, 1, size, picks_words=False)
        given, eos = F.pad(self._given(batch), (0, 1), value=self.words.pad()), self.words.eos()
        lengths = (given != self.words.pad()).sum(dim=1)
        given = given.masked_fill(given == self.words.pad(), eos)
        scores = torch.zeros(len(members), *given.shape, device=given.device)
        ends: list[list[list[int]]] = [[[] for _ in given] for _ in members]  # Complete trees.
        for trees, own_scores, own_ends in zip(members, scores, ends):
            steps = trees.steps
            steps.read(torch.full_like(lengths, eos))
            for position in range(given.size(1)):
                words, log_probs = given[steps.sentence, position], trees.predict()
                own_scores[steps.sentence, position] = log_probs.gather(1, words[:, None])[:, 0]
                ended, going_on = places_of(words == eos), places_of(words != eos)
                for sentence, best in zip(steps.sentence[ended].tolist(), trees.best(ended, count)):
                    own_ends[sentence] = best
                if len(going_on):
                    trees.reorder(going_on)
                    trees.advance(words[going_on])
        totals = (
            own[: size + 1] for own, size in zip(mean_of_probs(scores).cpu(), lengths.tolist())
        )
        return [*map(Found, batch.ids, totals, _sketches(members, ends))]

    def for_shapes(self, batch: Batch, count: int) -> list[Found]:
        """A beam's hypotheses mostly begin alike, so `count` openings each get their own search."""
        found, openings = [], self.openings(batch)
        for turn in openings.flatten(1).argsort(dim=1, descending=True)[:, :count].t().tolist():
            shapes = (Steering.from_opening(*divmod(pair, openings.size(2))) for pair in turn)
            asked = [replace(given, steps=x.steps) for given, x in zip(batch.steering, shapes)]
            found += self.for_words(replace(batch, steering=asked), count)
        return found

    def in_parallel(self, batch: Batch) -> list[Nodes]:
        steps = TreeSteps(self.decoders[0], batch.encoded[0], 1)
        pieces = self.pieces.on(batch.lengths.device)
        return search_in_parallel(steps, self.options, batch.lengths, pieces)

    def openings(self, batch: Batch) -> Tensor:
        """[B, labels, labels]: the log-probability of a first phrase and of its first child."""

        def phrases(steps: TreeSteps, states: Tensor, sentence: Tensor) -> Tensor:
            return steps.shapes(steps.features(states, sentence)[0])[1].logsumexp(dim=1)

        totals = []
        for decoder, encoded in zip(self.decoders, batch.encoded):
            steps = TreeSteps(decoder, encoded, 1)
            steps.read(torch.full_like(steps.sentence, self.words.eos()))
            tops = phrases(steps, steps.roots, steps.sentence)
            sentence, top = torch.ones_like(tops).nonzero().unbind(1)
            embedded = decoder.embed_phrases(top)
            below = steps.first_children(steps.roots[sentence], sentence, embedded, 0 * top)
            firsts = phrases(steps, below, sentence)
            totals.append(tops.unsqueeze(2) + firsts.unflatten(0, tops.shape))
        return mean_of_probs(torch.stack(totals))

    def _limits(self, batch: Batch, size: int, is_late: bool) -> Constraints:
        lengths, packed = batch.lengths, () if batch.terms is None else batch.terms.cpu()
        plan = Plan(batch.steering, self.options.max_tree_depth, size > 1, is_late, lengths.device)
        terms = [sum(map(len, unpack_constraints(row))) for row in packed] or [0]
        return Constraints(self.options, lengths, batch.steering, plan, lengths.new_tensor(terms))

    def _partial_trees(
        self, batch: Batch, beam: int, size: int, picks_words: bool
    ) -> list[PartialTrees]:
        pieces, members = self.pieces.on(batch.lengths.device), []
        for decoder, encoded in zip(self.decoders, batch.encoded):
            limits = self._limits(batch, size, is_late=bool(decoder.late_sibling))
            rules = WordRules(decoder, pieces, batch.steering, limits.plan)
            steps = TreeSteps(decoder, encoded, beam)
            lengths = batch.lengths if picks_words and not steps.has_next_word_head else None
            members.append(PartialTrees(steps, limits, rules, size, self.words, lengths))
        return members

    def _given(self, batch: Batch) -> Tensor:
        """[B, L], padded on the right. A word that the decoders do not know is <unk>."""
        leaves = [torch.tensor(given.leaves, dtype=torch.long) for given in batch.steering]
        given = data_utils.collate_tokens(leaves, self.words.pad()).to(batch.lengths.device)
        return given.masked_fill(given >= len(self.words), self.words.unk())


def _sketches(
    members: Sequence[PartialTrees], ends: Sequence[Sequence[list[int]]]
) -> list[list[Tensor]]:
    """For each of N outputs, its different trees, from each member's N lists of complete trees."""
    lists: list[dict[bytes, Tensor]] = [{} for _ in ends[0]]
    for trees, own in zip(members, ends):
        found = iter(trees.sketch([end for best in own for end in best]))
        for different, best in zip(lists, own):
            for _, sketch in zip(best, found):
                different.setdefault(sketch[:, :3].numpy().tobytes(), sketch)
    return [[*different.values()] for different in lists]
