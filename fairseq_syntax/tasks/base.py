"""What translation and parsing share: a data folder, and models that say what they need of it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fairseq import utils
from fairseq.data import Dictionary, FairseqDataset, LanguagePairDataset
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks.translation import TranslationTask
from omegaconf import DictConfig
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.integrity import check_sentence_ends
from fairseq_syntax.data.profile import TrainingProfile, measure_clitics, measure_length
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import NEEDS_TERMS, TREE_FLAGS, SearchOptions, check_flags
from fairseq_syntax.generation.results import Hypothesis, empty_hypothesis
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.models.syntax_model import SyntaxModel
from fairseq_syntax.models.vocabulary_check import check_fingerprints
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_graph
from fairseq_syntax.tasks import checks
from fairseq_syntax.tasks.caches import open_cache
from fairseq_syntax.tasks.config import SyntaxTranslationConfig
from fairseq_syntax.tasks.decoding import overlong
from fairseq_syntax.tasks.decoding.interactive import Interactive, PrintsTree, reading_raw_terms
from fairseq_syntax.tasks.decoding.raw_input import EncodedSentences, RawInput
from fairseq_syntax.tasks.decoding.tree_output import TreeOutput
from fairseq_syntax.tasks.validation_bleu import score_batch
from fairseq_syntax.training.autocast import in_bfloat16
from fairseq_syntax.training.optim import spare_bert

logger = logging.getLogger(__name__)

Sample = dict[str, Any]

# fairseq tells the task whether a model is for a checkpoint, but does not tell the model.
_from_checkpoint = ContextVar("from_checkpoint", default=False)


class SyntaxTask(TranslationTask, ABC):
    """fairseq's translation task, with the annotations that `fairseq-syntax preprocess` adds.

    Each split has the annotations that the task's `models` need, whichever of them came first.
    """

    cfg: SyntaxTranslationConfig
    name: str
    is_parsing: bool

    def __init__(
        self, cfg: SyntaxTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary
    ) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.folders = [
            DataFolder(Path(path), cfg.source_lang, cfg.target_lang)
            for path in utils.split_paths(cfg.data)
        ]
        self.metadata = Metadata.load(self.folders[0].path)
        self.is_headed = bool(self.metadata and self.metadata.headed)
        checks.check_task(self.name, cfg, self.metadata)
        self.vocabularies = Vocabularies.load(self.folders[0], self.metadata, src_dict, tgt_dict)
        # Taken now, since fairseq-generate adds words to the target dictionary.
        self._fingerprints = self.vocabularies.fingerprints(trees=True, graphs=True)
        self._tree_output = TreeOutput(Path(cfg.tree_output)) if cfg.tree_output else None
        self._interactive = Interactive()
        self._splits: dict[str, tuple[DataFolder, LanguagePairDataset]] = {}
        self.models = nn.ModuleList()
        self.profile = TrainingProfile()
        saved = self.metadata.parser_settings(self.folders[0].path) if self.metadata else None
        choice = saved, cfg.parser, cfg.parser_model
        self._raw_input = RawInput(self.vocabularies, self.models, *choice, self.is_parsing)

    @classmethod
    def setup_task(cls, cfg: SyntaxTranslationConfig, **kwargs: Any) -> "SyntaxTask":
        paths = [Path(path) for path in utils.split_paths(cfg.data)]
        for path in paths:
            if not any(path.glob("dict.*.txt")):
                raise InputError(f"{path} is not a data folder: it has no dictionaries")
        if metadata := Metadata.load(paths[0]):
            cfg.source_lang = cfg.source_lang or metadata.source_lang
            cfg.target_lang = cfg.target_lang or metadata.target_lang
            if metadata.is_cut_by_us and isinstance(cfg, DictConfig):
                _join_pieces(cfg._get_root())
        return super().setup_task(cfg, **kwargs)

    @classmethod
    def load_dictionary(cls, filename: str) -> Dictionary:
        return load_dictionary(Path(filename))

    def state_dict(self) -> dict[str, Any]:
        """Stock models have no check of their own, so the dictionaries' goes with the task."""
        return {"fingerprints": self.vocabularies.fingerprints(), **vars(self.profile)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        check_fingerprints(state_dict.get("fingerprints", {}), self._fingerprints)
        length = state_dict.get("length") or measure_length(self.folders[0], "train")
        self.profile = TrainingProfile(length, state_dict.get("clitics"))

    def length_warning(self, tokens: int) -> str | None:
        """What to say of a source of this length. A parser loses no words."""
        return None if self.is_parsing else self.profile.warning(tokens)

    # Models and losses

    @property
    def needs(self) -> Needs:
        return Needs.of(self.models)

    @property
    def makes_trees(self) -> bool:
        return bool(self.needs & Needs.TARGET_TREES)

    @property
    def is_fresh_start(self) -> bool:
        """Whether the model being built will get no weights from a checkpoint."""
        return not (_from_checkpoint.get() or self.restored_checkpoint)

    @property
    def restored_checkpoint(self) -> Path | None:
        """The one that training is about to load into the model being built."""
        if _from_checkpoint.get():
            return None
        cfg, file = self.cfg, Path(self.cfg.restore_file)
        if str(file) == "checkpoint_last.pt":
            file = cfg.save_dir / file
        files = (
            file.with_stem(file.stem + cfg.checkpoint_suffix),
            cfg.continue_once,
            cfg.finetune_from_model,
        )
        return next((Path(file) for file in files if file and Path(file).exists()), None)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        kind = ARCH_MODEL_REGISTRY.get(getattr(cfg, "_name", None), object)
        if issubclass(kind, SyntaxModel) and not from_checkpoint:
            kind.complete_flags(cfg, self)
        token = _from_checkpoint.set(from_checkpoint)
        try:
            model = super().build_model(cfg, from_checkpoint)
        finally:
            _from_checkpoint.reset(token)
        self.models.append(model)
        self.datasets |= {split: self.annotate(split, *x) for split, x in self._splits.items()}
        return model

    def build_criterion(self, cfg: Any) -> nn.Module:
        checks.check_training(self.cfg, self.models, cfg._name)
        place, trees = (self.folders[0], self.cfg.train_subset), self.vocabularies.trees
        makes_words = Needs.TARGET_CONSTITUENTS in self.needs and not self.is_parsing
        clitics = measure_clitics(*place, trees) if trees and makes_words else None
        self.profile = TrainingProfile(measure_length(*place), clitics)
        return super().build_criterion(cfg)

    def begin_training(self, run: DictConfig) -> None:
        """`run` has all the command's flags. See compat/commands.py."""
        restored, saving = self.restored_checkpoint, run.checkpoint
        checks.check_save_dir(run, restored)
        for folder in self.folders:
            self._check_shard(folder)
        is_new = saving.reset_optimizer or restored == Path(saving.finetune_from_model or "")
        spare_bert(run, self.models, None if is_new else restored)

    def train_step(
        self, sample: Sample, model: nn.Module, criterion: nn.Module, *args: Any, **kwargs: Any
    ) -> Any:
        if not self.cfg.cpu_bf16:
            return super().train_step(sample, model, criterion, *args, **kwargs)
        with in_bfloat16(model, criterion) as compute_loss:
            return super().train_step(sample, model, compute_loss, *args, **kwargs)

    # Preprocessed data

    def is_for_loss(self, split: str) -> bool:
        """Whether the split is trained or validated on. Any other is decoded."""
        cfg = self.cfg
        is_decoded = cfg.decoding_with and split == cfg.gen_subset
        return split in (cfg.train_subset, *cfg.valid_subset.split(",")) and not is_decoded

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        if self.cfg.print_trees:
            raise InputError("--print-trees is for fairseq-interactive; see --tree-output")
        shards = self.folders if split == self.cfg.train_subset else self.folders[:1]
        folder = shards[(epoch - 1) % len(shards)]
        metadata = self._check_shard(folder)
        try:
            super().load_dataset(split, epoch, combine, **kwargs)
        except FileNotFoundError:
            raise InputError(f"{folder.path} has no split named {split!r}") from None
        for language in (
            (folder.source, folder.target) if metadata and not metadata.pipeline else ()
        ):
            check_sentence_ends(folder.text(split, language), self.src_dict.eos())
        self._splits[split] = folder, self.datasets[split]
        self.datasets[split] = self.annotate(split, *self._splits[split])

    def _check_shard(self, folder: DataFolder) -> Metadata | None:
        """Its metadata, if it was made with the first folder's vocabularies."""
        metadata = Metadata.load(folder.path)
        for name, fingerprint in (metadata.fingerprints if metadata else {}).items():
            if self._fingerprints.get(name, fingerprint) != fingerprint:
                raise InputError(
                    f"{folder.path} was not preprocessed with {self.folders[0].path / name}"
                )
        return metadata

    def annotate(
        self, split: str, folder: DataFolder, pairs: LanguagePairDataset
    ) -> FairseqDataset:
        """The pairs with what the models need. Decoding can do without the target's annotations."""
        if not (needs := self.needs):
            return pairs
        if Needs.SOURCE_WORDPIECES in needs and self.cfg.truncate_source:
            raise InputError("--truncate-source would cut the parse; BERT reads long sources")
        dataset, is_for_loss = SyntaxDataset(pairs), self.is_for_loss(split)
        needs = needs if is_for_loss else needs & ~Needs.FOR_LOSS
        for annotation, language in self.vocabularies.annotations(needs):
            is_there = Path(f"{annotation.layers(folder, split, language)[0]}.idx").exists()
            if is_there or language == folder.source or is_for_loss:
                dataset.load(annotation, folder, split, language)
        if is_for_loss and split == self.cfg.train_subset and not dataset.has_tree.all():
            logger.info(
                "%s has trees for %d of %d pairs", split, dataset.has_tree.sum(), len(pairs)
            )
            dataset.skips_treeless = any(getattr(m, "needs_every_tree", False) for m in self.models)
        return dataset

    def get_batch_iterator(self, dataset: FairseqDataset, *args: Any, **kwargs: Any) -> Any:
        """A cache is opened here: by now the model has its final weights and its device."""
        split = next((name for name, loaded in self.datasets.items() if loaded is dataset), None)
        if split and self.is_for_loss(split):
            if isinstance(dataset, SyntaxDataset) and not dataset.states:
                dataset.states = open_cache(self.cfg, self.models, dataset)
        else:
            overlong.warn_of_unusual(dataset, self._interactive.ids.start, self.length_warning)
            if not kwargs.get("ignore_invalid_inputs"):
                dataset = overlong.OverlongAlone(dataset, self._interactive.ids.start)
        batches = super().get_batch_iterator(dataset, *args, **kwargs)
        return batches if split else self._interactive.watch(batches)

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

    @property
    def raw_input(self) -> RawInput:
        if not self.metadata:
            raise InputError(f"{self.folders[0].path} was not made by fairseq-syntax preprocess")
        return self._raw_input

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[Tensor], list[int]]:
        checks.refuse_files_by_sentence(self.cfg)
        self._interactive.count(lines)
        if not self.metadata:
            return super().get_interactive_tokens_and_lengths(lines, encode_fn)
        return self._interactive.encode(lines, encode_fn, self.raw_input)

    def build_dataset_for_inference(
        self, src_tokens: Sequence[Tensor], src_lengths: Any, constraints: Tensor | None = None
    ) -> FairseqDataset:
        pairs = super().build_dataset_for_inference(src_tokens, src_lengths, constraints)
        if Needs.SOURCE_WORDPIECES not in self.needs:
            return pairs
        if not isinstance(src_tokens, EncodedSentences):  # From fairseq's own hub interface.
            lines = [self.vocabularies.source.text(ids.tolist()) for ids in src_tokens]
            src_tokens = self.raw_input.encode(lines)
        dataset, layers = SyntaxDataset(pairs), src_tokens.layers()
        for annotation, language in self.vocabularies.annotations(self.needs):
            if language == self.cfg.source_lang:
                dataset.add(annotation, True, layers)
        return dataset

    # Decoding

    @abstractmethod
    def steer(self, kind: str, text: str, depth: int | None = None) -> Steering:
        """What a `template`, a sentence to be `like`, a `prefix` or a whole `translation` fixes.

        The first two are cut below `depth`.
        """

    def search_options(self, args: Any) -> SearchOptions:
        own = {name: getattr(self.cfg, name) for name in (*TREE_FLAGS, "max_target_positions")}
        return SearchOptions.from_fairseq(args, **own)

    def build_generator(self, models: Sequence[nn.Module], args: Any, **kwargs: Any) -> Any:
        checks.check_decoding(self.cfg, models)
        check_flags(args)
        check_flags(self.cfg)
        if self.metadata and getattr(args, "constraints", None):
            self.tgt_dict = reading_raw_terms(self.vocabularies.target)
        build_stock = partial(super().build_generator, models, args, **kwargs)
        ours = next((model for model in models if isinstance(model, SyntaxModel)), None)
        return ours.build_generator(models, self, args, build_stock) if ours else build_stock()

    def inference_step(
        self, generator: Any, models: Sequence[nn.Module], sample: Sample, *args: Any, **kw: Any
    ) -> list[list[Hypothesis]]:
        sample = self._interactive.restore(sample)
        search = getattr(getattr(generator, "stock", generator), "search", None)
        if getattr(search, "supports_constraints", False) and kw.get("constraints") is None:
            raise InputError(NEEDS_TERMS)
        if overlong.is_left_out(sample):
            results = [[empty_hypothesis(self.tgt_dict.eos())]]
        else:
            results = self.generate(generator, models, sample, *args, **kw)
        for place, found in enumerate(results if self.is_headed else ()):
            for hypothesis in (h for h in found if "tree" in h):
                hypothesis["graph"] = self.graph_of(hypothesis, sample, place)
        if self._tree_output:
            size = len(self.datasets.get(self.cfg.gen_subset, ()))
            self._tree_output.write(dict(zip(sample["id"].tolist(), (r[0] for r in results))), size)
        if self.cfg.print_trees:
            return [[PrintsTree(h, i) for h in r] for i, r in zip(sample["id"].tolist(), results)]
        return results

    def generate(self, *args: Any, **kwargs: Any) -> list[list[Hypothesis]]:
        """`inference_step`, for a whole batch that is within the limits."""
        return super().inference_step(*args, **kwargs)

    def graph_of(self, hypothesis: Hypothesis, sample: Sample, place: int) -> Graph:
        """The dependencies of a headed tree, which was found for this place of the batch."""
        if (text := hypothesis.get("text")) is None:
            text = self.vocabularies.target.text(hypothesis["tokens"].tolist())
        return to_graph(hypothesis["tree"], text)

    def _inference_with_bleu(self, generator: Any, sample: Sample, model: nn.Module) -> Any:
        results = self.generate(generator, [model], sample)
        return score_batch(self, [best["tokens"] for best, *_ in results], sample["target"])


def _join_pieces(run: Any) -> None:
    """Have a command print and score natural text, unless its flags say how to treat the pieces."""
    if (flags := run.get("common_eval")) and flags.path and not (flags.post_process or run.bpe):
        flags.post_process = "sentencepiece"
