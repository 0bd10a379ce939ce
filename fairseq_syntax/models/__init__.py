"""Models as fairseq sees them: flags, presets and assembly."""

from fairseq_syntax.models import parser, seq2drnn, sgb, syntax_transformer, transformer

__all__ = ["parser", "seq2drnn", "sgb", "syntax_transformer", "transformer"]
