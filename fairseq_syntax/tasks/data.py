"""The part of a task that loads a data folder."""

import logging
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import Dictionary, FairseqDataset, LanguagePairDataset
from fairseq.tasks.translation import TranslationTask
from omegaconf import DictConfig
from torch import nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.integrity import check_sentence_ends
from fairseq_syntax.data.profile import TrainingProfile, measure_length
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.vocabulary_check import check_fingerprints
from fairseq_syntax.syntax.conllu import is_conllu
from fairseq_syntax.tasks.config import SyntaxTranslationConfig

logger = logging.getLogger(__name__)


class DataTask(TranslationTask):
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
        _check_task(self.name, cfg, self.metadata)
        self.vocabularies = Vocabularies.load(self.folders[0], self.metadata, src_dict, tgt_dict)
        # Taken now, since fairseq-generate adds words to the target dictionary.
        self._fingerprints = self.vocabularies.fingerprints(trees=True, graphs=True)
        self._splits: dict[str, tuple[DataFolder, LanguagePairDataset]] = {}
        self.models = nn.ModuleList()
        self.profile = TrainingProfile()

    @classmethod
    def setup_task(cls, cfg: SyntaxTranslationConfig, **kwargs: Any) -> "DataTask":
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

    @property
    def needs(self) -> Needs:
        return Needs.of(self.models)

    @property
    def makes_trees(self) -> bool:
        return bool(self.needs & Needs.TARGET_TREES)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        model = super().build_model(cfg, from_checkpoint)
        self.models.append(model)
        self.datasets |= {split: self.annotate(split, *x) for split, x in self._splits.items()}
        return model

    def is_for_loss(self, split: str) -> bool:
        """Whether the split is trained or validated on. Any other is decoded."""
        cfg = self.cfg
        is_decoded = cfg.decoding_with and split == cfg.gen_subset
        return split in (cfg.train_subset, *cfg.valid_subset.split(",")) and not is_decoded

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        shards = self.folders if split == self.cfg.train_subset else self.folders[:1]
        folder = shards[(epoch - 1) % len(shards)]
        metadata = self._check_shard(folder)
        try:
            super().load_dataset(split, epoch, combine, **kwargs)
        except FileNotFoundError:
            raise InputError(f"{folder.path} has no split named {split!r}") from None
        if metadata and not metadata.pipeline:
            for language in (folder.source, folder.target):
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
            is_there = Path(f"{annotation.prefixes(folder, split, language)[0]}.idx").exists()
            if is_there or language == folder.source or is_for_loss:
                dataset.load(annotation, folder, split, language)
        if is_for_loss and split == self.cfg.train_subset and not dataset.has_tree.all():
            logger.info(
                "%s has trees for %d of %d pairs", split, dataset.has_tree.sum(), len(pairs)
            )
            dataset.skips_treeless = any(getattr(m, "needs_every_tree", False) for m in self.models)
        return dataset


def _check_task(name: str, cfg: SyntaxTranslationConfig, metadata: Metadata | None) -> None:
    """Each kind of data folder has one task."""
    is_headed = bool(metadata and metadata.headed)
    if metadata and metadata.treebank:
        wanted = "dependency_parsing" if is_headed else "constituency_parsing"
        if name != wanted:
            kind = "CoNLL-U" if is_headed else "brackets"
            raise InputError(
                f"{cfg.data} is a --treebank that was read from {kind}, and needs --task {wanted}"
            )
    elif name != "syntax_translation":
        raise InputError(f"{cfg.data}: --task {name} needs fairseq-syntax preprocess --treebank")
    if cfg.tree_output and is_conllu(Path(cfg.tree_output)) and not is_headed:
        raise InputError(f"--tree-output {cfg.tree_output}: these trees are not dependencies")


def _join_pieces(run: Any) -> None:
    """Have a command print and score natural text, unless its flags say how to treat the pieces."""
    if (flags := run.get("common_eval")) and flags.path and not (flags.post_process or run.bpe):
        flags.post_process = "sentencepiece"
