"""Parsers behind one interface. Neither their libraries nor torch are imported until one loads."""

from fairseq_syntax.parsers.loading import load_dependency_parser
from fairseq_syntax.parsers.settings import ParserSettings

__all__ = ["ParserSettings", "load_dependency_parser"]
