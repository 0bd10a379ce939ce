"""Score translations: BLEU, chrF, RIBES, and quality estimation without references."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_syntax.cli.arguments import add_reading, keep_fairseq_quiet
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.system_output import (
    Reading,
    count_sentences,
    read_output,
    read_references,
    read_text,
)

if TYPE_CHECKING:
    from fairseq_syntax.metrics.scorer import Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="HYP", help="text, a log, or what translate wrote; - for standard input")
    add("--ref", type=Path, action="append", default=[], help="raw references; repeat for several")
    add("--metrics", metavar="LIST", help="of bleu,chrf,ribes,qe (default: all the inputs allow)")
    add("--lang", help="of HYP; picks the tokeniser (default: by the references' script)")
    add("--tokenize", metavar="NAME", help="a sacrebleu tokeniser, in place of the language's")
    add_reading(add)
    add("--source", type=Path, metavar="SRC", help="the source text, for qe")
    add("--qe-model", metavar="NAME_OR_DIR", help="a TransQuest-style model, for qe")
    add("--cpu", action="store_true", help="do not use a GPU")
    add("--sentences", action="store_true", help="score each sentence: one line, a column a metric")
    add("--json", action="store_true", help="print JSON in place of the table")


def run(args: argparse.Namespace) -> None:
    from fairseq_syntax.metrics.quality import QualityModel
    from fairseq_syntax.metrics.scorer import Scorer

    keep_fairseq_quiet()
    names = _choose_metrics(args)
    reading = Reading(args.input_format, args.detokenize, args.lowercase)
    path = Path("/dev/stdin" if args.output == "-" else args.output)
    texts = {args.source: read_text(args.source)} if args.source else {}
    texts |= zip(args.ref, read_references(args.ref, reading))
    references = [texts[path] for path in args.ref]
    hypotheses = read_output(path, references, args.lang, reading)
    size = count_sentences({path: hypotheses} | texts)
    for lines in (hypotheses, *texts.values()):
        del lines[size:]
    scorer = Scorer(
        references=references,
        lowercase=args.lowercase,
        language=args.lang,
        tokenizer=args.tokenize,
        sources=texts.get(args.source),
        quality_model=QualityModel(args.qe_model, args.cpu) if "qe" in names else None,
    )
    _show({name: scorer.score(name, hypotheses) for name in names}, args.sentences, args.json)


def _choose_metrics(args: argparse.Namespace) -> list[str]:
    from fairseq_syntax.metrics.scorer import TITLES

    if args.metrics:
        names = args.metrics.lower().replace(",", " ").split()
    else:
        wants_qe = args.source or args.qe_model
        names = [name for name in TITLES if (wants_qe if name == "qe" else args.ref)]
    if not names:
        raise InputError("pass --ref, or --source and --qe-model to score without references")
    for name in names:
        if name not in TITLES:
            raise InputError(f"unknown metric {name!r}; choose from {', '.join(TITLES)}")
        if name == "qe" and not (args.source and args.qe_model):
            raise InputError("qe needs the source text and a model: pass --source and --qe-model")
    return names


def _show(scores: dict[str, "Scores"], by_sentence: bool, as_json: bool) -> None:
    from fairseq_syntax.analysis.report.tables import format_table, to_json
    from fairseq_syntax.metrics.scorer import TITLES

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
