"""Syntax for machine translation, as a fairseq plugin.

Importing this package needs no torch. It registers itself with fairseq when fairseq is already
imported, as under `--user-dir`; otherwise `load` or `register` does.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_syntax.errors import InputError, hide_input_error_tracebacks
from fairseq_syntax.parsers.loading import BACK_ENDS
from fairseq_syntax.parsers.settings import OUR_PARSER
from fairseq_syntax.syntax.brackets import parse_tree, read_trees
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree

if TYPE_CHECKING:
    from fairseq_syntax.hub import Translation, Translator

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

for _name in (OUR_PARSER, "bert_tagger", "seq2drnn"):
    BACK_ENDS[_name] = "fairseq_syntax.hub.parser_back_end"


def __getattr__(name: str) -> Any:
    """The names that need torch are imported when they are first used."""
    if name not in ("Translation", "Translator"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    register()
    from fairseq_syntax import hub

    return getattr(hub, name)


def register() -> None:
    """Repair fairseq, and add our tasks, models, criterion, optimiser and scorer to it."""
    from fairseq_syntax.compat import apply_repairs

    apply_repairs()
    from fairseq_syntax import hub, models, scoring, tasks, training  # noqa: F401


def load(
    folder: str | Path, parser: str | None = None, parser_model: str | None = None
) -> "Translator":
    """Load a folder made by `fairseq-syntax export`, on the CPU.

    `parser` and `parser_model` choose the parser for raw text, in place of the folder's.
    """
    register()
    from fairseq_syntax.hub.export.model_folder import load_model

    return load_model(Path(folder), parser, parser_model)


if __name__ != "fairseq_syntax":  # fairseq would register everything again, under that name.
    raise InputError(f"--user-dir must be a folder named fairseq_syntax, not {__name__}")
if "fairseq" in sys.modules:
    register()
if "fairseq_cli" in sys.modules:
    hide_input_error_tracebacks()
