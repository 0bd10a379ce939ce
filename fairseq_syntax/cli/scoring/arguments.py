"""The flags that say how translations are read and scored."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.cli.arguments import add_reading
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.metrics.quality import QualityModel
from fairseq_syntax.metrics.scorer import Scorer
from fairseq_syntax.metrics.system_output import ReadOptions

_INPUTS = {"scores": ["scores"], "qe": ["qe_model", "source"]}  # The other metrics need --ref.


def add_scoring(parser: argparse.ArgumentParser, metrics: Sequence[str]) -> None:
    add = parser.add_argument_group("scoring").add_argument
    add("--ref", type=Path, action="append", default=[], help="raw references; repeat for several")
    add("--metrics", metavar="LIST", help=f"default: those of {','.join(metrics)} that have inputs")
    add("--lang", help="of the translations; picks the tokeniser (default: by the script)")
    add("--tokenize", metavar="NAME", help="a sacrebleu tokeniser, in place of the language's")
    add_reading(add)
    add("--qe-model", metavar="NAME_OR_DIR", help="a TransQuest-style model; needs --source")
    add("--cpu", action="store_true", help="do not use a GPU")


def choose_metrics(args: argparse.Namespace, metrics: Sequence[str]) -> list[str]:
    """Those of --metrics, or else each of `metrics` for which a flag was given."""
    inputs = {metric: _INPUTS.get(metric, ["ref"]) for metric in metrics}
    asked = (args.metrics or "").lower().replace(",", " ").split()
    chosen = [*dict.fromkeys(asked)] or [m for m in metrics if getattr(args, inputs[m][0])]
    if not chosen:
        flags = sorted({flag_name(names[0]) for names in inputs.values()})
        raise InputError(f"there is nothing to score with: pass {' or '.join(flags)}")
    for metric in chosen:
        if metric not in metrics:
            raise InputError(f"unknown metric {metric!r}; choose from {', '.join(metrics)}")
        if not all(getattr(args, name) for name in inputs[metric]):
            raise InputError(f"{metric} needs {' and '.join(map(flag_name, inputs[metric]))}")
    return chosen


def read_options(args: argparse.Namespace) -> ReadOptions:
    is_scored = bool(args.ref or args.qe_model)
    return ReadOptions(
        args.input_format, args.detokenize, args.lowercase, args.lang or "en", is_scored
    )


def make_scorer(
    args: argparse.Namespace, metrics: list[str], references: list[list[str]], sources: list[str]
) -> Scorer:
    model = QualityModel(args.qe_model, args.cpu) if "qe" in metrics else None
    return Scorer(references, args.lang, args.tokenize, sources or None, model, args.lowercase)
