"""Decodes trees behind the interface of fairseq's SequenceGenerator."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Protocol

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.tree_batch import TreeBatch
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import NEEDS_TERMS, SearchOptions
from fairseq_syntax.generation.results import (
    Hypothesis,
    Reporter,
    distinct_shapes,
    empty_hypothesis,
)
from fairseq_syntax.generation.steering.fronting import Fronting, keeps_to_flags
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.generation.steering.word_rules import Pieces
from fairseq_syntax.generation.tree_search.search import Batch, Found, Search
from fairseq_syntax.generation.tree_search.trace import Nodes, describe
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.tree.word_context import EncoderOut
from fairseq_syntax.text.word_joins import ENGLISH_CLITICS, find_joins

Result = tuple[int, Nodes, Tensor | None]  # A sentence's place, a tree, and its tokens' scores.


class TreeNetwork(Protocol):
    decoder: DoublyRecurrentDecoder

    def encode(self, net_input: Mapping[str, Any]) -> EncoderOut: ...

    def eval(self) -> object: ...


class TreeSequenceGenerator:
    """Finds the `options.nbest` best outputs of each sentence, with one model or an ensemble.

    A hypothesis has fairseq's usual keys, `text`, `tree`, and the decided `nodes`. Its `tokens` are
    the leaves and an end-of-sentence. A sample may hold `steering`, a list with a Steering for each
    sentence.

    Args:
        clitics: the words that begin in the middle of letters in the training trees. If they are
            known, no other does in an output. Given text is held to English ones otherwise.
        is_parsing: given words have the score of their tree, and not the sum over their trees.
    """

    def __init__(
        self,
        models: Sequence[TreeNetwork],
        vocabulary: TreeVocabulary,
        options: SearchOptions,
        clitics: Collection[str] | None = None,
        is_parsing: bool = False,
    ) -> None:
        options.check_for_trees()
        self.models, self.vocabulary, self.options = models, vocabulary, options
        self._decoders, self._is_parsing = [model.decoder for model in models], is_parsing
        self._knows_clitics = clitics is not None
        self._joins = partial(
            find_joins, clitics={*(ENGLISH_CLITICS if clitics is None else clitics)}
        )
        self.eos, self.pad = vocabulary.words.eos(), vocabulary.words.pad()
        self.parallel = self._is_parallel()
        if not options.tree_beam and any(d.head.next_word_table() is None for d in self._decoders):
            raise InputError("--tree-beam 0 needs a next-word head, as seq2drnn_attn has")
        # A parser that is told each word predicts only <unk>, so the size is the model's.
        sizes = {decoder.embed_words.num_embeddings for decoder in self._decoders}
        if len(sizes) > 1:
            raise InputError("an ensemble cannot mix parsers with --next-word on and off")
        words = copy.copy(vocabulary.words)
        words.symbols = words.symbols[: sizes.pop()]
        self._search = Search(self._decoders, words, Pieces.of(vocabulary, len(words)), options)

    @torch.no_grad()
    def generate(
        self,
        models: Sequence[TreeNetwork],
        sample: Mapping[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first, or none if its request cannot be met.

        As in fairseq, `models` is not used.
        """
        options, net_input = self.options, sample["net_input"]
        steering = [*map(self._with_joins, self._steering(sample, prefix_tokens))]
        self._check_request(steering, constraints)
        for model in self.models:
            model.eval()
        joins = self._joins if self._knows_clitics and not options.score_reference else None
        reporter = Reporter(self.vocabulary, options, net_input, joins)
        with torch.inference_mode():  # Cheaper calls. What is returned is made outside it.
            encoded = [model.encode(net_input) for model in self.models]
            batch = Batch(
                [*range(len(steering))], encoded, net_input["src_lengths"], steering, constraints
            )
            if self._is_parsing and options.score_reference and "trees" in sample:
                results = self._describe(batch, _gold(sample["trees"]))
            else:
                results = self._find(batch)
            if not (options.no_template_edits or options.sampling or options.constraints):
                results = [*self._front(batch, reporter), *results]
        lists: list[list[Hypothesis]] = [[] for _ in steering]
        for sentence, nodes, scores in results:
            lists[sentence].append(reporter.hypothesis(sentence, steering[sentence], nodes, scores))
        return [self._choose(*pair, constraints is not None) for pair in zip(lists, steering)]

    def _front(self, batch: Batch, reporter: Reporter) -> list[Result]:
        """Where a template begins with an unusual phrase, the best edit of a plain translation."""
        plans = {row: x for row, given in enumerate(batch.steering) if (x := Fronting.of(given))}
        if not plans:
            return []
        openings = self._search.openings(batch.select([*plans]))
        rows = [row for row, own in zip(plans, openings) if plans[row].is_unusual(own)]
        if not rows:
            return []
        plain = replace(batch.select(rows), steering=[plans[row].plain for row in rows])
        found = []
        for row, nodes, scores in self._describe(batch, self._search.for_words(plain, 1)):
            best = reporter.hypothesis(row, plans[row].plain, nodes, scores)
            sketches = plans[row].edits(best["tree"], best["text"], self.vocabulary)
            allowed = (x for x in sketches if keeps_to_flags(x, batch.lengths[row], self.options))
            found.append(Found(row, None, [*allowed]))
        return self._describe(batch, found)

    def _find(self, batch: Batch) -> list[Result]:
        """Each sentence has the search that it would have alone."""
        options, search, steering = self.options, self._search, batch.steering
        given = [row for row in batch.ids if steering[row].is_complete and steering[row].leaves]
        unfinished = [row for row in batch.ids if not steering[row].is_complete]
        shapeless = [row for row in unfinished if not steering[row].steps]
        at_once = [row for row in shapeless if self.parallel and not steering[row].leaves]
        found: list[Found] = []
        if given:
            count = 4 * options.beam if options.distinct_shapes else options.nbest
            found += search.for_trees(batch.select(given), count)
        count = options.beam if options.distinct_shapes else options.nbest
        if rows := sorted({*unfinished} - {*at_once}):
            found += search.for_words(batch.select(rows), count)
        if options.distinct_shapes and shapeless:
            found += search.for_shapes(batch.select(shapeless), count)
        results = self._describe(batch, found)
        if at_once:
            trees = search.in_parallel(batch.select(at_once))
            results += [(sentence, nodes, None) for sentence, nodes in zip(at_once, trees)]
        return results

    def _describe(self, batch: Batch, found: list[Found]) -> list[Result]:
        """Free words get their best tree by all the models, and given words all their trees."""
        if not (rows := [own.sentence for own in found for _ in own.sketches]):
            return []
        sketches = [sketch for own in found for sketch in own.sketches]
        lacks_scores = self._is_parsing or any(own.scores is None for own in found)
        is_scored, encoded = lacks_scores or len(self.models) > 1, batch.select(rows).encoded
        described = iter(describe(self._decoders, encoded, sketches, self.eos, is_scored))
        results: list[Result] = []
        for sentence, scores, own in found:
            trees = sorted(islice(described, len(own)), key=lambda nodes: -nodes.log_prob.sum())
            is_given = batch.steering[sentence].is_complete
            scores = None if is_given and self._is_parsing else scores
            results += [(sentence, nodes, scores) for nodes in trees[: None if is_given else 1]]
        return results

    def _choose(
        self, found: list[Hypothesis], given: Steering, has_terms: bool
    ) -> list[Hypothesis]:
        if given.is_complete and not given.leaves:
            return [empty_hypothesis(self.eos)]
        is_asked = has_terms or self.options.no_repeat_ngram_size or (given.steps and given.leaves)
        if is_asked and not found:
            return []
        if not found or found[0]["score"].isnan():
            raise InputError("the model's scores are not numbers: its training has diverged")
        if self.options.distinct_shapes:
            ranked = found if given.steps else sorted(found, key=lambda h: -h["score"])
            found = distinct_shapes(ranked, given)
        return found[: self.options.beam if self.options.distinct_shapes else self.options.nbest]

    def _with_joins(self, given: Steering) -> Steering:
        spellings = given.spellings or self.vocabulary.text.spell(given.leaves)
        return replace(given, joins=(*self._joins(spellings),))

    def _check_request(self, steering: list[Steering], terms: Tensor | None) -> None:
        options, has_templates = self.options, any(given.steps for given in steering)
        if options.constraints and terms is None:
            raise InputError(NEEDS_TERMS)
        if options.tree_order == "parallel" and (has_templates or any(s.leaves for s in steering)):
            raise InputError("a steered tree grows from left to right, not --tree-order parallel")
        if not options.tree_beam and (has_templates or options.distinct_shapes):
            raise InputError(
                "--tree-beam 0 writes the words before the tree, so it takes no shapes"
            )

    def _is_parallel(self) -> bool:
        options, (decoder, *others) = self.options, self._decoders
        is_greedy = options.beam == options.temperature == 1 and not options.sampling
        is_plain = not (
            options.no_repeat_ngram_size or options.constraints or options.distinct_shapes
        )
        possible = is_greedy and is_plain and not (decoder.word_context or others)
        if options.tree_order == "parallel" and not possible:
            raise InputError(
                "--tree-order parallel needs --beam 1 and a single model without word context, "
                "and takes no sampling, temperature, terms, shapes or --no-repeat-ngram-size"
            )
        return possible and options.tree_order != "left-to-right"

    def _steering(self, sample: Mapping[str, Any], prefixes: Tensor | None) -> list[Steering]:
        if self.options.score_reference and not self._is_parsing:
            prefixes = sample.get("target")
            if prefixes is None:
                raise InputError("--score-reference needs a split with references")
        if prefixes is not None:
            if "steering" in sample:
                raise InputError("the output is steered already, so it cannot follow the reference")
            return [Steering.from_tokens(tokens, self.eos) for tokens in prefixes.tolist()]
        if self.options.prefix_size > 0:
            raise InputError("--prefix-size needs references, so it works in fairseq-generate only")
        return sample.get("steering") or [Steering()] * len(sample["net_input"]["src_tokens"])


def _gold(trees: TreeBatch) -> list[Found]:
    """The treebank's own trees, as sketches."""
    columns = [trees["depth"], trees["is_leaf"], trees["label"], trees["tag"], 0 * trees["tag"]]
    sizes = trees["sentence"].bincount(minlength=len(trees["lengths"])).tolist()
    sketches = torch.stack(columns, dim=1).cpu().split(sizes)
    return [Found(sentence, None, [sketch]) for sentence, sketch in enumerate(sketches)]
