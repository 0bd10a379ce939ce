"""Score dependency parses against gold ones: UAS and LAS, as in the CoNLL 2018 shared task."""

import argparse
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from fairseq_syntax.analysis.report.tables import format_table, to_json
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.attachment import characters, count_in_text
from fairseq_syntax.metrics.own_output import best_graphs, in_input_order
from fairseq_syntax.syntax.conllu import GraphText, parse_graph_at
from fairseq_syntax.syntax.graph import Graph

_TITLES = {"words": "Words", "upos": "UPOS", "uas": "UAS", "las": "LAS"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("gold", type=Path, metavar="GOLD", help="CoNLL-U")
    add("test", type=Path, metavar="TEST", help="CoNLL-U, with parses of the same text")
    add("--lowercase", action="store_true", help="ignore the words' case")
    add("--json", action="store_true", help="print JSON in place of the table")


def run(args: argparse.Namespace) -> None:
    golds = _parse(args.gold, best_graphs(args.gold), args.lowercase)
    if not (text := _text(golds)):
        raise InputError(f"{args.gold} holds no parses")
    tests = _parse(args.test, records := best_graphs(args.test), args.lowercase)
    if _text(tests) != text:  # Joined shards are in the order of decoding.
        tests = {line: tests[line] for line, _ in in_input_order(args.test, records)}
    if _text(tests) != text:
        same = next(n for n, (a, b) in enumerate(zip_longest(text, _text(tests))) if a != b)
        raise InputError(
            f"the texts differ: {_place(args.gold, golds, same)}, and "
            f"{_place(args.test, tests, same)}; every sentence needs a parse, in the same order "
            "and with the same letters (see --lowercase)"
        )
    scores = count_in_text([*golds.values()], [*tests.values()]).scores()
    table = format_table(["", "F1"], [[_TITLES[name], score] for name, score in scores.items()])
    empty = [line for line, graph in tests.items() if not graph.words]
    print(to_json(scores | {"sentences": len(golds), "left_out": empty}) if args.json else table)


def _parse(path: Path, records: list[GraphText], lowercase: bool) -> dict[int, Graph]:
    """By the lines on which they begin."""
    graphs = {record.line: parse_graph_at(path, record) for record in records}
    return {line: _lowered(graph) for line, graph in graphs.items()} if lowercase else graphs


def _text(graphs: dict[int, Graph]) -> str:
    return "".join(map(characters, graphs.values()))


def _place(path: Path, graphs: dict[int, Graph], offset: int) -> str:
    """What the file has after that many characters."""
    lines = [line for line, graph in graphs.items() for _ in characters(graph)]
    rest = _text(graphs)[offset : offset + 30]
    return f"{path}, line {lines[offset]} has {rest!r}" if rest else f"{path} ends"


def _lowered(graph: Graph) -> Graph:
    tokens = tuple(token._replace(text=token.text.lower()) for token in graph.tokens)
    return replace(graph, words=tuple(map(str.lower, graph.words)), tokens=tokens)
