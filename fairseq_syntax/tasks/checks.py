"""Refuses the decoding flags that do not suit the command, or its models."""

from collections.abc import Sequence

from torch import nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.tasks.config import SyntaxTranslationConfig

_BY_SENTENCE = ("tree_output", "templates", "prefixes", "translations")
_FOR_TREES = (*_BY_SENTENCE, "template", "like", "distinct_shapes", "print_trees")
_FOR_TREE_DECODERS = ("tree_beam", "no_template_edits", "tree_order")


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
