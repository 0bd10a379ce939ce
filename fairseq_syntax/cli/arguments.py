"""Arguments and set-up that subcommands share."""

import argparse
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import flag_name


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


# The options of a search that our commands take, each with its type and its help.
_SEARCH: dict[str, tuple[Callable[[str], Any], str]] = {
    "beam": (positive, "default: 5"),
    "max_len_b": (positive, "most tokens (default: 200)"),
    "max_len_a": (
        float,
        "and so many more for each of the source's (default: 2; 0 with --max-len-b)",
    ),
    "min_len": (int, "fewest tokens (default: 1)"),
    "match_source_len": (bool, "as many tokens as the source has"),
    "lenpen": (float, "length penalty (default: 1)"),
    "unnormalized": (bool, "do not divide scores by the length"),
    "unkpen": (float, "penalty for <unk> (default: 0)"),
    "temperature": (float, "default: 1"),
    "sampling": (bool, "draw translations at random"),
    "sampling_topk": (int, "from the N likeliest choices"),
    "sampling_topp": (float, "from the likeliest choices that sum to X"),
    "no_repeat_ngram_size": (int, "no run of N tokens comes twice"),
    "diverse_beam_groups": (int, "groups for diverse beam search, as in fairseq"),
    "diverse_beam_strength": (float, "how strongly those groups differ"),
    "diversity_rate": (float, "for diverse siblings search, as in fairseq"),
    "tree_beam": (int, "for a tree decoder: partial trees for each hypothesis (default: 4)"),
    "no_template_edits": (
        bool,
        "for a tree decoder: never meet a template by editing a translation",
    ),
    "tree_order": (str, "for a tree decoder: auto, parallel or left-to-right"),
    "distinct_shapes": (bool, "for any tree model: list the best for each top of the tree"),
    "max_tree_depth": (positive, "likewise (default: as it was trained)"),
    "max_tokens": (positive, "source tokens in a batch (default: by the beam and the vocabulary)"),
    "batch_size": (positive, "sentences in a batch (default: likewise)"),
}
_METAVARS = {positive: "N", int: "N", float: "X", str: "NAME"}


def add_parser_choice(parser: argparse.ArgumentParser) -> None:
    """Which parser is to read raw text: the source if the model needs it, or else --like."""
    parser.add_argument("--parser", help="stanza, hanlp or spacy (default: the data's parser)")
    parser.add_argument("--parser-model", metavar="NAME_OR_DIR", help="that parser's model")


def add_search(parser: argparse.ArgumentParser, every: bool = False) -> None:
    """The beam and the length cap, or `every` option. `search_options` gives those used."""
    add = parser.add_argument_group("search").add_argument if every else parser.add_argument
    for name in _SEARCH if every else ("beam", "max_len_b"):
        kind, meaning = _SEARCH[name]
        if kind is bool:
            add(flag_name(name), action="store_const", const=True, help=meaning)
        else:
            add(flag_name(name), type=kind, metavar=_METAVARS[kind], help=meaning)
    parser.add_argument("--cpu", action="store_true", help="do not use a GPU")


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """The defaults belong to SearchOptions."""
    return {name: value for name in _SEARCH if (value := getattr(args, name, None)) is not None}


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
