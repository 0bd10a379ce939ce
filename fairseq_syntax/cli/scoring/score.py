"""Score translations: BLEU, chrF, RIBES, and quality estimation without references."""

import argparse
import sys
from pathlib import Path
from typing import Any

from fairseq_syntax.analysis.report.tables import format_table, to_json
from fairseq_syntax.cli.arguments import keep_fairseq_quiet
from fairseq_syntax.cli.scoring import arguments
from fairseq_syntax.metrics.scorer import TITLES, Scores
from fairseq_syntax.metrics.system_output import (
    match_lengths,
    read_output,
    read_references,
    read_text,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="HYP", help="text, a log, or what translate wrote; - for standard input")
    add("--source", type=Path, metavar="SRC", help="the source text, for qe")
    add("--sentences", action="store_true", help="score each sentence: one line, a column a metric")
    add("--json", action="store_true", help="print JSON in place of the table")
    arguments.add_scoring(parser, [*TITLES])


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    metrics, options = arguments.choose_metrics(args, [*TITLES]), arguments.read_options(args)
    path = Path("/dev/stdin" if args.output == "-" else args.output)
    references = read_references(args.ref, options)
    hypotheses, sources = read_output(path, references, options), []
    files = [(path, hypotheses), *zip(args.ref, references)]
    if args.source:
        files.append((args.source, sources := read_text(args.source)))
    match_lengths(files)
    scorer = arguments.make_scorer(args, metrics, references, sources)
    _show({name: scorer.score(name, hypotheses) for name in metrics}, args.sentences, args.json)


def _show(scores: dict[str, Scores], by_sentence: bool, as_json: bool) -> None:
    rows = list(zip(*(score.sentences for score in scores.values())))
    if as_json:
        results: dict[str, Any] = {name: score.corpus for name, score in scores.items()}
        results["signatures"] = {name: score.signature for name, score in scores.items()}
        if by_sentence:
            results["sentence_signatures"] = {n: s.sentence_signature for n, s in scores.items()}
            results["sentences"] = [dict(zip(scores, row)) for row in rows]
        print(to_json(results))
    elif by_sentence:  # Numbers alone, so that one metric's output is a file of scores.
        for name, score in scores.items():
            print(f"{TITLES[name]}: {score.sentence_signature}", file=sys.stderr)
        print("\n".join("\t".join(f"{value:.4f}" for value in row) for row in rows))
    else:
        table = [
            [TITLES[name], f"{score.corpus:.{4 if name == 'qe' else 2}f}", score.signature]
            for name, score in scores.items()
        ]
        print(format_table(["Metric", "Score", "Signature"], table))
