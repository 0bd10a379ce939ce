"""Train a GAT over a frozen BERT to name dependency relations, and give F1 per relation."""

import argparse
from dataclasses import fields
from functools import partial
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.analysis.report.outputs import Outputs
from fairseq_syntax.cli.arguments import add_outputs, keep_fairseq_quiet, positive
from fairseq_syntax.device import choose_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("train", type=Path, metavar="CONLLU", help="parsed sentences; may be .gz")
    add("--valid", type=Path, metavar="CONLLU", help="default: a random tenth of the sentences")
    add("--test", type=Path, metavar="CONLLU", help="default: another tenth")
    add("--bert", required=True, metavar="NAME_OR_DIR", help="a BERT, or an exported model's")
    add("--bert-layers", type=positive, default=0, metavar="N", help="read layer N (default: last)")
    add("--cpu", action="store_true", help="do not use a GPU")

    add = parser.add_argument_group("probes", "Every combination is trained.").add_argument
    several = partial(add, nargs="+", type=positive, metavar="N")
    several("--layers", default=[1, 2, 3, 4], help="GAT's layers (default: 1 2 3 4)")
    several("--heads", default=[4], help="GAT's heads (default: 4)")
    several("--lr", type=float, default=[5e-3], metavar="X", help="learning rates (default: 0.005)")
    add("--dim", type=positive, default=128, metavar="N", help="a probe's width (default: 128)")
    add("--epochs", type=positive, default=20, metavar="N", help="default: 20")
    add("--seed", type=positive, default=1, metavar="N", help="of the split too (default: 1)")
    add_outputs(parser)


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    fairseq_syntax.register()
    from fairseq_syntax.analysis.probe.data import read_parts
    from fairseq_syntax.analysis.probe.experiment import run_probes
    from fairseq_syntax.analysis.probe.model import ProbeSettings
    from fairseq_syntax.analysis.probe.report import draw_probes, format_probes

    outputs = Outputs(args, "probe")
    settings = ProbeSettings(*(getattr(args, field.name) for field in fields(ProbeSettings)))
    graphs = read_parts(args.train, args.valid, args.test, args.seed)
    results = run_probes(graphs, args.bert, args.bert_layers, settings, choose_device(args.cpu))
    outputs.publish(results, format_probes(results), lambda: draw_probes(results))
