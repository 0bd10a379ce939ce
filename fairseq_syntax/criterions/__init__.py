"""Training losses."""

from fairseq_syntax.criterions import tree_cross_entropy

__all__ = ["tree_cross_entropy"]
