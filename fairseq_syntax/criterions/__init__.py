"""Training losses."""

from fairseq_syntax.criterions import syntax_cross_entropy, tree_cross_entropy

__all__ = ["syntax_cross_entropy", "tree_cross_entropy"]
