"""Does syntax help on a corpus? Parse, train, decode and compare, from raw parallel files."""

import argparse
import math
import signal
from functools import partial
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.cli.arguments import keep_fairseq_quiet, positive
from fairseq_syntax.experiment.systems import BASELINES
from fairseq_syntax.preprocessing.settings import DEFAULT_PIECES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "input", "A prefix P names P.SRC and P.TGT. Any P.LANG.tree or P.LANG.conllu is used."
    ).add_argument
    needed = partial(add, required=True)
    needed("-s", "--source-lang", metavar="SRC", help="source language")
    needed("-t", "--target-lang", metavar="TGT", help="target language")
    needed("--trainpref", metavar="P", help="training data")
    needed("--validpref", metavar="P", help="validation data, on which all choices are made")
    needed("--testpref", metavar="P[,P]", help="test data; each set gets a report")
    parsers = "stanza, hanlp, spacy, LIBRARY:MODEL, a spaCy pipeline or an exported parser"
    add("--source-parser", metavar="NAME_OR_DIR", help=parsers)
    add("--target-parser", metavar="NAME_OR_DIR", help="likewise")
    add("--target-dependencies", action="store_true", help="even where there are constituents")
    add("--bert", metavar="NAME_OR_DIR", help="the encoder of sgbc, sgbd and their baseline")

    add = parser.add_argument_group("training").add_argument
    add(
        "--systems",
        required=True,
        nargs="+",
        choices=[*BASELINES, *dict.fromkeys(BASELINES.values())],
        metavar="ARCH",
        help=f"of {', '.join(BASELINES)}; a baseline and a control are added",
    )
    add("--seeds", type=_seed, nargs="+", default=[1, 2, 3], metavar="N", help="default: 1 2 3")
    add("--lr", type=_rate, nargs="+", default=[], metavar="X", help="rates for each system to try")
    add("--size", choices=("small", "base"), default="small", help="default: small, for a CPU")
    count = partial(add, type=positive, metavar="N")
    count("--max-epoch", default=8, help="default: 8")
    count("--batch-size", default=32, help="sentences (default: 32)")
    count("--vocab-size", default=DEFAULT_PIECES, help=f"pieces (default: {DEFAULT_PIECES})")
    add("flags", nargs="*", metavar="-- FLAG", help="for every system's fairseq-train")

    add = parser.add_argument_group("running", "To resume, repeat the command.").add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for everything")
    add("--jobs", type=positive, default=1, metavar="N", help="run N at a time (default: 1)")
    add("--slurm", nargs="*", metavar="KEY=VALUE", help="submit them, with submitit's settings")
    add("--dry-run", action="store_true", help="print the commands, and stop")


def _seed(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _rate(text: str) -> float:
    if not 0 < (rate := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return rate


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    fairseq_syntax.register()
    from fairseq_syntax.experiment.run import run_experiment

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So a cluster's jobs are cancelled.
    args.seeds = [*dict.fromkeys(args.seeds)]
    run_experiment(args)
