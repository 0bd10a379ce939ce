"""Tasks: they connect data, models, criterions and generators for fairseq's commands."""

from fairseq_syntax.tasks import syntax_translation

__all__ = ["syntax_translation"]
