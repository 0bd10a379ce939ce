"""Refuses the flags that do not suit the command, or its models."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from omegaconf import DictConfig
from torch import nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.folder import Metadata
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.modules.bert import find_bert
from fairseq_syntax.syntax.conllu import is_conllu
from fairseq_syntax.tasks.config import SyntaxTranslationConfig
from fairseq_syntax.training import syntax_cross_entropy, tree_cross_entropy

_BY_SENTENCE = ("tree_output", "templates", "prefixes", "translations")
_FOR_TREES = (
    *_BY_SENTENCE,
    *("template", "like", "distinct_shapes", "print_trees"),
)
_FOR_TREE_DECODERS = ("tree_beam", "no_template_edits", "tree_order")
_CHECKPOINT = r"checkpoint(\d+|_\d+_\d+|_best|_last|\.best_.*)"  # The names that fairseq writes.


def check_task(name: str, cfg: SyntaxTranslationConfig, metadata: Metadata | None) -> None:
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


def check_training(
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


def check_save_dir(run: DictConfig, restored: Path | None) -> None:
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


def check_decoding(cfg: SyntaxTranslationConfig, models: Sequence[nn.Module]) -> None:
    # A tagger's backbone is a stock model, so the two kinds mix.
    if len({Needs.of([m]) & ~(Needs.SOURCE_DEPENDENCIES | Needs.FOR_LOSS) for m in models}) > 1:
        raise InputError("an ensemble cannot mix tree models, BERT models and stock models")
    for flag in _FOR_TREES:
        if getattr(cfg, flag):
            require_trees(Needs.of(models), flag, flag_name(flag))


def require_trees(needs: Needs, option: str, name: str) -> None:
    """Refuse a tree model's `option`, which the user calls `name`, if the models cannot take it."""
    if not needs & Needs.TARGET_TREES:
        raise InputError(f"{name} needs a tree model")
    if option in _FOR_TREE_DECODERS and Needs.TARGET_CONSTITUENTS not in needs:
        raise InputError(
            f"{name} needs a tree decoder, such as seq2drnn_attn; "
            "syntax_transformer makes its tree after its words"
        )


def refuse_files_by_sentence(cfg: SyntaxTranslationConfig) -> None:
    for flag in _BY_SENTENCE:
        if getattr(cfg, flag):
            raise InputError(f"{flag_name(flag)} works with fairseq-generate only")
