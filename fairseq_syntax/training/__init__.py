"""The losses, and the optimiser."""

from fairseq_syntax.training import optim, syntax_cross_entropy, tree_cross_entropy

__all__ = ["optim", "syntax_cross_entropy", "tree_cross_entropy"]
