"""Make one folder of a checkpoint and all that it needs to translate."""

import argparse
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.cli.arguments import add_parser_choice, keep_fairseq_quiet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CKPT", help="one of our models, or a stock one")
    add("others", type=Path, nargs="*", default=[], metavar="CKPT", help="more, to average with it")
    add("--data", type=Path, required=True, help="the data folder that it was trained on")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the new folder")
    add("--plain", action="store_true", help="keep only the Transformer, for fairseq alone to load")
    add_parser_choice(parser)


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    fairseq_syntax.register()
    from fairseq_syntax.hub.export.model_folder import export_model

    choice = args.parser, args.parser_model
    export_model(args.checkpoint, args.data, args.output, *choice, args.others, args.plain)
