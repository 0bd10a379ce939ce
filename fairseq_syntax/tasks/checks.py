"""Refuses the flags that do not suit the command, or its models."""

from collections.abc import Iterable, Sequence

from torch import nn

from fairseq_syntax.criterions import tree_cross_entropy
from fairseq_syntax.data.annotation import Needs
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.modules.bert import find_bert
from fairseq_syntax.tasks.config import SyntaxTranslationConfig

_BY_SENTENCE = ("tree_output", "templates", "prefixes", "translations")
_FOR_TREES = (*_BY_SENTENCE, "template", "distinct_sentences")


def check_training(
    cfg: SyntaxTranslationConfig, models: Iterable[nn.Module], criterion: str
) -> None:
    for model in models:
        wanted = getattr(model, "criterion", None)
        if isinstance(wanted, str) and criterion != wanted:
            raise InputError(f"a tree model needs --criterion {wanted}, not {criterion}")
        if not wanted and criterion == tree_cross_entropy.NAME:
            raise InputError(
                f"--criterion {criterion} needs a tree model; use label_smoothed_cross_entropy"
            )
        if cfg.bert_cache and not ((bert := find_bert(model)) and bert.frozen):
            raise InputError("--bert-cache needs a model with BERT, and --freeze-bert")
    refuse_files_by_sentence(cfg)
    if cfg.template:
        raise InputError("--template is for decoding, not for training")


def check_decoding(cfg: SyntaxTranslationConfig, models: Sequence[nn.Module]) -> None:
    needs, *others = {Needs.of([model]) & ~Needs.SOURCE_DEPENDENCIES for model in models}
    if others:
        raise InputError("an ensemble cannot mix tree models, BERT models and stock models")
    for flag in _FOR_TREES:
        if getattr(cfg, flag) and Needs.TARGET_CONSTITUENTS not in needs:
            raise InputError(f"{flag_name(flag)} needs a tree model")


def refuse_files_by_sentence(cfg: SyntaxTranslationConfig) -> None:
    for flag in _BY_SENTENCE:
        if getattr(cfg, flag):
            raise InputError(f"{flag_name(flag)} works with fairseq-generate only")
