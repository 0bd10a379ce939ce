"""Arguments and set-up that subcommands share."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import flag_name


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


_SEARCH: dict[str, tuple[Callable[[str], float], str, str]] = {
    "beam": (positive, "N", "default: 5"),
    "max_len_b": (positive, "N", "most tokens (default: 200)"),
    "lenpen": (float, "X", "length penalty (default: 1)"),
    "leaf_reward": (float, "X", "for a tree decoder (default: the one it was trained with)"),
    "max_tree_depth": (positive, "N", "for any tree model (default: likewise)"),
}


def add_parser_choice(parser: argparse.ArgumentParser) -> None:
    """For a model that reads parses: which parser is to read raw text."""
    parser.add_argument("--parser", help="stanza, hanlp or spacy (default: the data's parser)")
    parser.add_argument("--parser-model", metavar="NAME_OR_DIR", help="that parser's model")


def add_search(parser: argparse.ArgumentParser, *more: str) -> None:
    """The beam, the length cap and `more`. `search_options` gives those that were used."""
    for name in ("beam", "max_len_b", *more):
        kind, metavar, meaning = _SEARCH[name]
        parser.add_argument(flag_name(name), type=kind, metavar=metavar, help=meaning)
    parser.add_argument("--cpu", action="store_true", help="do not use a GPU")


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """The defaults belong to SearchOptions."""
    return {name: value for name in _SEARCH if (value := getattr(args, name, None)) is not None}


def add_outputs(parser: argparse.ArgumentParser, saved: str = "results.json and figures") -> None:
    """For an analysis: where its results go. `Outputs.from_args` reads these flags."""
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of the table")
    add("-o", "--output", type=Path, metavar="DIR", help=f"save {saved} in this folder")
    add("--figure-format", choices=("pdf", "svg", "png"), default="pdf", help="default: pdf")


def keep_fairseq_quiet() -> None:
    """Importing fairseq turns on its informational log, unless logging is set up already."""
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
