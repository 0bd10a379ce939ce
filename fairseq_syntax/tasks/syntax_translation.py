"""Translation with syntax. Stock models can use this task too."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from fairseq.sequence_generator import SequenceGenerator, SequenceGeneratorWithAlignment
from fairseq.tasks import register_task
from torch import nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.results import NOT_FOUND, Hypothesis
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.syntax.template import TOP_LEVELS, without_words
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import Sample
from fairseq_syntax.tasks.checks import require_trees
from fairseq_syntax.tasks.config import SyntaxTranslationConfig
from fairseq_syntax.tasks.decoding.example_parser import ExampleParser
from fairseq_syntax.tasks.decoding.interactive import InteractiveTask
from fairseq_syntax.tasks.decoding.steering_flags import SteeringFlags


@register_task("syntax_translation", dataclass=SyntaxTranslationConfig)
class SyntaxTranslationTask(InteractiveTask):
    """The output is free, unless the user steers it."""

    name = "syntax_translation"
    is_parsing = False

    @cached_property
    def steering_flags(self) -> SteeringFlags | None:
        """They are read once the models are there, since --like may need them."""
        return SteeringFlags.find(self.steer, self.cfg)

    @cached_property
    def example_parser(self) -> ExampleParser:
        return ExampleParser(self)

    def load_dataset(self, split: str, *args: Any, **kwargs: Any) -> None:
        super().load_dataset(split, *args, **kwargs)
        if self.steering_flags:
            self.steering_flags.check_size(len(self.datasets[split]), f"the split {split}")

    def steer(self, kind: str, text: str | Tree, depth: int | None = None) -> Steering:
        if isinstance(text, Tree) or kind == "template":
            return Steering.from_template(text, self.vocabularies, depth)
        if kind == "like":
            require_trees(self.needs, kind, "it")
            shape = without_words(self.example_parser(text).nodes)
            return Steering.from_template(shape, self.vocabularies, depth or TOP_LEVELS)
        return Steering.from_text(text, self.vocabularies, is_complete=kind == "translation")

    def build_generator(self, models: Sequence[nn.Module], args: Any, **kwargs: Any) -> Any:
        generator = super().build_generator(models, args, **kwargs)
        follows = getattr(args, "prefix_size", 0) > 0
        is_bare = any(pairs.tgt is None for _, pairs in self._splits.values())
        if follows and is_bare:
            raise InputError("--prefix-size needs a split with references")
        if self.steering_flags and (follows or getattr(args, "score_reference", False)):
            raise InputError("a steered output cannot also take --prefix-size or --score-reference")
        stock = getattr(generator, "stock", generator)
        if isinstance(stock, SequenceGenerator):
            stock.search.stop_on_max_len = True  # Or an impossible request fails an assertion.
        if isinstance(stock, SequenceGeneratorWithAlignment):
            stock._prepare_batch_for_alignment = partial(_with_full_beams, stock)
        return generator

    def generate(
        self, generator: Any, models: Sequence[nn.Module], sample: Sample, *args: Any, **kw: Any
    ) -> list[list[Hypothesis]]:
        if self.steering_flags:
            sample["steering"] = self.steering_flags.select(sample["id"].tolist())
        return super().generate(generator, models, sample, *args, **kw)


def _with_full_beams(stock: Any, sample: Sample, lists: list[list[Hypothesis]]) -> Any:
    """fairseq aligns a whole beam for each sentence, though fewer may have met its terms."""
    if not all(lists):
        raise InputError(NOT_FOUND)
    for found in lists:
        found += found[-1:] * (stock.beam_size - len(found))
    return type(stock)._prepare_batch_for_alignment(stock, sample, lists)
