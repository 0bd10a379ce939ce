"""Compare systems with a baseline: did they help, and where? The first metric decides."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from fairseq_syntax.analysis.compare.answer import answer
from fairseq_syntax.analysis.compare.comparison import compare
from fairseq_syntax.analysis.compare.inputs import Experiment
from fairseq_syntax.analysis.compare.paper import table_files
from fairseq_syntax.analysis.compare.tables import format_comparison
from fairseq_syntax.analysis.report.outputs import Outputs
from fairseq_syntax.cli.arguments import add_outputs, keep_fairseq_quiet, positive
from fairseq_syntax.cli.scoring import arguments as scoring
from fairseq_syntax.errors import InputError

_METRICS = ("scores", "qe", "chrf", "bleu", "ribes")  # On one sentence, chrF is steadier than BLEU.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files = (
        add("baseline", type=Path, metavar="BASELINE", help="text or a fairseq-generate log"),
        add("systems", type=Path, nargs="+", default=[], metavar="SYSTEM", help="as BASELINE"),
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
    add("--scores", type=Path, nargs="+", default=[], metavar="FILE", help="one for each output")
    add("--lower-is-better", action="store_true", help="--scores measure error: negate them")
    scoring.add_scoring(parser, _METRICS)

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
    outputs = Outputs(args, "compare")
    if args.length_bounds and not args.source:
        raise InputError("--length-bounds needs --source")
    if args.lower_is_better and not args.scores:
        raise InputError("--lower-is-better needs --scores")
    systems = _systems(args)
    metrics = scoring.choose_metrics(args, _METRICS)

    data = Experiment.read(systems, args.ref, args.source, scoring.read_options(args))
    data.add_trees(_by_name(args.trees))
    if args.scores:
        data.add_scores(args.scores, args.lower_is_better)
    if args.probe:
        data.add_probe(args.probe)
    data.drop_repeated_runs()
    scorer = scoring.make_scorer(args, metrics, data.references, data.sources)
    options = args.control, args.worst, args.length_bounds, args.examples
    found = compare(data, scorer, metrics, *options)

    results = {"answers": {name: answer(found, name) for name in found.systems}} | vars(found)
    if not args.output:
        outputs.publish(results, format_comparison(found))
        return
    from fairseq_syntax.analysis.compare.figures import draw_comparison
    from fairseq_syntax.analysis.compare.report import render_report

    figures = draw_comparison(found)
    texts = {"report.html": render_report(found, figures)} | table_files(found)
    outputs.publish(results, format_comparison(found), lambda: figures, texts)
    print(f"The report is {args.output / 'report.html'}", file=sys.stderr)


def _systems(args: argparse.Namespace) -> dict[str, list[Path]]:
    """Each system's files. Those outside --system come first, and have one run each."""
    files = [args.baseline, *args.systems] if args.baseline else []
    names = args.names or _name_files(files)
    if len(names) != len(files):
        raise InputError(f"--names needs {len(files)} values, one for each file outside --system")
    for name, *runs in args.system:
        if not runs or (os.path.exists(name) and not os.path.isdir(name) and name not in runs):
            raise InputError(f"--system {name}: give the system's name first, and then its files")
    systems = {name: [file] for name, file in zip(names, files)} | _by_name(args.system)
    if len(systems) < len(files) + len(args.system):
        raise InputError("the systems' names must all differ; give one --system all its runs")
    if len(systems) < 2:
        raise InputError("give a baseline and at least one system: as files, or with --system")
    if args.control and (args.control not in [*systems][1:] or len(systems) < 3):
        raise InputError("--control must name one of two or more systems after the baseline")
    return systems


def _name_files(paths: list[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart. A repeated file gets a number."""
    whole, names = [path.absolute().parts for path in paths], []
    for index, parts in enumerate(whole):
        size = 1
        while any(other != parts and other[-size:] == parts[-size:] for other in whole):
            size += 1
        name, repeats = str(Path(*parts[-size:])), whole[:index].count(parts)
        names.append(f"{name} ({repeats + 1})" if repeats else name)
    return names


def _by_name(uses: list[list[str]]) -> dict[str, list[Path]]:
    return {name: [*map(Path, files)] for name, *files in uses}


def _percent(text: str) -> int:
    if (percent := positive(text.removesuffix("%"))) > 100:
        raise argparse.ArgumentTypeError(f"expected a percentage from 1 to 100, got {text!r}")
    return percent


def _bounds(text: str) -> tuple[int, int]:
    bounds = [positive(part.strip()) for part in text.split(",")]
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise argparse.ArgumentTypeError(f"expected two rising numbers like 14,24, got {text!r}")
    return bounds[0], bounds[1]
