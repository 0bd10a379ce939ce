"""Models as fairseq sees them: flags, presets and assembly."""

from fairseq_syntax.models import (
    bert_tagger,
    parser,
    seq2drnn,
    sgb,
    syntax_transformer,
    tree_transformer,
)

__all__ = ["bert_tagger", "parser", "seq2drnn", "sgb", "syntax_transformer", "tree_transformer"]
