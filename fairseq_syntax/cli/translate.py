"""Translate raw text or CoNLL-U with an exported model."""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import fairseq_syntax
from fairseq_syntax.cli.arguments import add_parser_choice, keep_fairseq_quiet, positive
from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.text import check_length, read_lines, split_words

if TYPE_CHECKING:
    from fairseq_syntax.hub import Translation

_CHUNK = 1_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a folder from fairseq-syntax export")
    add("input", nargs="?", default="-", metavar="IN", help="default: standard input")
    add("--input-format", choices=("text", "conllu"), help="default: conllu if IN is so named")
    add("--format", choices=("text", "tree", "json"), default="text", help="one line a sentence")
    add("--beam", type=positive, default=5, metavar="N", help="default: 5")
    add("--lenpen", type=float, default=1.0, metavar="X", help="length penalty (default: 1)")
    add("--max-len-b", type=positive, default=200, metavar="N", help="most tokens (default: 200)")
    add("--cpu", action="store_true", help="do not use a GPU")
    add_parser_choice(parser)


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    import torch

    translator = fairseq_syntax.load(args.model, args.parser, args.parser_model)
    if args.format == "tree" and not translator.task.makes_trees:
        raise InputError(f"--format tree needs a tree model, and {args.model} is none")
    if torch.cuda.is_available() and not args.cpu:
        translator.cuda()
    path = Path("/dev/stdin" if args.input == "-" else args.input)
    kind = args.input_format or ("conllu" if ".conllu" in path.suffixes[-2:] else "text")
    sentences: Iterator[str | Graph] = read_graphs(path) if kind == "conllu" else _lines(path)
    size = 1 if args.input == "-" and sys.stdin.isatty() else _CHUNK
    options = {"beam": args.beam, "lenpen": args.lenpen, "max_len_b": args.max_len_b}
    while chunk := list(islice(sentences, size)):
        for result in translator.translate(chunk, **options):
            sys.stdout.buffer.write(f"{_format(result, args.format)}\n".encode())
        sys.stdout.buffer.flush()


def _lines(path: Path) -> Iterator[str]:
    for number, line in enumerate(read_lines(path), 1):
        try:
            if line.count("\t") == 9 and line.partition("\t")[0].isdecimal():
                raise InputError("this looks like CoNLL-U; pass --input-format conllu")
            check_length(len(split_words(line)))
        except InputError as error:
            raise InputError.at(path, number, error) from None
        yield line


def _format(result: "Translation", kind: str) -> str:
    if kind != "json":
        return str(result.tree) if kind == "tree" else result.text
    tree = {"tree": str(result.tree)} if result.tree else {}
    return json.dumps({"text": result.text, "score": result.score} | tree, ensure_ascii=False)
