"""What translation and parsing share: a task that loads data, trains and, in this file, decodes."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.data import FairseqDataset
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import NEEDS_TERMS, TREE_FLAGS, SearchOptions, check_flags
from fairseq_syntax.generation.results import NOT_FOUND, Hypothesis, empty_hypothesis
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.models.syntax_model import SyntaxModel
from fairseq_syntax.parsers.settings import choose_parser
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.checks import check_decoding
from fairseq_syntax.tasks.decoding import status
from fairseq_syntax.tasks.decoding.overlong import OverlongAlone, describe_excess
from fairseq_syntax.tasks.decoding.raw_input import EncodedSentences, RawInput
from fairseq_syntax.tasks.decoding.tree_output import TreeOutput
from fairseq_syntax.tasks.training import TrainingTask
from fairseq_syntax.tasks.validation_bleu import score_batch

logger = logging.getLogger(__name__)

Sample = dict[str, Any]


class SyntaxTask(TrainingTask, ABC):
    """Every sentence gets a hypothesis. One that is not as asked has a `problem` or a `warning`."""

    @classmethod
    def add_args(cls, parser: Any) -> None:
        super().add_args(parser)
        status.watch_command()

    @cached_property
    def raw_input(self) -> RawInput:
        folder, cfg = self.folders[0], self.cfg
        if not self.metadata:
            raise InputError(f"{folder.path} was not made by fairseq-syntax preprocess")
        saved = self.metadata.parser_settings(folder.path)
        settings = choose_parser(saved, cfg.parser, cfg.parser_model, folder.source)
        return RawInput(self.vocabularies, self.models, settings, self.is_parsing)

    @cached_property
    def _tree_output(self) -> TreeOutput:
        return TreeOutput(Path(self.cfg.tree_output or ""))

    def length_warning(self, tokens: int) -> str | None:
        """What to say of a source of this length. A parser loses no words."""
        return None if self.is_parsing else self.profile.warning(tokens)

    def build_dataset_for_inference(
        self, src_tokens: Sequence[Tensor], src_lengths: Any, constraints: Tensor | None = None
    ) -> FairseqDataset:
        pairs = super().build_dataset_for_inference(src_tokens, src_lengths, constraints)
        if Needs.SOURCE_WORDPIECES not in self.needs:
            return pairs
        if not isinstance(src_tokens, EncodedSentences):  # From fairseq's own hub interface.
            lines = [self.vocabularies.source.text(ids.tolist()) for ids in src_tokens]
            src_tokens = self.raw_input.encode(lines)
        dataset, stored = SyntaxDataset(pairs), src_tokens.datasets()
        for annotation, language in self.vocabularies.annotations(self.needs):
            if language == self.cfg.source_lang:
                dataset.add(annotation, True, stored)
        return dataset

    def get_batch_iterator(self, dataset: FairseqDataset, *args: Any, **kwargs: Any) -> Any:
        if not (self.has_loss(dataset) or kwargs.get("ignore_invalid_inputs")):
            dataset = OverlongAlone(dataset)
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def filter_indices_by_size(
        self,
        indices: np.ndarray,
        dataset: Any,
        max_positions: Any = None,
        ignore_invalid_inputs: bool = False,
    ) -> np.ndarray:
        if ignore_invalid_inputs:
            return super().filter_indices_by_size(indices, dataset, max_positions, True)
        indices, rejected = dataset.filter_indices_by_size(indices, max_positions)
        if len(rejected):
            raise InputError(
                f"validation sentence {rejected[0]}, counted from 0, is too long: "
                f"{describe_excess(dataset, rejected[0], max_positions)}, "
                "or pass --skip-invalid-size-inputs-valid-test"
            )
        return indices

    @abstractmethod
    def steer(self, kind: str, text: str | Tree, depth: int | None = None) -> Steering:
        """What a `template`, a sentence to be `like`, a `prefix` or a whole `translation` fixes.

        The first two are cut below `depth`.
        """

    def search_options(self, args: Any) -> SearchOptions:
        own = {name: getattr(self.cfg, name) for name in (*TREE_FLAGS, "max_target_positions")}
        return SearchOptions.from_fairseq(args, **own)

    def build_generator(self, models: Sequence[nn.Module], args: Any, **kwargs: Any) -> Any:
        check_decoding(self.cfg, models)
        check_flags(args)
        check_flags(self.cfg)
        build_stock = partial(super().build_generator, models, args, **kwargs)
        ours = next((model for model in models if isinstance(model, SyntaxModel)), None)
        return ours.build_generator(models, self, args, build_stock) if ours else build_stock()

    def inference_step(
        self, generator: Any, models: Sequence[nn.Module], sample: Sample, *args: Any, **kw: Any
    ) -> list[list[Hypothesis]]:
        search = getattr(getattr(generator, "stock", generator), "search", None)
        if getattr(search, "supports_constraints", False) and kw.get("constraints") is None:
            raise InputError(NEEDS_TERMS)
        if problem := sample.get("problem"):
            results = [[empty_hypothesis(self.tgt_dict.eos()) | {"problem": problem}]]
        else:
            results = self.generate(generator, models, sample, *args, **kw)
        if self.is_headed:
            for place, found in enumerate(results):
                for hypothesis in (h for h in found if "tree" in h):
                    hypothesis["graph"] = self.graph_of(hypothesis, sample, place)
        if problem or self.cfg.decoding_with:
            self._report(sample, results)
        if self.cfg.tree_output:
            size = len(self.datasets.get(self.cfg.gen_subset, ()))
            self._tree_output.write(dict(zip(sample["id"].tolist(), (r[0] for r in results))), size)
        return results

    def _report(self, sample: Sample, results: list[list[Hypothesis]]) -> None:
        """fairseq's commands know nothing of the marks, so they are logged here."""
        ids, lengths = sample["id"].tolist(), sample["net_input"]["src_lengths"].tolist()
        for index, length, (best, *_) in zip(ids, lengths, results):
            if why := best.get("problem", best.get("warning")):
                status.fail(f"sentence {index}, counted from 0: {why}")
            elif warning := self.length_warning(length):
                # A test set has a few long sentences, but such a typed line may be a paragraph.
                say = logger.warning if self.datasets else status.fail
                say(f"sentence {index}, counted from 0: {warning}")

    def generate(self, *args: Any, **kwargs: Any) -> list[list[Hypothesis]]:
        """`inference_step`, for a whole batch that is within the limits."""
        nothing = partial(empty_hypothesis, self.tgt_dict.eos())
        results = super().inference_step(*args, **kwargs)
        return [found or [nothing() | {"problem": NOT_FOUND}] for found in results]

    def graph_of(self, hypothesis: Hypothesis, sample: Sample, place: int) -> Graph:
        """The dependencies of a headed tree, which was found for this place of the batch."""
        if (text := hypothesis.get("text")) is None:
            text = self.vocabularies.target.text(hypothesis["tokens"].tolist())
        return to_graph(hypothesis["tree"], text)

    def _inference_with_bleu(self, generator: Any, sample: Sample, model: nn.Module) -> Any:
        results = self.generate(generator, [model], sample)
        return score_batch(self, [best["tokens"] for best, *_ in results], sample["target"])
