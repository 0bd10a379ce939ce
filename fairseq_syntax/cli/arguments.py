"""Arguments and set-up that subcommands share."""

import argparse
import logging
import warnings
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import flag_name
from fairseq_syntax.generation.flags import SearchFlags, TreeSearchFlags


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


_SEARCH = (*fields(SearchFlags), *fields(TreeSearchFlags))
_METAVARS: dict[Any, str] = {int: "N", float: "X", str: "NAME"}


def add_parser_choice(parser: argparse.ArgumentParser) -> None:
    """Which parser is to read raw text: the source if the model needs it, or else --like."""
    parser.add_argument("--parser", help="stanza, hanlp or spacy (default: the data's parser)")
    parser.add_argument("--parser-model", metavar="NAME_OR_DIR", help="that parser's model")


def add_search(parser: argparse.ArgumentParser, every: bool = False) -> None:
    """The beam and the length cap, or `every` option. `search_options` gives those used."""
    add = parser.add_argument_group("search").add_argument if every else parser.add_argument
    for flag in (x for x in _SEARCH if every or x.name in ("beam", "max_len_b")):
        name, meaning = flag_name(flag.name), flag.metadata["help"]
        if flag.type is bool:
            add(name, action="store_const", const=True, help=meaning)
        else:
            kind = positive if flag.metadata["least"] == 1 else flag.type
            add(name, type=kind, metavar=_METAVARS[flag.type], help=meaning)
    if every:
        meaning = "in a batch (default: by the beam and the vocabulary)"
        add("--max-tokens", type=positive, metavar="N", help=f"source tokens {meaning}")
        add("--batch-size", type=positive, metavar="N", help=f"sentences {meaning}")
    parser.add_argument("--cpu", action="store_true", help="do not use a GPU")


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """The defaults belong to SearchOptions."""
    names = (*(flag.name for flag in _SEARCH), "max_tokens", "batch_size")
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def add_reading(add: Callable[..., object]) -> None:
    """For a command that scores translations: how they are to be read."""
    from fairseq_syntax.metrics.system_output import INPUT_FORMATS

    add("--lowercase", action="store_true", help="ignore case, as for a lower-cased model")
    add("--detokenize", action="store_true", help="undo Moses's tokenisation of the translations")
    add("--input-format", choices=INPUT_FORMATS, help="of the translations (default: as they look)")


def add_outputs(parser: argparse.ArgumentParser, saved: str = "results.json and figures") -> None:
    """For an analysis: where its results go. `Outputs.from_args` reads these flags."""
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of the table")
    add("-o", "--output", type=Path, metavar="DIR", help=f"save {saved} in this folder")
    add("--figure-format", choices=("pdf", "svg", "png"), default="pdf", help="default: pdf")


def keep_fairseq_quiet() -> None:
    """Importing fairseq turns on its informational log, unless logging is set up already."""
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    # fairseq's decoder gives torch one boolean mask and one of floats. A user cannot change that.
    warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")
