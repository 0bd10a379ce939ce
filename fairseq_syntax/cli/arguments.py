"""Arguments and set-up that subcommands share."""

import argparse
import logging
from pathlib import Path


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def add_parser_choice(parser: argparse.ArgumentParser) -> None:
    """For a model that reads parses: which parser is to read raw text."""
    parser.add_argument("--parser", help="stanza or hanlp (default: the one that parsed the data)")
    parser.add_argument("--parser-model", metavar="NAME_OR_DIR", help="that parser's model")


def add_outputs(parser: argparse.ArgumentParser, saved: str = "results.json and figures") -> None:
    """For an analysis: where its results go. `Outputs.from_args` reads these flags."""
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of the table")
    add("-o", "--output", type=Path, metavar="DIR", help=f"save {saved} in this folder")
    add("--figure-format", choices=("pdf", "svg", "png"), default="pdf", help="default: pdf")


def keep_fairseq_quiet() -> None:
    """Importing fairseq turns on its informational log, unless logging is set up already."""
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
