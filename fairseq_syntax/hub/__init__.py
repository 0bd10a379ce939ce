"""Running a trained model: its folder, and text to text in Python."""

from fairseq_syntax.hub.translator import MAX_TOKENS, Source, Translation, Translator
from fairseq_syntax.models.syntax_model import SyntaxModel

__all__ = ["MAX_TOKENS", "Source", "Translation", "Translator"]

SyntaxModel.hub_interface = Translator
