"""fairseq's Transformer with a tagging head."""

from fairseq_syntax.models.syntax_transformer.model import SyntaxTransformerModel

__all__ = ["SyntaxTransformerModel"]
