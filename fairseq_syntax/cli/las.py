"""Score dependency parses against gold ones: UAS and LAS, as in the CoNLL 2018 shared task."""

import argparse
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.attachment import AttachmentCounts, count_attachments
from fairseq_syntax.metrics.own_output import best_graphs
from fairseq_syntax.metrics.system_output import check_same_length
from fairseq_syntax.syntax.conllu import parse_graph_at, read_graphs
from fairseq_syntax.syntax.graph import Graph

_TITLES = {"words": "Words", "upos": "UPOS", "uas": "UAS", "las": "LAS"}
_LINES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("gold", type=Path, metavar="GOLD", help="CoNLL-U")
    add(
        "test", type=Path, metavar="TEST", help="CoNLL-U, with the same sentences in the same order"
    )
    add("--lowercase", action="store_true", help="ignore the words' case")
    add("--json", action="store_true", help="print JSON in place of the table")


def run(args: argparse.Namespace) -> None:
    from fairseq_syntax.analysis.outputs import Outputs
    from fairseq_syntax.analysis.tables import format_table

    golds, records = [*read_graphs(args.gold)], best_graphs(args.test)
    check_same_length({args.gold: golds, args.test: records})
    if not golds:
        raise InputError(f"{args.gold} holds no parses")
    total, left_out = AttachmentCounts(), []
    for gold, record in zip(golds, records):
        pair = gold, parse_graph_at(args.test, record)
        total += (counts := count_attachments(*(map(_lowered, pair) if args.lowercase else pair)))
        left_out += [record.line] * counts.errors
    if total.errors > total.sentences / 2:
        problem = f"this is not the text of its sentence in {args.gold}, nor are most others"
        advice = "the files may be in different orders, or need --lowercase"
        raise InputError.at(args.test, left_out[0], f"{problem}; {advice}")

    scores = total.scores()
    table = format_table(["", "F1"], [[_TITLES[name], score] for name, score in scores.items()])
    table += f"\n\nScored {total.sentences - total.errors:,} of {total.sentences:,} sentences."
    if left_out:
        shown = ", ".join(map(str, left_out[:_LINES_SHOWN]))
        table += f" The text of the others differs. The first lines in TEST: {shown}"
    Outputs(args.json).publish(scores | {"sentences": total.sentences, "left_out": left_out}, table)


def _lowered(graph: Graph) -> Graph:
    tokens = tuple(token._replace(text=token.text.lower()) for token in graph.tokens)
    return replace(graph, words=tuple(map(str.lower, graph.words)), tokens=tokens)
