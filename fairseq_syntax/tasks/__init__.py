"""Tasks: they connect data, models, criterions and generators for fairseq's commands."""

from fairseq_syntax.tasks import constituency_parsing, dependency_parsing, syntax_translation

__all__ = ["constituency_parsing", "dependency_parsing", "syntax_translation"]
