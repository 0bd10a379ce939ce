"""Translates single sentences in batches, under one set of options."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from fairseq import utils
from fairseq.data import FairseqDataset
from fairseq.models import BaseFairseqModel
from fairseq.token_generation_constraints import pack_constraints
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.forced_batch import with_targets
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.hub.alignment import align_words
from fairseq_syntax.hub.lengths import Lengths
from fairseq_syntax.hub.links.aligner import Aligner
from fairseq_syntax.hub.links.attention import attention_links
from fairseq_syntax.hub.links.forcing import add_attention
from fairseq_syntax.hub.links.projection import Links, Words
from fairseq_syntax.hub.offsets import locate
from fairseq_syntax.hub.requests import Request, Source
from fairseq_syntax.hub.terms import respell
from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.io.lines import MAX_TOKENS, split_words, too_long, too_many_words
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import Sample, SyntaxTask
from fairseq_syntax.text.sentences import has_letters

EMPTY_SOURCE = "the source is empty, so a translation of it has no score"
_FALLBACK = "the source has no parse, so the model read it as a chain of words"
_CUT_OFF = "the output was cut off at the limit of {:,} tokens; see --max-len-a and --max-len-b"
_FREE = Steering()


class Sentence(NamedTuple):
    """A source, and what is asked of its translation."""

    source: Source
    steering: Steering = _FREE
    terms: Sequence[str] = ()
    needs_links: bool = False
    given: str | None = None  # The exact text of a translation that the user gave.

    @property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.text

    @property
    def problem(self) -> str | None:
        if self.steering.is_complete and not self.text.strip():
            return EMPTY_SOURCE
        words = len(self.source.words) if isinstance(self.source, Graph) else 0
        return too_many_words(words) or too_long(self.text)


class Decoding:
    """Gives each sentence a list: its best translation, or its `n` best different ones."""

    def __init__(
        self,
        task: SyntaxTask,
        models: list[BaseFairseqModel],
        options: Mapping[str, Any],
        n: int = 0,
        aligner: Aligner | None = None,
    ) -> None:
        self.task, self.models, self.n, self.aligner = task, models, n, aligner
        self.device = next(models[0].parameters()).device
        self.request = Request.of(task, options, n)
        self.options = self.request.options

    def translate(self, sentences: Sequence[Sentence], copies: bool) -> list[list[Translation]]:
        """With `copies`, free text without letters is copied: a model would make a sentence up."""
        results, waiting = {}, {}
        for place, sentence in enumerate(sentences):
            is_free = sentence.steering == _FREE and not sentence.terms
            if (problem := sentence.problem) or not sentence.text.strip():
                results[place] = [self.copy("", problem)]
            elif copies and is_free and not has_letters(sentence.text):
                results[place] = [self.copy(sentence.text)]
            else:
                waiting[place] = sentence
        tokens = self.task.raw_input.encode([sentence.source for sentence in waiting.values()])
        lists = self.search([*waiting.values()], tokens)
        for index, (place, found) in enumerate(zip(waiting, lists)):
            warning = _FALLBACK if index in tokens.fallbacks else None
            results[place] = [result.marked(warning, failed=False) for result in found]
        return [results[place] for place in range(len(sentences))]

    def search(
        self, sentences: Sequence[Sentence], tokens: Sequence[Tensor]
    ) -> list[list[Translation]]:
        """`translate`, for sentences that have been encoded as these tokens."""
        task, flags = self.task, self.options
        is_tree_decoder = Needs.TARGET_CONSTITUENTS in task.needs
        is_scored = not task.makes_trees and any(s.steering.is_complete for s in sentences)
        if not is_tree_decoder:  # It always keeps its attention, and `Lengths` sets its limits.
            flags = flags.but(
                match_source_len=False, print_alignment=None, score_reference=is_scored
            )
        elif any(sentence.needs_links for sentence in sentences):
            flags = flags.but(print_alignment="hard")
        generator = task.build_generator(self.models, flags)
        if not tokens:
            return []
        codec, counts = task.vocabularies.target, [len(ids) for ids in tokens]
        terms = [[torch.tensor(codec.line(term))[:-1] for term in s.terms] for s in sentences]
        asked = [len(s.steering.leaves) + sum(map(len, own)) for s, own in zip(sentences, terms)]
        lengths = Lengths(generator, self.options, counts, asked)
        packed = pack_constraints(terms) if flags.constraints else None
        dataset = task.build_dataset_for_inference(tokens, counts, packed)
        is_steered = any(sentence.steering != _FREE for sentence in sentences)

        def generate(sample: Sample) -> Iterable[tuple[int, list[Hypothesis]]]:
            """If a request cannot be met, each sentence of its batch is tried alone."""
            ids, own = sample["id"].tolist(), sample.get("constraints")
            if is_steered:
                sample["steering"] = [sentences[index].steering for index in ids]
            try:
                lengths.prepare(ids)
                sample = self._with_given(sample) if is_scored else sample
                found = task.inference_step(generator, self.models, sample, constraints=own)
            except InputError as error:
                if not (is_steered or flags.constraints or flags.no_repeat_ngram_size):
                    raise
                if len(ids) == 1:
                    return [(ids[0], [{"problem": str(error)}])]
                alone = chain(*(self.batches(dataset, np.array([index])) for index in ids))
                return chain.from_iterable(map(generate, alone))
            found = [hypotheses[: None if self.n else 1] for hypotheses in found]
            if any(sentences[index].needs_links for index in ids):
                add_attention(found, sample, task, None if self.aligner else self.models[0])
            return zip(ids, found)

        order, limit, results = dataset.ordered_indices(), self._max_tokens(), {}
        sizes = dataset.num_tokens_vec(order)
        for index, size in zip(order[sizes > limit], sizes[sizes > limit]):
            problem = f"the sentence has {size:,} tokens; the limit is {limit:,}"
            results[index] = [self.copy("", problem)]
        batches = self.batches(dataset, order[sizes <= limit])
        for index, found in chain.from_iterable(map(generate, batches)):
            most = int(lengths.most[index])
            results[index] = self._choose(sentences[index], found, counts[index], most)
        return [results[index] for index in range(len(tokens))]

    def batches(self, dataset: FairseqDataset, indices: np.ndarray) -> Iterator[Sample]:
        """These sentences of a dataset for inference, on the models' device."""
        request, device = self.request, self.device
        is_alone = dataset.num_tokens_vec(indices) > (request.max_tokens or math.inf)
        limits = request.max_tokens or None, request.batch_size or None
        together = dataset.batch_by_size(indices[~is_alone], *limits)
        for batch in (*together, *indices[is_alone, None]):
            sample = dataset.collater([dataset[index] for index in batch])
            yield utils.apply_to_sample(lambda tensor: tensor.to(device), sample)

    def copy(self, text: str, problem: str | None = None) -> Translation:
        """The text as its own translation, which is empty if there is a `problem`."""
        words, places, task = split_words(text), range(len(text.split())), self.task
        tree = Tree.flat(words) if task.makes_trees else None
        graph = Graph.chain(words) if tree and task.is_headed else None
        pairs = tuple(zip(places, places)) if self.options.print_alignment else None
        score, copied = -math.inf if problem else 0.0, " ".join(words)
        starts = Words(text).starts
        links = Links(starts, Words(copied).starts, np.ones(len(starts)))
        return Translation(
            copied, score, tree, problem, pairs, graph, None, bool(problem), links=links
        )

    def _with_given(self, sample: Sample) -> Sample:
        """For fairseq's scorer of references."""
        given = [torch.tensor([*x.leaves, self.task.tgt_dict.eos()]) for x in sample["steering"]]
        limit = min(model.max_decoder_positions() for model in self.models)
        if (longest := max(map(len, given))) > limit:
            raise InputError(f"{longest - 1:,} tokens are given, and the model takes {limit - 1:,}")
        return with_targets(sample, given, self.task.target_dictionary)

    def _max_tokens(self) -> int:
        """Learned positions end where their table does."""
        tables = (getattr(model.encoder, "embed_positions", None) for model in self.models)
        ends = (cast(int, x.max_positions) for x in tables if isinstance(x, nn.Embedding))
        return min([MAX_TOKENS, *ends])

    def _choose(
        self, sentence: Sentence, found: list[Hypothesis], size: int, most: int
    ) -> list[Translation]:
        """The source has `size` tokens, and an output may have `most`."""
        if "problem" in found[0]:
            return [self.copy("", found[0]["problem"])]
        is_given = self.task.is_parsing or sentence.steering.is_complete
        by_text: dict[str, Translation] = {}
        for hypothesis in found:
            result = self._translation(sentence, hypothesis)
            if not is_given:
                if len(hypothesis["tokens"]) > most and not self.options.match_source_len:
                    result = result.marked(_CUT_OFF.format(most))
                result = result.marked(self.task.length_warning(size))
            by_text.setdefault(result.text, result)
        return [*by_text.values()][: self.n or 1]

    def _translation(self, sentence: Sentence, found: Hypothesis) -> Translation:
        codec, ids = self.task.vocabularies.target, found["tokens"].tolist()
        text = found["text"] if "text" in found else codec.text(ids)
        spellings = found.get("spellings")
        if sentence.steering.is_complete and not spellings:  # It may have unknown pieces.
            text = codec.join(spellings := sentence.steering.spellings)
        score = float(found["score"]) / math.log(2)
        result = Translation(text, score, found.get("tree"), graph=found.get("graph"))
        result = result.marked(found.get("warning"))
        if not (sentence.terms or sentence.needs_links):
            return result
        if sentence.given is not None:
            result = replace(result, text=sentence.given).respelt(sentence.given)
        spellings = spellings or codec.show(ids[:-1])
        if sentence.needs_links:
            result = self._linked(result, sentence.text, found, spellings)
        if sentence.terms:
            result = respell(result, ids, locate(spellings, result.text), sentence.terms, codec)
        return result

    def _linked(
        self, result: Translation, source: str, found: Hypothesis, spellings: Sequence[str]
    ) -> Translation:
        codec, upper, pairs = self.task.vocabularies.source, found["upper"], None
        if self.options.print_alignment:
            best = zip(upper.argmax(axis=1).tolist(), count()) if upper.any() else ()
            pairs = align_words(best, codec, source, spellings, result.text)
        if self.aligner:
            links = self.aligner.links(source, result.text, self.device)
        else:
            pieces = [piece.spelling for piece in chain(*codec.cut(codec.split(source)))]
            attention = upper + found["lower"]
            links = attention_links(attention, pieces, source, spellings, result.text)
        return replace(result, alignment=pairs, links=links)
