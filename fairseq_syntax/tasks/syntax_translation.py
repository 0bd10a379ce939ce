"""Translation with syntax. Stock models can use this task too."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import Dictionary, data_utils
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask
from torch import Tensor, nn

from fairseq_syntax.criterions import tree_cross_entropy
from fairseq_syntax.data.bert_cache import BertCache
from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.segmenter import SPACE
from fairseq_syntax.data.vocabularies import Vocabularies, load_dictionary
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.generation.generator import TreeSequenceGenerator
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.models.tree_model import TreeModel
from fairseq_syntax.models.vocabulary_check import check_fingerprints
from fairseq_syntax.modules.bert import Bert, find_bert
from fairseq_syntax.optim import GroupedAdam
from fairseq_syntax.syntax.text import check_unicode, too_long
from fairseq_syntax.tasks import overlong
from fairseq_syntax.tasks.config import SyntaxTranslationConfig
from fairseq_syntax.tasks.raw_input import EncodedSentences, RawInput
from fairseq_syntax.tasks.steering_flags import SteeringFlags
from fairseq_syntax.tasks.tree_output import TreeOutput
from fairseq_syntax.tasks.validation_bleu import score_batch

logger = logging.getLogger(__name__)

_BY_SENTENCE = ("tree_output", "templates", "prefixes", "translations")
_FOR_TREES = (*_BY_SENTENCE, "template", "distinct_sentences")


@register_task("syntax_translation", dataclass=SyntaxTranslationConfig)
class SyntaxTranslationTask(TranslationTask):
    """fairseq's translation task, with the layers that `fairseq-syntax preprocess` adds.

    fairseq builds the models before it loads data, so each split gets just the layers they read.
    """

    cfg: SyntaxTranslationConfig
    is_parsing = False

    def __init__(
        self, cfg: SyntaxTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary
    ) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.folders = [
            DataFolder(Path(path), cfg.source_lang, cfg.target_lang)
            for path in utils.split_paths(cfg.data)
        ]
        self.metadata = Metadata.load(self.folders[0].path)
        if self.is_parsing != bool(self.metadata and self.metadata.treebank):
            raise InputError(
                f"{cfg.data}: fairseq-syntax preprocess --treebank and "
                "--task constituency_parsing need each other"
            )
        self.vocabularies = Vocabularies.load(self.folders[0], self.metadata, src_dict, tgt_dict)
        # Taken now, since fairseq-generate adds words to the target dictionary.
        self._fingerprints = self.vocabularies.fingerprints(trees=True, graphs=True)
        self._tree_output = TreeOutput(Path(cfg.tree_output)) if cfg.tree_output else None
        self.makes_trees = self._from_checkpoint = self._computes_loss = False
        self._bert: Bert | None = None
        self._typed_ids = range(0)  # Of the lines that fairseq-interactive has just read.
        self.steering_flags = SteeringFlags.find(self.steer, cfg)

    @classmethod
    def setup_task(cls, cfg: SyntaxTranslationConfig, **kwargs: Any) -> "SyntaxTranslationTask":
        paths = [Path(path) for path in utils.split_paths(cfg.data)]
        for path in paths:
            if not any(path.glob("dict.*.txt")):
                raise InputError(f"{path} is not a data folder: it has no dictionaries")
        if metadata := Metadata.load(paths[0]):
            cfg.source_lang = cfg.source_lang or metadata.source_lang
            cfg.target_lang = cfg.target_lang or metadata.target_lang
        return super().setup_task(cfg, **kwargs)

    @classmethod
    def load_dictionary(cls, filename: str) -> Dictionary:
        return load_dictionary(Path(filename))

    def state_dict(self) -> dict[str, Any]:
        """Stock models have no check of their own, so the dictionaries' goes with the task."""
        return {"fingerprints": self.vocabularies.fingerprints()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        check_fingerprints(state_dict.get("fingerprints", {}), self._fingerprints)

    # Models and losses

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        self._from_checkpoint = from_checkpoint
        model = super().build_model(cfg, from_checkpoint)
        self.makes_trees |= isinstance(model, TreeModel)
        self._bert = find_bert(model) or self._bert
        return model

    @property
    def is_fresh_start(self) -> bool:
        """Whether the model being built will get no weights from a checkpoint."""
        if self._from_checkpoint:
            return False
        file = Path(self.cfg.restore_file)
        if str(file) == "checkpoint_last.pt":
            file = self.cfg.save_dir / file
        return not file.with_stem(file.stem + self.cfg.checkpoint_suffix).exists()

    def build_criterion(self, cfg: Any) -> nn.Module:
        name = tree_cross_entropy.NAME
        if self.makes_trees and cfg._name != name:
            raise InputError(f"a tree model needs --criterion {name}, not {cfg._name}")
        if not self.makes_trees and cfg._name == name:
            raise InputError(
                f"--criterion {name} needs a tree model; use label_smoothed_cross_entropy"
            )
        if self.cfg.bert_cache and not (self._bert and self._bert.frozen):
            raise InputError("--bert-cache needs a model with BERT, and --freeze-bert")
        self._refuse_files_by_sentence()
        if self.cfg.template:
            raise InputError("--template is for decoding, not for training")
        self._computes_loss = True
        return super().build_criterion(cfg)

    def optimizer_step(self, optimizer: Any, model: nn.Module, update_num: int) -> None:
        if update_num == 0 and self._bert and not self._bert.frozen:
            inner = getattr(optimizer, "wrapped_optimizer", optimizer)
            if not isinstance(getattr(inner, "fp32_optimizer", inner), GroupedAdam):
                logger.warning(
                    "BERT is trained at the full --lr, which can wreck it; "
                    "pass --optimizer grouped_adam or --freeze-bert"
                )
        super().optimizer_step(optimizer, model, update_num)

    # Preprocessed data

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        shards = self.folders if split == self.cfg.train_subset else self.folders[:1]
        folder = shards[(epoch - 1) % len(shards)]
        if metadata := Metadata.load(folder.path):
            for name, fingerprint in metadata.fingerprints.items():
                if self._fingerprints.get(name, fingerprint) != fingerprint:
                    raise InputError(
                        f"{folder.path} was not preprocessed with {self.folders[0].path / name}"
                    )
        try:
            super().load_dataset(split, epoch, combine, **kwargs)
        except FileNotFoundError:
            raise InputError(f"{folder.path} has no split named {split!r}") from None
        if self.steering_flags:
            self.steering_flags.check_size(len(self.datasets[split]), f"the split {split}")
        if not self.makes_trees and not self._bert:
            return
        self.datasets[split] = dataset = SyntaxDataset(self.datasets[split])
        # Decoding can do without trees.
        has_trees = Path(f"{folder.trees(split)}.idx").exists()
        if self.makes_trees and (has_trees or self._computes_loss):
            dataset.trees = dataset.load_layer(folder.trees, split)
        if self._bert:
            if self.cfg.truncate_source:
                raise InputError("--truncate-source would cut the parse; BERT reads long sources")
            pieces, words = (dataset.load_layer(x, split) for x in (folder.pieces, folder.graphs))
            dataset.add_graphs(
                pieces, words, pieces.sizes, self.vocabularies.require_graphs().bert.spec
            )

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """The cache is opened here: by now BERT has its final weights and its device."""
        if self.cfg.bert_cache and self._computes_loss and self._bert and not dataset.states:
            folder = Path(self.cfg.bert_cache)
            dataset.states = BertCache(folder, self._bert, dataset.pieces, dataset.bert)
        if not self._computes_loss and not kwargs.get("ignore_invalid_inputs"):
            dataset = overlong.OverlongAlone(dataset, self._typed_ids.start)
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
                f"{overlong.describe_excess(dataset, rejected[0], max_positions)}, "
                "or pass --skip-invalid-size-inputs-valid-test"
            )
        return indices

    # Raw text

    @cached_property
    def raw_input(self) -> RawInput:
        if not self.metadata:
            raise InputError(f"{self.folders[0].path} was not made by fairseq-syntax preprocess")
        saved = self.metadata.parser_settings(self.folders[0].path)
        choice = self.cfg.parser, self.cfg.parser_model
        return RawInput(self.vocabularies, self._bert is not None, saved, *choice, self.is_parsing)

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[Tensor], list[int]]:
        """Raw text is cut as the training data was. So is text that came cut into pieces."""
        self._refuse_files_by_sentence()
        self._typed_ids = range(self._typed_ids.stop, self._typed_ids.stop + len(lines))
        if not self.metadata:
            return super().get_interactive_tokens_and_lengths(lines, encode_fn)
        for index, line in zip(self._typed_ids, lines):
            try:
                check_unicode(line)
            except InputError as error:
                raise InputError.at("the input", index + 1, error) from None
        lines = [encode_fn(line.removeprefix("\ufeff")) for line in lines]
        lines = [
            data_utils.post_process(line, "sentencepiece" if line.startswith(SPACE) else None)
            for line in lines
        ]
        fits = [not too_long(line) for line in lines]
        tokens = self.raw_input.encode([line if ok else "" for line, ok in zip(lines, fits)])
        return tokens, [len(ids) if ok else overlong.ENDLESS for ids, ok in zip(tokens, fits)]

    def build_dataset_for_inference(
        self, src_tokens: Sequence[Tensor], src_lengths: Any, constraints: Tensor | None = None
    ) -> Any:
        pairs = super().build_dataset_for_inference(src_tokens, src_lengths, constraints)
        if not self._bert:
            return pairs
        if not isinstance(src_tokens, EncodedSentences):  # From fairseq's own hub interface.
            lines = [self.src_dict.string(ids, "sentencepiece") for ids in src_tokens]
            src_tokens = self.raw_input.encode(lines)
        pieces, words = ([*map(torch.tensor, layer)] for layer in zip(*src_tokens.graphs))
        sizes = np.array([len(ids) for ids in pieces])
        self._typed = SyntaxDataset(pairs)
        self._typed.add_graphs(pieces, words, sizes, self.vocabularies.require_graphs().bert.spec)
        return self._typed

    # Decoding

    def steer(self, kind: str, text: str) -> Steering:
        """What a `template`, a `prefix` or a whole `translation` fixes about an output."""
        if kind == "template":
            return Steering.from_template(text, self.vocabularies)
        return Steering.from_text(text, self.vocabularies, is_complete=kind == "translation")

    def build_generator(self, models: Sequence[Any], args: Any, **kwargs: Any) -> Any:
        for kinds in zip(*((isinstance(m, TreeModel), find_bert(m) is None) for m in models)):
            if len(set(kinds)) > 1:
                raise InputError("an ensemble cannot mix tree models, BERT models and stock models")
        if not isinstance(models[0], TreeModel):
            for flag in _FOR_TREES:
                if getattr(self.cfg, flag):
                    raise InputError(f"{flag_name(flag)} needs a tree model")
            return super().build_generator(models, args, **kwargs)
        options = SearchOptions.from_fairseq(
            args,
            tree_order=str(self.cfg.tree_order),
            leaf_reward=self.cfg.leaf_reward,
            max_tree_depth=self.cfg.max_tree_depth,
            max_target_positions=self.cfg.max_target_positions,
            distinct_sentences=self.cfg.distinct_sentences,
        )
        if options.prefix_size > 0 and any(d.dataset.tgt is None for d in self.datasets.values()):
            raise InputError("--prefix-size needs a split with references")
        if self.steering_flags and (options.prefix_size > 0 or options.score_reference):
            raise InputError("a steered output cannot also take --prefix-size or --score-reference")
        return TreeSequenceGenerator(models, self.vocabularies.require_trees(), options)

    def inference_step(
        self, generator: Any, models: Sequence[Any], sample: dict[str, Any], *args: Any, **kw: Any
    ) -> list[list[dict[str, Any]]]:
        if overlong.is_left_out(sample):
            results = [[overlong.empty_hypothesis(self.tgt_dict.eos())]]
        else:
            self._complete(sample)
            results = self._generate(generator, models, sample, *args, **kw)
        if self._tree_output:
            self._tree_output.write(zip(sample["id"].tolist(), (r[0]["tree"] for r in results)))
        return results

    def _complete(self, sample: dict[str, Any]) -> None:
        """Add the graph and the steering, where they are needed."""
        net_input = sample["net_input"]
        if self._bert and "graph" not in net_input:
            # fairseq-interactive keeps only the tokens of the batch that it has just collated.
            tokens, collated = net_input["src_tokens"], self._typed.latest_input
            assert torch.equal(tokens.cpu(), collated["src_tokens"])
            net_input["graph"] = utils.apply_to_sample(
                lambda tensor: tensor.to(tokens.device), collated["graph"]
            )
        if self.steering_flags:
            ids = sample["id"].tolist() if "id" in sample else range(len(net_input["src_tokens"]))
            sample["steering"] = self.steering_flags.select(ids)

    def _generate(self, *args: Any, **kwargs: Any) -> list[list[dict[str, Any]]]:
        return super().inference_step(*args, **kwargs)

    def _refuse_files_by_sentence(self) -> None:
        for flag in _BY_SENTENCE:
            if getattr(self.cfg, flag):
                raise InputError(f"{flag_name(flag)} works with fairseq-generate only")

    def _inference_with_bleu(self, generator: Any, sample: dict[str, Any], model: Any) -> Any:
        results = self.inference_step(generator, [model], sample)
        return score_batch(self, [best["tokens"] for best, *_ in results], sample["target"])
