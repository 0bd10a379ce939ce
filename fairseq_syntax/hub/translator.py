"""Translates raw text or parses, given a task and its models."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, cast, overload

import numpy as np
import torch
from fairseq import utils
from fairseq.data import FairseqDataset
from fairseq.token_generation_constraints import pack_constraints
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.hub import paragraphs
from fairseq_syntax.hub.alignment import align_words
from fairseq_syntax.hub.lengths import Lengths
from fairseq_syntax.hub.requests import (
    Request,
    Source,
    list_sources,
    list_terms,
    positive,
    take_steering,
)
from fairseq_syntax.hub.terms import holds, respell
from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.io.lines import MAX_TOKENS, compose, split_words, too_long, too_many_words
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import Sample, SyntaxTask
from fairseq_syntax.text.sentences import has_letters, split

logger = logging.getLogger(__name__)

_EMPTY_SOURCE = "the source is empty, so a translation of it has no score"
_FALLBACK = "the source has no parse, so the model read it as a chain of words"
_UNSPLIT = "it holds {} sentences, which were translated as one, so some may be lost"
_CUT_OFF = "the output was cut off at the limit of {:,} tokens; see --max-len-a and --max-len-b"


class Translator(nn.Module):
    """One model or an ensemble, from text to text. Move it as any module: `.cuda()`, `.half()`."""

    def __init__(self, task: SyntaxTask, models: Sequence[nn.Module]) -> None:
        super().__init__()
        self.task = task
        self.models = nn.ModuleList(models)
        self.eval()

    @overload
    def translate(self, sentences: Source, **options: Any) -> Translation: ...

    @overload
    def translate(self, sentences: Iterable[Source], **options: Any) -> list[Translation]: ...

    def translate(
        self, sentences: Source | Iterable[Source], **options: Any
    ) -> Translation | list[Translation]:
        """The best translation of each text, in order. An empty one stays empty.

        A text that cannot be translated is refused if it comes alone. In a list, it gets an empty
        translation with a `problem`.

        Args:
            sentences: raw text, which is parsed if the model needs it, or ready parses.
            options: fairseq's generation flags, such as `beam=5` or `max_len_b=50`. A tree model
                also takes ours, such as `tree_beam=8`, and `template`, `like`, `prefix` or
                `translation`, as one text for all the sentences or a list with one for each.
                The first two go with a prefix, and are cut below `template_depth`.
                `print_alignment=True` gives word alignments. `split_sentences=False` gives the
                model each text whole, rather than sentence by sentence. `constraints` lists
                terms that must be in the output. `max_tokens` and `batch_size` limit a batch.
        """
        bests = [best for best, *_ in self._lists(sentences, 0, options)]
        return bests[0] if isinstance(sentences, Source) else bests

    def nbest(
        self, sentences: Source | Iterable[Source], n: int, **options: Any
    ) -> list[Translation] | list[list[Translation]]:
        """As `translate`, but up to `n` different translations of each sentence, best first."""
        lists = self._lists(sentences, positive("n", n), options)
        return lists[0] if isinstance(sentences, Source) else lists

    def parse(self, sentences: str | Sequence[str], **options: Any) -> Any:
        """A parser's Tree or Graph for a sentence, or for each of a list.

        The words are what lies between spaces.
        """
        if not self.task.is_parsing:
            raise InputError("this model translates; parse needs --task constituency_parsing")
        parses = [best.graph or best.tree for best, *_ in self._lists(sentences, 0, options)]
        return parses[0] if isinstance(sentences, str) else parses

    def search(
        self, sentences: Sequence[Source], steering: Sequence[Steering], n: int = 0, **options: Any
    ) -> list[list[Translation]]:
        """Each sentence's best translation, or its `n` best different ones.

        It is for the caller to report each `problem` and `warning`.

        Args:
            steering: what `task.steer` made for each sentence, or empty.
        """
        splits = options.pop("split_sentences", None) in (None, True) and not self.task.is_parsing
        terms = options.pop("constraints", None)
        lists = list_terms(terms or (), len(sentences))
        parts: list[Sequence[Source]] = [[source] for source in sentences]
        warnings = {}
        for place, source in enumerate(sentences):
            given = steering[place] if steering else Steering()
            if splits and isinstance(source, str) and not given.is_complete:
                cut = split(source, self.task.cfg.source_lang)
                if len(cut) > 1 and (given.leaves or lists[place] or n > 1):
                    warnings[place] = _UNSPLIT.format(len(cut))
                else:
                    parts[place] = cut
        places = [place for place, own in enumerate(parts) for _ in own]
        options["constraints"] = terms and [lists[place] for place in places]
        steering = steering and [steering[place] for place in places]
        found = iter(self._search_each([*chain(*parts)], steering, n, options, copies=splits))
        results = []
        for place, (source, own) in enumerate(zip(sentences, parts)):
            first, *others = islice(found, len(own))
            if others:
                bests = [best for best, *_ in (first, *others)]
                first = [paragraphs.join(cast(str, source), cast(list[str], own), bests)]
            results.append([result.marked(warnings.get(place)) for result in first])
        return results

    def translate_encoded(self, tokens: Sequence[Tensor], **options: Any) -> list[Translation]:
        """`translate`, for sentences as `task.raw_input.encode` gives them."""
        lines = [self.task.vocabularies.source.text(ids.tolist()) for ids in tokens]
        return [best for best, *_ in _warn_of_problems(self._decode(tokens, lines, (), 0, options))]

    def _search_each(
        self,
        sentences: list[Source],
        steering: Sequence[Steering],
        n: int,
        options: dict[str, Any],
        copies: bool,
    ) -> list[list[Translation]]:
        """`search`, for single sentences. With `copies`, free text without letters is copied."""
        texts, terms = (
            [s if isinstance(s, str) else s.text for s in sentences],
            options["constraints"],
        )
        results, places = [], []
        for place, (source, text) in enumerate(zip(sentences, texts)):
            given = steering[place] if steering else Steering()
            problem = _EMPTY_SOURCE if given.is_complete and not text.strip() else _too_long(source)
            result = self._nothing(problem, options)
            if not problem and text.strip():
                is_free = given == Steering() and not (terms and terms[place])
                if copies and is_free and not has_letters(text):
                    result = _copy(text, result)
                else:
                    places.append(place)
            results.append([result])
        options = options | {"constraints": terms and [terms[place] for place in places]}
        tokens = self.task.raw_input.encode([sentences[place] for place in places])
        steering = steering and [steering[place] for place in places]
        lines = [compose(texts[place]) for place in places]
        for index, found in enumerate(self._decode(tokens, lines, steering, n, options)):
            warning = _FALLBACK if index in tokens.fallbacks else None
            results[places[index]] = [result.marked(warning) for result in found]
        return results

    def _lists(
        self, sentences: Source | Iterable[Source], n: int, options: dict[str, Any]
    ) -> list[list[Translation]]:
        listed = list_sources(sentences)
        lists = self.search(listed, take_steering(self.task, len(listed), options), n, **options)
        problem = lists[0][0].problem if isinstance(sentences, Source) else None
        if problem and problem != _EMPTY_SOURCE:
            raise InputError(problem)
        return _warn_of_problems(lists)

    def _decode(
        self,
        tokens: Sequence[Tensor],
        lines: Sequence[str],
        steering: Sequence[Steering],
        n: int,
        options: dict[str, Any],
    ) -> list[list[Translation]]:
        task, models = self.task, list(self.models)
        terms = options.get("constraints") or ()
        request = Request.of(task, options | {"constraints": "unordered" if terms else None}, n)
        flags = request.options
        if Needs.TARGET_CONSTITUENTS not in task.needs:  # `Lengths` takes the place of this.
            flags = flags.but(match_source_len=False)
        generator = task.build_generator(models, flags)
        if not tokens:
            return []
        codec, counts = task.vocabularies.target, [len(ids) for ids in tokens]
        terms, given = terms or [[]] * len(tokens), steering or [Steering()] * len(tokens)
        encoded = [[torch.tensor(codec.line(term))[:-1] for term in own] for own in terms]
        asked = [len(x.leaves) + sum(map(len, own)) for x, own in zip(given, encoded)]
        lengths = Lengths(generator, request.options, counts, asked)
        packed = pack_constraints(encoded) if flags.constraints else None
        dataset = task.build_dataset_for_inference(tokens, counts, packed)
        order, limit, results = dataset.ordered_indices(), self._max_tokens(), {}
        sizes = dataset.num_tokens_vec(order)
        for index, size in zip(order[sizes > limit], sizes[sizes > limit]):
            problem = f"the sentence has {size:,} tokens; the limit is {limit:,}"
            results[index] = [self._nothing(problem, options)]

        def generate(sample: Sample) -> Iterable[tuple[int, list[Hypothesis]]]:
            """If a request cannot be met, each sentence of its batch is tried alone."""
            ids = sample["id"].tolist()
            sample |= {"steering": [steering[index] for index in ids]} if steering else {}
            try:
                lengths.prepare(ids)
                own = sample.get("constraints")
                return zip(ids, task.inference_step(generator, models, sample, constraints=own))
            except InputError as error:
                if not (steering or flags.constraints or flags.no_repeat_ngram_size):
                    raise
                if len(ids) == 1:
                    return [(ids[0], [{"problem": str(error)}])]
            alone = self.batches(dataset, np.array(ids), replace(request, batch_size=1))
            return chain.from_iterable(map(generate, alone))

        batches = self.batches(dataset, order[sizes <= limit], request)
        for index, found in chain.from_iterable(map(generate, batches)):
            if "problem" in found[0]:
                results[index] = [self._nothing(found[0]["problem"], options)]
                continue
            is_fixed = (
                task.is_parsing or given[index].is_complete or options.get("match_source_len")
            )
            most, aligned = int(lengths.most[index]), flags.print_alignment and lines[index]
            by_text: dict[str, Translation] = {}
            for hypothesis in found if n else found[:1]:
                result = self._translation(hypothesis, terms[index], aligned)
                if len(hypothesis["tokens"]) > most and not is_fixed:
                    result = result.marked(_CUT_OFF.format(most), failed=True)
                by_text.setdefault(result.text, result.marked(task.length_warning(counts[index])))
            results[index] = [*by_text.values()][: n or 1]
        return [results[index] for index in range(len(tokens))]

    def _max_tokens(self) -> int:
        """Learned positions end where their table does."""
        tables = (getattr(model.encoder, "embed_positions", None) for model in self.models)
        ends = (
            cast(int, table.max_positions) for table in tables if isinstance(table, nn.Embedding)
        )
        return min([MAX_TOKENS, *ends])

    def batches(
        self, dataset: FairseqDataset, indices: np.ndarray, request: Request | None = None
    ) -> Iterator[dict[str, Any]]:
        """These sentences of a dataset for inference, on the models' device."""
        request, device = request or Request.of(self.task, {}, 0), next(self.parameters()).device
        is_alone = dataset.num_tokens_vec(indices) > (request.max_tokens or math.inf)
        limits = request.max_tokens or None, request.batch_size or None
        for batch in (
            *dataset.batch_by_size(indices[~is_alone], *limits),
            *indices[is_alone, None],
        ):
            sample = dataset.collater([dataset[index] for index in batch])
            yield utils.apply_to_sample(lambda tensor: tensor.to(device), sample)

    def _translation(self, found: Hypothesis, terms: list[str], source: str | None) -> Translation:
        """With the `source`'s text, it is aligned to that."""
        vocabularies, ids = self.task.vocabularies, found["tokens"].tolist()
        codec = vocabularies.target
        if "text" not in found:
            found = found | {"text": codec.text(ids)}
        if terms or source:
            found = found | {"spellings": found.get("spellings") or codec.show(ids)}
        if terms:
            found = respell(found, terms, codec)
        text, score = found["text"], float(found["score"]) / math.log(2)
        result = Translation(text, score, found.get("tree"), graph=found.get("graph"))
        result = result.marked(found.get("warning"), failed=True)
        for term in (term for term in terms if not holds(text, term)):
            result = result.marked(f"no word of the output begins the term {term!r}", failed=True)
        if not source:
            return result
        pieces, spellings = found["alignment"], found["spellings"]
        pairs = align_words(pieces, vocabularies.source, source, spellings, text)
        return replace(result, alignment=pairs)

    def _nothing(self, problem: str | None, options: dict[str, Any]) -> Translation:
        tree = Tree() if self.task.makes_trees else None
        alignment = () if options.get("print_alignment") else None
        graph = Graph() if tree and self.task.is_headed else None
        score = -math.inf if problem else 0.0
        return Translation("", score, tree, problem, alignment, graph, failed=bool(problem))


def _copy(text: str, empty: Translation) -> Translation:
    """For text without letters, for which a model would make a sentence up."""
    words, places = split_words(text), range(len(text.split()))
    tree, graph = empty.tree and Tree.flat(words), empty.graph and Graph.chain(words)
    alignment = None if empty.alignment is None else tuple(zip(places, places))
    return replace(empty, text=" ".join(words), tree=tree, graph=graph, alignment=alignment)


def _too_long(sentence: Source) -> str | None:
    if isinstance(sentence, str):
        return too_long(sentence)
    return too_many_words(len(sentence.words)) or too_long(sentence.text)


def _warn_of_problems(lists: list[list[Translation]]) -> list[list[Translation]]:
    for index, (best, *_) in enumerate(lists):
        if best.problem:
            logger.warning("sentences[%d] gets an empty output: %s", index, best.problem)
        if best.warning:
            logger.warning("sentences[%d]: %s", index, best.warning)
    return lists
