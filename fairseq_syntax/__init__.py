"""Syntax for machine translation, as a fairseq plugin.

Importing this package needs no torch. It registers itself with fairseq when fairseq is already
imported, as under `--user-dir`; otherwise `load` or `register` does.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.errors import InputError, hide_input_error_tracebacks

if TYPE_CHECKING:
    from fairseq_syntax.hub import Translator

__all__ = ["InputError", "load", "register"]


def register() -> None:
    """Repair fairseq, and add our tasks, models, criterion, optimiser and scorer to it."""
    import_module("fairseq_syntax.compat").apply_repairs()
    for package in ("optim", "models", "criterions", "tasks", "scoring"):
        import_module(f"fairseq_syntax.{package}")


def load(
    folder: str | Path, parser: str | None = None, parser_model: str | None = None
) -> "Translator":
    """Load a folder made by `fairseq-syntax export`, on the CPU.

    `parser` and `parser_model` choose the parser for raw text, in place of the folder's.
    """
    register()
    return import_module("fairseq_syntax.export").load_model(Path(folder), parser, parser_model)


if "fairseq" in sys.modules:
    register()
if "fairseq_cli" in sys.modules:
    hide_input_error_tracebacks()
