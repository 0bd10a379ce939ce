"""SGBC, SGBD and their baseline, which read the source through BERT and its parse."""

from fairseq_syntax.models.sgb.model import SGBModel

__all__ = ["SGBModel"]
