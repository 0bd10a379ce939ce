"""Arguments and set-up that subcommands share."""

import argparse
import logging


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def add_parser_choice(parser: argparse.ArgumentParser) -> None:
    """For a model that reads parses: which parser is to read raw text."""
    parser.add_argument("--parser", help="stanza or hanlp (default: the one that parsed the data)")
    parser.add_argument("--parser-model", metavar="NAME_OR_DIR", help="that parser's model")


def keep_fairseq_quiet() -> None:
    """Importing fairseq turns on its informational log, unless logging is set up already."""
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
