"""Measure how alike two models' BERTs are, by layer and by dependency relation."""

import argparse
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.analysis.report.outputs import Outputs
from fairseq_syntax.cli.arguments import add_outputs, keep_fairseq_quiet, positive
from fairseq_syntax.device import choose_device
from fairseq_syntax.errors import InputError

_DEFAULT_WORST = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs=2, metavar="MODEL", help="an exported model, or a BERT's name or folder")
    add("stimuli", type=Path, metavar="CONLLU", help="parsed source sentences; may be .gz")
    add("--scores", type=Path, metavar="FILE", help="one score a sentence; lower is worse")
    add("--worst", type=positive, metavar="N", help=f"use the N lowest (default: {_DEFAULT_WORST})")
    add(
        "--min-group",
        type=positive,
        default=10,
        metavar="N",
        help="fewest sentences for a relation (default: 10)",
    )
    add("--cpu", action="store_true", help="do not use a GPU")
    add_outputs(parser)


def run(args: argparse.Namespace) -> None:
    if args.worst and not args.scores:
        raise InputError("--worst needs --scores, a file with one score for each sentence")
    keep_fairseq_quiet()
    fairseq_syntax.register()
    from fairseq_syntax.analysis.rsa.report import draw_rsa, format_rsa
    from fairseq_syntax.analysis.rsa.similarity import compare_berts, read_stimuli

    outputs = Outputs(args, "rsa")
    stimuli = read_stimuli(args.stimuli, args.scores, args.worst or _DEFAULT_WORST)
    results = compare_berts(args.models, stimuli, args.min_group, choose_device(args.cpu))
    outputs.publish(results, format_rsa(results), lambda: draw_rsa(results))
