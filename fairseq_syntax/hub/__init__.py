"""Running a trained model: its folder, and text to text in Python."""

from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.hub.translator import Translator
from fairseq_syntax.models.syntax_model import SyntaxModel

__all__ = ["Translation", "Translator"]

SyntaxModel.hub_interface = Translator
