"""Translates raw text or parses, given a task and its models."""

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

from fairseq import utils
from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree

_BATCH_TOKENS = 4_000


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
    def translate(self, sentences: str | Graph, **options: Any) -> Translation: ...

    @overload
    def translate(self, sentences: Sequence[str | Graph], **options: Any) -> list[Translation]: ...

    def translate(
        self, sentences: str | Graph | Sequence[str | Graph], **options: Any
    ) -> Translation | list[Translation]:
        """The best translation of each sentence, in order. An empty one stays empty.

        Args:
            sentences: raw text, which is parsed if the model needs it, or ready parses.
            options: fairseq's generation flags, such as `beam=5` or `max_len_b=50`.
        """
        if isinstance(sentences, str | Graph):
            return self.translate([sentences], **options)[0]
        texts = [s if isinstance(s, str) else s.text for s in sentences]
        places = [place for place, text in enumerate(texts) if text.strip()]
        results = [Translation("", 0.0, Tree() if self.task.makes_trees else None)] * len(texts)
        tokens = self.task.raw_input.encode([sentences[place] for place in places])
        for place, result in zip(places, self.translate_encoded(tokens, **options)):
            results[place] = result
        return results

    def translate_encoded(self, tokens: Sequence[Tensor], **options: Any) -> list[Translation]:
        """`translate`, for sentences as `task.raw_input.encode` gives them."""
        if unknown := sorted(options.keys() - (vars(GenerationConfig()).keys() - {"nbest"})):
            raise InputError(f"translate has no option {unknown[0]!r}")
        task, models = self.task, list(self.models)
        generator = task.build_generator(models, Namespace(**options))
        if not tokens:
            return []
        dataset = task.build_dataset_for_inference(tokens, [len(ids) for ids in tokens])
        indices = dataset.ordered_indices()
        budget = max(_BATCH_TOKENS, int(dataset.num_tokens_vec(indices).max()))
        device = next(self.parameters()).device
        results = {}
        for batch in dataset.batch_by_size(indices, max_tokens=budget):
            sample = dataset.collater([dataset[index] for index in batch])
            sample = utils.apply_to_sample(lambda tensor: tensor.to(device), sample)
            found = task.inference_step(generator, models, sample)
            for index, (best, *_) in zip(sample["id"].tolist(), found):
                text = task.target_dictionary.string(best["tokens"].cpu(), "sentencepiece")
                score = float(best["score"]) / math.log(2)
                results[index] = Translation(text, score, best.get("tree"))
        return [results[index] for index in range(len(tokens))]
