"""Compare systems with a baseline: did they help, and where?"""

import argparse
import sys
from pathlib import Path
from typing import Any

from fairseq_syntax.cli.arguments import add_outputs, add_reading, keep_fairseq_quiet, positive
from fairseq_syntax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files = (
        add("baseline", type=Path, metavar="BASELINE", help="text or a fairseq-generate log"),
        add("systems", type=Path, nargs="+", default=[], metavar="SYSTEM", help="likewise"),
    )
    for action in files:  # With nargs="*", argparse would allow no flag between the files.
        action.required = False
    parser.usage = "%(prog)s [BASELINE [SYSTEM ...]] [--system NAME FILE [FILE ...]] ... [options]"
    named: dict[str, Any] = {"nargs": "+", "action": "append", "default": []}
    add(
        "--system",
        **named,
        metavar="NAME FILE",
        help="one name, then a file for each run; repeat for each system, the baseline first",
    )
    add("--control", metavar="NAME", help="the system that the others must beat too")
    add("--trees", **named, metavar="NAME FILE", help="one name, then its trees for each run")
    add("--names", nargs="+", default=[], metavar="NAME", help="for BASELINE and each SYSTEM")
    add("--source", type=Path, metavar="SRC", help="text, or CoNLL-U to see relations too")

    add = parser.add_argument_group("scoring").add_argument
    add("--ref", type=Path, action="append", default=[], help="raw references; repeat for several")
    add("--lang", help="of the references; picks the tokeniser (default: by their script)")
    add("--tokenize", metavar="NAME", help="a sacrebleu tokeniser, in place of the language's")
    add_reading(add)
    add("--qe-model", metavar="NAME_OR_DIR", help="a TransQuest-style model; needs --source")
    add("--cpu", action="store_true", help="do not use a GPU")
    add("--scores", type=Path, nargs="+", default=[], metavar="FILE", help="one for each output")
    add("--lower-is-better", action="store_true", help="--scores measure error: negate them")
    add(
        "--metrics",
        default="",
        metavar="LIST",
        help="the first leads (default: those of scores,qe,chrf,bleu,ribes that the inputs allow)",
    )

    add = parser.add_argument_group("where").add_argument
    add("--worst", type=_percent, default=30, metavar="PERCENT", help="default: 30")
    add(
        "--length-bounds",
        type=_bounds,
        metavar="SHORT,MEDIUM",
        help="the longest of each (default: 14,24 words; 25,45 characters without spaces)",
    )
    add("--probe", type=Path, metavar="JSON", help="probe's results, to set beside the gains")
    add("--examples", type=positive, default=5, metavar="N", help="best and worst (default: 5)")
    add_outputs(parser, "report.html, results.json, tables and figures")


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    from fairseq_syntax.analysis.compare.comparison import choose_metrics, compare
    from fairseq_syntax.analysis.compare.inputs import read_experiment
    from fairseq_syntax.analysis.compare.publish import publish
    from fairseq_syntax.analysis.report.outputs import Outputs
    from fairseq_syntax.metrics.quality import QualityModel
    from fairseq_syntax.metrics.scorer import Scorer
    from fairseq_syntax.metrics.system_output import Reading

    outputs = Outputs.from_args(args, "compare")
    if args.length_bounds and not args.source:
        raise InputError("--length-bounds needs --source")
    if args.lower_is_better and not args.scores:
        raise InputError("--lower-is-better needs --scores")
    systems = [args.baseline, *args.systems] if args.baseline else []
    files = args.ref, args.scores, args.source, args.probe
    is_scored = bool(args.ref or args.qe_model)
    reading = Reading(args.input_format, args.detokenize, args.lowercase, is_scored)
    runs = _named(args.system), args.control, _named(args.trees)
    data = read_experiment(systems, args.names, *files, args.lang, reading, *runs)
    asked = args.metrics.lower().replace(",", " ").split()
    metrics = choose_metrics(asked, data, has_model=bool(args.qe_model))
    model = QualityModel(args.qe_model, args.cpu) if "qe" in metrics else None
    scorer = Scorer(
        data.references, args.lang, args.tokenize, data.sources or None, model, args.lowercase
    )
    options = args.worst, args.length_bounds, args.examples, args.lower_is_better
    if report := publish(compare(data, scorer, metrics, *options), outputs):
        print(f"The report is {report}", file=sys.stderr)


def _named(uses: list[list[str]]) -> list[tuple[str, list[Path]]]:
    return [(name, [*map(Path, files)]) for name, *files in uses]


def _percent(text: str) -> int:
    if (percent := positive(text.removesuffix("%"))) > 100:
        raise argparse.ArgumentTypeError(f"expected a percentage from 1 to 100, got {text!r}")
    return percent


def _bounds(text: str) -> tuple[int, int]:
    bounds = [positive(part.strip()) for part in text.split(",")]
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise argparse.ArgumentTypeError(f"expected two rising numbers like 14,24, got {text!r}")
    return bounds[0], bounds[1]
