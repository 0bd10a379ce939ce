"""What a model attended to in one sentence."""

from fairseq_syntax.analysis.inspection.sentence import Inspection, inspect_sentence

__all__ = ["Inspection", "inspect_sentence"]
