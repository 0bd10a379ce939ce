"""fairseq's own generator makes the words, and the hypotheses that are returned get trees."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import torch
from fairseq.sequence_scorer import SequenceScorer
from torch import nn

from fairseq_syntax.data.annotations.word_syntax import WordSyntax
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.forced_batch import with_targets
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.results import Hypothesis, distinct_shapes
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.generation.tagging.tagging import TaggingNetwork, tag
from fairseq_syntax.modules.tagging.recording_decoder import recording
from fairseq_syntax.syntax.template import fits


class TaggedGenerator:
    """Gives each sentence's first `options.nbest` hypotheses a `tree`.

    A sample may hold `steering`, a list with a Steering for each sentence. A template cannot guide
    the words, so it and `options.distinct_shapes` choose among the trees of the whole beam.

    Args:
        stock: fairseq's generator, or its scorer of references.
        taggers: those of its models that have a tagger.
    """

    def __init__(
        self,
        stock: Any,
        taggers: Sequence[TaggingNetwork],
        vocabulary: WordSyntax,
        options: SearchOptions,
    ) -> None:
        self.stock, self.taggers, self.vocabulary = stock, taggers, vocabulary
        self.options = options
        self.eos, self.pad = stock.eos, stock.pad
        self.symbols_to_strip_from_output = stock.symbols_to_strip_from_output

    @torch.no_grad()
    def generate(
        self, models: Sequence[nn.Module], sample: Mapping[str, Any], **kwargs: Any
    ) -> list[list[Hypothesis]]:
        steering = sample.get("steering", ())
        with recording([model.decoder for model in self.taggers]) as recordings:
            results = self._make_words(models, sample, steering, kwargs)
        chooses = self.options.distinct_shapes or any(given.template for given in steering)
        count = None if chooses else self.options.nbest
        chosen = [(i, h) for i, found in enumerate(results) for h in found[:count]]
        ids = [(sentence, hypothesis["tokens"].tolist()) for sentence, hypothesis in chosen]
        if not chosen:
            return results
        spellings = [self.vocabulary.trees.text.show(tokens) for _, tokens in ids]
        if steering:
            for (sentence, hypothesis), pieces in zip(chosen, spellings):
                given = steering[sentence].spellings  # They may be unknown to the model.
                pieces[: len(given)] = given
                hypothesis |= {"text": self.vocabulary.trees.text.join(pieces), "spellings": pieces}

        forced = self._force(sample, ids)
        found = (kept.find(len(results), ids) for kept in recordings)
        states = [
            model.read(forced["net_input"]) if recorded is None else recorded
            for model, recorded in zip(self.taggers, found)
        ]
        depth = self.options.max_tree_depth
        trees = tag(self.taggers, states, forced["target"], spellings, self.vocabulary, depth)
        for (_, hypothesis), tree in zip(chosen, trees):
            hypothesis["tree"] = tree
        return [*map(self._choose, results, steering or repeat(Steering()))] if chooses else results

    def _choose(self, found: list[Hypothesis], given: Steering) -> list[Hypothesis]:
        fitting = [hypothesis for hypothesis in found if fits(hypothesis["tree"], given.template)]
        warning = f"none of the {len(found)} candidates fits the template; a wider --beam may help"
        found = fitting or [hypothesis | {"warning": warning} for hypothesis in found]
        return distinct_shapes(found, given) if self.options.distinct_shapes else found

    def _make_words(
        self,
        models: Sequence[Any],
        sample: Mapping[str, Any],
        steering: Sequence[Steering],
        kwargs: dict[str, Any],
    ) -> list[list[Hypothesis]]:
        if self.options.score_reference and sample.get("target") is None:
            raise InputError("--score-reference needs a split with references")
        if not steering:
            self._check_room(sample, 0)
            return self.stock.generate(models, sample, **kwargs)
        longest = max(len(given.leaves) for given in steering)
        if longest >= (limit := min(model.max_decoder_positions() for model in models)):
            raise InputError(f"{longest:,} tokens are given, and the model takes {limit - 1:,}")
        forced = self._force(sample, [(i, [*s.leaves, self.eos]) for i, s in enumerate(steering)])
        if steering[0].is_complete:
            words, aligns = self.vocabulary.trees.words, bool(self.options.print_alignment)
            return SequenceScorer(words, compute_alignment=aligns).generate(models, forced)
        self._check_room(sample, longest)
        if any(self.options.blocks(given.leaves) for given in steering):
            size = self.options.no_repeat_ngram_size
            raise InputError(f"a prefix has a repeat that --no-repeat-ngram-size {size} forbids")
        prefixes = forced["target"].masked_fill(forced["target"] == self.eos, self.pad)[:, :-1]
        return self.stock.generate(models, sample, **kwargs | {"prefix_tokens": prefixes})

    def _check_room(self, sample: Mapping[str, Any], prefix: int) -> None:
        """fairseq's search would fail an assertion, or cut the prefix short."""
        if self.options.score_reference:
            return
        stock, width = self.stock, sample["net_input"]["src_tokens"].size(1)
        most = width - 1 if stock.match_source_len else stock.max_len_a * width + stock.max_len_b
        if (fewest := max(prefix, stock.min_len)) > most:
            raise InputError(
                f"a prefix or --min-len needs {fewest:,} tokens, and the limit is {int(most):,}; "
                "raise --max-len-b, or leave out --match-source-len"
            )

    def _force(
        self, sample: Mapping[str, Any], outputs: Sequence[tuple[int, list[int]]]
    ) -> dict[str, Any]:
        """A batch as in training. An output is its sentence's place in `sample`, and its ids."""
        sentences = [sentence for sentence, _ in outputs]
        net_input = {k: sample["net_input"][k][sentences] for k in ("src_tokens", "src_lengths")}
        tokens = [torch.tensor(ids) for _, ids in outputs]
        return with_targets({"net_input": net_input}, tokens, self.vocabulary.trees.words)
