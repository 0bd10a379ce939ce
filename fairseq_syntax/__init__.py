"""Syntax for machine translation, as a fairseq plugin.

Importing this package needs no torch. It registers itself with fairseq when fairseq is already
imported, as under `--user-dir`; otherwise `load` or `register` does.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_syntax.errors import InputError, hide_input_error_tracebacks

if TYPE_CHECKING:
    from fairseq_syntax.hub import Translation, Translator
    from fairseq_syntax.syntax.brackets import parse_tree, read_trees
    from fairseq_syntax.syntax.conllu import read_graphs
    from fairseq_syntax.syntax.graph import Graph
    from fairseq_syntax.syntax.tree import Tree

__all__ = [
    "Graph",
    "InputError",
    "Translation",
    "Translator",
    "Tree",
    "load",
    "parse_tree",
    "read_graphs",
    "read_trees",
    "register",
]

_HOMES = {
    "Graph": "syntax.graph",
    "Translation": "hub",
    "Translator": "hub",
    "Tree": "syntax.tree",
    "parse_tree": "syntax.brackets",
    "read_graphs": "syntax.conllu",
    "read_trees": "syntax.brackets",
}


def __getattr__(name: str) -> Any:
    """A public name is imported when it is first used, since some need torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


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


if __name__ != "fairseq_syntax":  # fairseq would register everything again, under that name.
    raise InputError(f"--user-dir must be a folder named fairseq_syntax, not {__name__}")
if "fairseq" in sys.modules:
    register()
if "fairseq_cli" in sys.modules:
    hide_input_error_tracebacks()
