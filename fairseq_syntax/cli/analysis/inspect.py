"""Show one sentence's output tree, its attention over the source, and GAT's weights."""

import argparse
import os
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.analysis.report.outputs import Outputs
from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import positive
from fairseq_syntax.device import choose_device
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import check_unicode
from fairseq_syntax.syntax.conllu import parse_graph_at, split_graphs
from fairseq_syntax.syntax.graph import Graph


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a folder from fairseq-syntax export")
    add("input", metavar="SENTENCE", help="raw text in quotes, or a .conllu file")
    add("--number", type=positive, metavar="N", help="which sentence of the file (default: 1)")
    arguments.add_search(parser)
    arguments.add_parser_choice(parser)
    arguments.add_outputs(parser, "the picture and results.json")


def run(args: argparse.Namespace) -> None:
    arguments.keep_fairseq_quiet()
    outputs = Outputs(args, "inspect")
    sentence = _sentence(args.input, args.number)
    translator = fairseq_syntax.load(args.model, args.parser, args.parser_model)
    from fairseq_syntax.analysis.inspection.sentence import inspect_sentence

    translator.to(choose_device(args.cpu))
    found = inspect_sentence(translator, sentence, **arguments.search_options(args))
    outputs.publish(found, found.table(), lambda: {"inspect": found.figure()})


def _sentence(given: str, number: int | None) -> str | Graph:
    if number or given.endswith((".conllu", ".conllu.gz")):
        return _pick(Path(given), number or 1)
    if os.path.isfile(given):
        raise InputError(f"{given} is a file: give the sentence itself, or --number for CoNLL-U")
    check_unicode(given)
    return given


def _pick(path: Path, number: int) -> Graph:
    count = 0
    for count, record in enumerate(split_graphs(path), 1):
        if count == number:
            return parse_graph_at(path, record)
    raise InputError(f"{path} has {count} sentences, so there is no sentence {number}")
