"""Translates raw text or parses, given a task and its models."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, cast, overload

import numpy as np
from fairseq import utils
from fairseq.data import FairseqDataset
from fairseq.token_generation_constraints import pack_constraints
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.hub import paragraphs
from fairseq_syntax.hub.alignment import align_words
from fairseq_syntax.hub.requests import Request, list_sources, list_terms, positive, take_steering
from fairseq_syntax.hub.requests import Source as Source
from fairseq_syntax.hub.translation import Translation as Translation
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.text import MAX_TOKENS as MAX_TOKENS
from fairseq_syntax.syntax.text import compose, too_long, too_many_bytes, too_many_words
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import SyntaxTask
from fairseq_syntax.tasks.interactive import encode_term

logger = logging.getLogger(__name__)

_EMPTY_SOURCE = "the source is empty, so a translation of it has no score"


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
        """The best translation of each sentence, in order. An empty one stays empty.

        A sentence that is too long is refused if it comes alone. In a list, it gets an empty
        translation and a warning.

        Args:
            sentences: raw text, which is parsed if the model needs it, or ready parses.
            options: fairseq's generation flags, such as `beam=5` or `max_len_b=50`. A tree model
                also takes ours, such as `tree_beam=8`, and `template`, `like`, `prefix` or
                `translation`, as one text for all the sentences or a list with one for each.
                The first two go with a prefix, and are cut below `template_depth`.
                `print_alignment=True` gives word alignments. `split_sentences=True` translates
                each sentence of a paragraph by itself, and joins the results. `constraints` lists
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
        if options.pop("split_sentences", False):
            return self._search_paragraphs(sentences, steering, n, options)
        texts = [s if isinstance(s, str) else s.text for s in sentences]
        problems = [*map(_too_long, sentences)]
        places = [place for place, text in enumerate(texts) if not problems[place] and text.strip()]
        for place, given in enumerate(steering):
            if given.is_complete and not texts[place].strip():
                problems[place] = _EMPTY_SOURCE
        nothing = {problem: self._nothing(problem, options) for problem in set(problems)}
        results = [[nothing[problem]] for problem in problems]
        if terms := options.pop("constraints", None):
            lists = list_terms(terms, len(texts))
            options["constraints"] = [lists[place] for place in places]
        tokens = self.task.raw_input.encode([sentences[place] for place in places])
        steering = steering and [steering[place] for place in places]
        lines = [compose(texts[place]) for place in places]
        for place, found in zip(places, self._decode(tokens, lines, steering, n, options)):
            results[place] = found
        return results

    def translate_encoded(self, tokens: Sequence[Tensor], **options: Any) -> list[Translation]:
        """`translate`, for sentences as `task.raw_input.encode` gives them."""
        lines = [self.task.vocabularies.source.text(ids.tolist()) for ids in tokens]
        return [best for best, *_ in _warn_of_problems(self._decode(tokens, lines, (), 0, options))]

    def _search_paragraphs(
        self, lines: Sequence[Source], steering: Sequence[Steering], n: int, options: dict[str, Any]
    ) -> list[list[Translation]]:
        if n > 1 or options.get("constraints") or any(x.leaves or x.is_complete for x in steering):
            raise InputError("--split-sentences takes no --nbest, terms, prefixes or translations")
        if self.task.is_parsing or not all(isinstance(line, str) for line in lines):
            raise InputError("--split-sentences is for translating raw text")
        language, texts = self.task.cfg.source_lang, cast(Sequence[str], lines)
        split = [[x] if too_many_bytes(x) else paragraphs.split(x, language) for x in texts]
        repeated = [given for given, sentences in zip(steering, split) for _ in sentences]
        found = (best for best, *_ in self.search([*chain(*split)], repeated, 0, **options))
        return [[paragraphs.join(x, s, [*islice(found, len(s))])] for x, s in zip(texts, split)]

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
        generator = task.build_generator(models, request.options)
        if not tokens:
            return []
        codec = task.vocabularies.target
        encoded = [[encode_term(codec, x) for x in own if x.strip()] for own in terms]
        packed = pack_constraints(encoded) if terms else None
        dataset = task.build_dataset_for_inference(tokens, [len(ids) for ids in tokens], packed)
        order, limit, results = dataset.ordered_indices(), self._max_tokens(), {}
        sizes = dataset.num_tokens_vec(order)
        for index, size in zip(order[sizes > limit], sizes[sizes > limit]):
            problem = f"the sentence has {size:,} tokens; the limit is {limit:,}"
            results[index] = [self._nothing(problem, options)]
        for sample in self.batches(dataset, order[sizes <= limit], request):
            indices = sample["id"].tolist()
            if steering:
                sample["steering"] = [steering[index] for index in indices]
            lists = task.inference_step(
                generator, models, sample, constraints=sample.get("constraints")
            )
            for index, found in zip(indices, lists):
                by_text: dict[str, Translation] = {}
                aligned = lines[index] if options.get("print_alignment") else None
                warnings = task.length_warning(len(tokens[index])), found[0].get("warning")
                warning = "; ".join(filter(None, warnings))
                for result in (self._translation(h, aligned) for h in (found if n else found[:1])):
                    by_text.setdefault(result.text, replace(result, warning=warning or None))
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

    def _translation(self, hypothesis: dict[str, Any], source: str | None) -> Translation:
        """With the `source`'s text, it is aligned to that."""
        vocabularies, ids = self.task.vocabularies, hypothesis["tokens"].tolist()
        if (text := hypothesis.get("text")) is None:
            text = vocabularies.target.text(ids)
        score, tree = float(hypothesis["score"]) / math.log(2), hypothesis.get("tree")
        result = Translation(text, score, tree, graph=hypothesis.get("graph"))
        if source is None:
            return result
        spellings = hypothesis.get("spellings") or vocabularies.target.show(ids)
        pairs = align_words(hypothesis["alignment"], vocabularies.source, source, spellings, text)
        return replace(result, alignment=pairs)

    def _nothing(self, problem: str | None, options: dict[str, Any]) -> Translation:
        tree = Tree() if self.task.makes_trees else None
        alignment = () if options.get("print_alignment") else None
        graph = Graph() if tree and self.task.is_headed else None
        return Translation("", -math.inf if problem else 0.0, tree, problem, alignment, graph)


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
