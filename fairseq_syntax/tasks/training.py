"""The part of a task that starts, resumes and runs training."""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fairseq.data import FairseqDataset
from fairseq.models import ARCH_MODEL_REGISTRY
from omegaconf import DictConfig
from torch import nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.data.profile import TrainingProfile, measure_clitics, measure_length
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.syntax_model import SyntaxModel
from fairseq_syntax.modules.bert import find_bert
from fairseq_syntax.tasks.caches import open_cache
from fairseq_syntax.tasks.checks import refuse_files_by_sentence
from fairseq_syntax.tasks.config import SyntaxTranslationConfig
from fairseq_syntax.tasks.data import DataTask
from fairseq_syntax.training import syntax_cross_entropy, tree_cross_entropy
from fairseq_syntax.training.autocast import in_bfloat16
from fairseq_syntax.training.optim import spare_bert

_CHECKPOINT = r"checkpoint(\d+|_\d+_\d+|_best|_last|\.best_.*)"  # The names that fairseq writes.
# fairseq tells the task whether a model is for a checkpoint, but does not tell the model.
_from_checkpoint = ContextVar("from_checkpoint", default=False)


class TrainingTask(DataTask):
    """Refuses training that cannot work, and tells a model where its weights will come from."""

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
            return super().build_model(cfg, from_checkpoint)
        finally:
            _from_checkpoint.reset(token)

    def build_criterion(self, cfg: Any) -> nn.Module:
        _check_training(self.cfg, self.models, cfg._name)
        place, trees = (self.folders[0], self.cfg.train_subset), self.vocabularies.trees
        makes_words = Needs.TARGET_CONSTITUENTS in self.needs and not self.is_parsing
        clitics = measure_clitics(*place, trees) if trees and makes_words else None
        self.profile = TrainingProfile(measure_length(*place), clitics)
        return super().build_criterion(cfg)

    def begin_training(self, run: DictConfig) -> None:
        """`run` has all the command's flags. See compat/commands.py."""
        restored, saving = self.restored_checkpoint, run.checkpoint
        _check_save_dir(run, restored)
        for folder in self.folders:
            self._check_shard(folder)
        is_new = saving.reset_optimizer or restored == Path(saving.finetune_from_model or "")
        spare_bert(run, self.models, None if is_new else restored)

    def train_step(
        self, sample: Any, model: nn.Module, criterion: nn.Module, *args: Any, **kwargs: Any
    ) -> Any:
        if not self.cfg.cpu_bf16:
            return super().train_step(sample, model, criterion, *args, **kwargs)
        with in_bfloat16(model, criterion) as compute_loss:
            return super().train_step(sample, model, compute_loss, *args, **kwargs)

    def get_batch_iterator(self, dataset: FairseqDataset, *args: Any, **kwargs: Any) -> Any:
        """A cache is opened here: by now the model has its final weights and its device."""
        if self.has_loss(dataset) and isinstance(dataset, SyntaxDataset) and not dataset.states:
            dataset.states = open_cache(self.cfg, self.models, dataset)
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def has_loss(self, dataset: FairseqDataset) -> bool:
        return any(own is dataset and self.is_for_loss(x) for x, own in self.datasets.items())


def _check_training(
    cfg: SyntaxTranslationConfig, models: Iterable[nn.Module], criterion: str
) -> None:
    for model in models:
        wanted = getattr(model, "criterion", None)
        if isinstance(wanted, str) and criterion != wanted:
            raise InputError(f"a tree model needs --criterion {wanted}, not {criterion}")
        if not wanted and criterion in (tree_cross_entropy.NAME, syntax_cross_entropy.NAME):
            raise InputError(
                f"--criterion {criterion} needs a tree model; use label_smoothed_cross_entropy"
            )
        if cfg.bert_cache and not ((bert := find_bert(model)) and bert.frozen):
            raise InputError("--bert-cache needs a model with BERT, and --freeze-bert")
        if cfg.transformer_cache and not getattr(model, "is_frozen", False):
            raise InputError(
                "--transformer-cache needs syntax_transformer, and --freeze-transformer"
            )
    refuse_files_by_sentence(cfg)
    for flag in ("template", "like"):
        if getattr(cfg, flag):
            raise InputError(f"--{flag} is for decoding, not for training")


def _check_save_dir(run: DictConfig, restored: Path | None) -> None:
    """A run may replace the checkpoints of the run that it resumes, and no others."""
    saving, folder = run.checkpoint, Path(run.checkpoint.save_dir)
    name = re.compile(rf"{_CHECKPOINT}{re.escape(saving.checkpoint_suffix)}\.pt")
    there = {path.resolve() for path in folder.glob("*.pt") if name.fullmatch(path.name)}
    starts = getattr(run.model, "init_from_transformer", None), saving.finetune_from_model
    inputs = {Path(path).resolve() for path in starts if path}
    at_risk = there & inputs if restored and restored.resolve() in there else there
    if at_risk and not saving.no_save:
        raise InputError(
            f"training would overwrite {folder / min(at_risk & inputs or at_risk).name}, "
            "which this run did not write; give it a --save-dir of its own"
        )
