"""Translates raw text or parses, given a task and its models."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain, islice
from typing import Any, cast, overload

import numpy as np
from fairseq import utils
from fairseq.data import FairseqDataset
from torch import Tensor, nn

from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.generation.options import TREE_FLAGS, SearchOptions
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.hub import paragraphs
from fairseq_syntax.hub.alignment import align_words
from fairseq_syntax.hub.translation import Translation as Translation
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.text import compose, too_long, too_many_bytes, too_many_words
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import SyntaxTask
from fairseq_syntax.tasks.checks import require_trees

logger = logging.getLogger(__name__)

MAX_TOKENS = 20_000

_BATCH_TOKENS = 4_000

Source = str | Graph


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
    def translate(self, sentences: Sequence[Source], **options: Any) -> list[Translation]: ...

    def translate(
        self, sentences: Source | Sequence[Source], **options: Any
    ) -> Translation | list[Translation]:
        """The best translation of each sentence, in order. An empty one stays empty.

        A sentence that is too long is refused if it comes alone. In a list, it gets an empty
        translation and a warning.

        Args:
            sentences: raw text, which is parsed if the model needs it, or ready parses.
            options: fairseq's generation flags, such as `beam=5` or `max_len_b=50`. A tree model
                also takes ours, such as `leaf_reward=1`, and one of `template`, `prefix` and
                `translation`, as one text for all the sentences or a list with one for each.
                `print_alignment=True` gives word alignments. `split_sentences=True` translates
                each sentence of a paragraph by itself, and joins the results.
        """
        bests = [best for best, *_ in self._lists(sentences, 0, options)]
        return bests[0] if isinstance(sentences, Source) else bests

    def nbest(
        self, sentences: Source | Sequence[Source], n: int, **options: Any
    ) -> list[Translation] | list[list[Translation]]:
        """As `translate`, but up to `n` different translations of each sentence, best first."""
        lists = self._lists(sentences, n, options)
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
        results = [[self._nothing(problem, options)] for problem in problems]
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
        if n > 1 or any(given.leaves or given.is_complete for given in steering):
            raise InputError("--split-sentences takes no --nbest, prefixes or given translations")
        if self.task.is_parsing or not all(isinstance(line, str) for line in lines):
            raise InputError("--split-sentences is for translating raw text")
        language, texts = self.task.cfg.source_lang, cast(Sequence[str], lines)
        split = [[x] if too_many_bytes(x) else paragraphs.split(x, language) for x in texts]
        repeated = [given for given, sentences in zip(steering, split) for _ in sentences]
        found = (best for best, *_ in self.search([*chain(*split)], repeated, 0, **options))
        return [[paragraphs.join(x, s, [*islice(found, len(s))])] for x, s in zip(texts, split)]

    def _lists(
        self, sentences: Source | Sequence[Source], n: int, options: dict[str, Any]
    ) -> list[list[Translation]]:
        listed = [sentences] if isinstance(sentences, Source) else sentences
        lists = self.search(listed, self._steering(len(listed), options), n, **options)
        if listed is not sentences and (problem := lists[0][0].problem):
            raise InputError(problem)
        return _warn_of_problems(lists)

    def _steering(self, count: int, options: dict[str, Any]) -> list[Steering]:
        """Take the steering out of `options`, and check all of it."""
        given = {kind: options.pop(kind, None) for kind in ("template", "prefix", "translation")}
        kinds = [kind for kind, texts in given.items() if texts is not None]
        if not kinds:
            return []
        if len(kinds) > 1:
            raise InputError(f"{kinds[0]} and {kinds[1]} exclude each other")
        kind, texts, steering = kinds[0], given[kinds[0]], []
        require_trees(self.task.needs, kind, f"a {kind}")
        if not isinstance(texts, str) and len(texts) != count:
            raise InputError(f"{kind} has {len(texts)} items for {count} sentences")
        for index, text in enumerate([texts] if isinstance(texts, str) else texts):
            try:
                steering.append(self.task.steer(kind, text or ""))
            except InputError as error:
                place = kind if isinstance(texts, str) else f"{kind}[{index}]"
                raise InputError(f"{place}, {error}") from None
        return steering * count if isinstance(texts, str) else steering

    def _decode(
        self,
        tokens: Sequence[Tensor],
        lines: Sequence[str],
        steering: Sequence[Steering],
        n: int,
        options: dict[str, Any],
    ) -> list[list[Translation]]:
        task, models = self.task, list(self.models)
        generator = task.build_generator(models, self._options(options, n))
        if not tokens:
            return []
        dataset = task.build_dataset_for_inference(tokens, [len(ids) for ids in tokens])
        order, limit, results = dataset.ordered_indices(), self._max_tokens(), {}
        sizes = dataset.num_tokens_vec(order)
        for index, size in zip(order[sizes > limit], sizes[sizes > limit]):
            problem = f"the sentence has {size:,} tokens; the limit is {limit:,}"
            results[index] = [self._nothing(problem, options)]
        for sample in self.batches(dataset, order[sizes <= limit]):
            indices = sample["id"].tolist()
            if steering:
                sample["steering"] = [steering[index] for index in indices]
            for index, found in zip(indices, task.inference_step(generator, models, sample)):
                by_text: dict[str, Translation] = {}
                aligned = lines[index] if options.get("print_alignment") else None
                warning = task.length_warning(len(tokens[index]))
                for result in (self._translation(h, aligned) for h in (found if n else found[:1])):
                    by_text.setdefault(result.text, replace(result, warning=warning))
                results[index] = [*by_text.values()][: n or 1]
        return [results[index] for index in range(len(tokens))]

    def _options(self, given: dict[str, Any], n: int) -> SearchOptions:
        """A list of `n` needs a beam that holds as many different sentences."""
        for name in given:
            if name == "nbest" or name not in (flag.name for flag in fields(SearchOptions)):
                raise InputError(f"translate has no option {name!r}")
            if name in TREE_FLAGS:
                require_trees(self.task.needs, name, flag_name(name))
        if given.get("print_alignment"):
            given = given | {"print_alignment": "hard"}
        if n:
            beam = max(n, self.task.search_options(given).beam)
            given = given | {"beam": beam, "nbest": beam, "distinct_sentences": True}
        return self.task.search_options(given)

    def _max_tokens(self) -> int:
        """Learned positions end where their table does."""
        tables = (getattr(model.encoder, "embed_positions", None) for model in self.models)
        ends = (
            cast(int, table.max_positions) for table in tables if isinstance(table, nn.Embedding)
        )
        return min([MAX_TOKENS, *ends])

    def batches(self, dataset: FairseqDataset, indices: np.ndarray) -> Iterator[dict[str, Any]]:
        """These sentences of a dataset for inference, on the models' device."""
        budget = int(dataset.num_tokens_vec(indices).max(initial=_BATCH_TOKENS))
        device = next(self.parameters()).device
        for batch in dataset.batch_by_size(indices, max_tokens=budget):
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
