"""Models as fairseq sees them: flags, presets and assembly."""

from fairseq_syntax.models import seq2drnn, sgb

__all__ = ["seq2drnn", "sgb"]
