"""Translates raw text or parses, given a task and its models."""

import math
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

from fairseq import utils
from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree

_BATCH_TOKENS = 4_000

Source = str | Graph


@dataclass(frozen=True)
class Translation:
    """`score` is the one that fairseq-generate prints: a log-probability per token, in base 2."""

    text: str
    score: float
    tree: Tree | None = None


class Translator(nn.Module):
    """One model or an ensemble, from text to text. Move it as any module: `.cuda()`, `.half()`."""

    def __init__(self, task: Any, models: Sequence[nn.Module]) -> None:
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

        Args:
            sentences: raw text, which is parsed if the model needs it, or ready parses.
            options: fairseq's generation flags, such as `beam=5` or `max_len_b=50`. A tree model
                also takes one of `template`, `prefix` and `translation`, as one text for all the
                sentences or a list with one for each.
        """
        if isinstance(sentences, Source):
            return self.translate([sentences], **options)[0]
        steering = self._steering(len(sentences), options)
        return [best for best, *_ in self.search(sentences, steering, **options)]

    def nbest(
        self, sentences: Source | Sequence[Source], n: int, **options: Any
    ) -> list[Translation] | list[list[Translation]]:
        """As `translate`, but up to `n` different translations of each sentence, best first."""
        listed = [sentences] if isinstance(sentences, Source) else sentences
        lists = self.search(listed, self._steering(len(listed), options), n, **options)
        return lists if listed is sentences else lists[0]

    def parse(self, sentences: str | Sequence[str], **options: Any) -> Any:
        """A parser's Tree for a sentence, or for each of a list. Words lie between spaces."""
        if not self.task.is_parsing:
            raise InputError("this model translates; parse needs --task constituency_parsing")
        if isinstance(sentences, str):
            return self.translate(sentences, **options).tree
        return [result.tree for result in self.translate(sentences, **options)]

    def search(
        self, sentences: Sequence[Source], steering: Sequence[Any], n: int = 0, **options: Any
    ) -> list[list[Translation]]:
        """Each sentence's best translation, or its `n` best different ones.

        Args:
            steering: what `task.steer` made for each sentence, or empty.
        """
        texts = [s if isinstance(s, str) else s.text for s in sentences]
        places = [place for place, text in enumerate(texts) if text.strip()]
        results = [[Translation("", 0.0, Tree() if self.task.makes_trees else None)] for _ in texts]
        tokens = self.task.raw_input.encode([sentences[place] for place in places])
        steering = steering and [steering[place] for place in places]
        for place, found in zip(places, self._decode(tokens, steering, n, options)):
            results[place] = found
        return results

    def translate_encoded(self, tokens: Sequence[Tensor], **options: Any) -> list[Translation]:
        """`translate`, for sentences as `task.raw_input.encode` gives them."""
        return [best for best, *_ in self._decode(tokens, (), 0, options)]

    def _steering(self, count: int, options: dict[str, Any]) -> list[Any]:
        """Take the steering out of `options`, and check all of it."""
        given = {kind: options.pop(kind, None) for kind in ("template", "prefix", "translation")}
        kinds = [kind for kind, texts in given.items() if texts is not None]
        if not kinds:
            return []
        if len(kinds) > 1:
            raise InputError(f"{kinds[0]} and {kinds[1]} exclude each other")
        kind, texts, steering = kinds[0], given[kinds[0]], []
        if not self.task.makes_trees:
            raise InputError(f"a {kind} needs a tree model")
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
        self, tokens: Sequence[Tensor], steering: Sequence[Any], n: int, options: dict[str, Any]
    ) -> list[list[Translation]]:
        if unknown := sorted(options.keys() - (vars(GenerationConfig()).keys() - {"nbest"})):
            raise InputError(f"translate has no option {unknown[0]!r}")
        task, models = self.task, list(self.models)
        if n:
            options = options | {"beam": max(n, options.get("beam", GenerationConfig().beam))}
            options |= {"distinct_sentences": True} if task.makes_trees else {}
        generator = task.build_generator(models, Namespace(**options))
        results = {}
        for sample in self._batches(tokens):
            indices = sample["id"].tolist()
            if steering:
                sample["steering"] = [steering[index] for index in indices]
            for index, found in zip(indices, task.inference_step(generator, models, sample)):
                by_text: dict[str, Translation] = {}
                for result in map(self._translation, found if n else found[:1]):
                    by_text.setdefault(result.text, result)
                results[index] = [*by_text.values()][: n or 1]
        return [results[index] for index in range(len(tokens))]

    def _batches(self, tokens: Sequence[Tensor]) -> Iterator[dict[str, Any]]:
        if not tokens:
            return
        dataset = self.task.build_dataset_for_inference(tokens, [len(ids) for ids in tokens])
        indices = dataset.ordered_indices()
        budget = max(_BATCH_TOKENS, int(dataset.num_tokens_vec(indices).max()))
        device = next(self.parameters()).device
        for batch in dataset.batch_by_size(indices, max_tokens=budget):
            sample = dataset.collater([dataset[index] for index in batch])
            yield utils.apply_to_sample(lambda tensor: tensor.to(device), sample)

    def _translation(self, hypothesis: dict[str, Any]) -> Translation:
        if (text := hypothesis.get("text")) is None:
            text = self.task.target_dictionary.string(hypothesis["tokens"].cpu(), "sentencepiece")
        return Translation(text, float(hypothesis["score"]) / math.log(2), hypothesis.get("tree"))
