"""Translate raw text or CoNLL-U with an exported model."""

import argparse
import json
import logging
import math
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fairseq_syntax
from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import positive
from fairseq_syntax.device import choose_device
from fairseq_syntax.errors import SOME_FAILED, InputError
from fairseq_syntax.io.lines import read_exact_lines
from fairseq_syntax.io.streaming import as_they_come
from fairseq_syntax.syntax.conllu import format_graph, is_conllu, parse_graph_at, split_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Phrase

if TYPE_CHECKING:
    from fairseq_syntax.hub import Translation

logger = logging.getLogger(__name__)

_CHUNK = 1_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a folder from fairseq-syntax export")
    add("input", nargs="?", default="-", metavar="IN", help="default: standard input")
    add("--input-format", choices=("text", "conllu"), help="default: conllu if IN is so named")
    add(
        "--format", choices=("text", "tree", "json", "conllu"), default="text", help="default: text"
    )
    add(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate a line sentence by sentence, as by default, or give it to the model whole",
    )
    add("--constraints", action="store_true", help="each line ends with terms, after tabs")
    add("--seed", type=int, default=1, metavar="N", help="for --sampling (default: 1)")
    arguments.add_search(parser, every=True)
    add(
        "--nbest",
        type=positive,
        default=0,
        metavar="N",
        help="list N different translations, each after its sentence's id and its score",
    )
    add("--print-alignment", action="store_true", help="add word alignments to --format json")
    add(
        "--markup",
        choices=("auto", "xml", "off"),
        help="how to read tags and placeholders (default: auto)",
    )
    add(
        "--aligner",
        metavar="BERT",
        help="a multilingual encoder to link words, in place of attention",
    )
    arguments.add_parser_choice(parser)

    add = parser.add_argument_group(
        "steering", "For a tree model. A FILE has one line for each sentence."
    ).add_argument
    add("--template", metavar="TEXT", help="the top of every tree, as '(S (NP) (VP) .)'")
    add("--templates", metavar="FILE", help="a template, or a blank line for none")
    add("--like", metavar="TEXT", help="a sentence whose shape every translation is to have")
    add("--template-depth", type=positive, metavar="N", help="default: all, or 2 with --like")
    add("--prefixes", metavar="FILE", help="the translation's first words")
    add(
        "--translations",
        metavar="FILE",
        help="a finished translation, for its tree, links or tags; any model",
    )


def run(args: argparse.Namespace) -> None:
    arguments.keep_fairseq_quiet()
    options = arguments.search_options(args)
    if args.print_alignment:
        if args.format != "json":
            raise InputError("--print-alignment needs --format json")
        options["print_alignment"] = True
    listed = args.nbest or (options.get("beam", 5) if "distinct_shapes" in options else 0)
    options |= {name: getattr(args, name) for name in ("split_sentences", "markup", "aligner")}
    translator = fairseq_syntax.load(args.model, args.parser, args.parser_model)
    import torch

    from fairseq_syntax.hub.requests import steer
    from fairseq_syntax.tasks.checks import require_trees
    from fairseq_syntax.tasks.decoding.steering_flags import FLAGS, SteeringFlags

    for flag in filter(vars(args).get, FLAGS):
        if flag != "translations":
            require_trees(translator.task.needs, flag, f"--{flag}")
    if args.format == "tree" and not translator.task.makes_trees:
        raise InputError(f"--format tree needs a tree model, and {args.model} is none")
    if args.format == "conllu" and not (translator.task.makes_trees and translator.task.is_headed):
        raise InputError("--format conllu needs a tree model that was trained on dependencies")
    translator.to(choose_device(args.cpu))
    steering = SteeringFlags.find(partial(steer, translator.task), args)
    path = Path("/dev/stdin" if args.input == "-" else args.input)
    kind = args.input_format or ("conllu" if is_conllu(path) else "text")
    sentences = _graphs(path) if kind == "conllu" else _lines(path)
    if steering and steering.path:
        sentences = iter(everything := list(sentences))
        steering.check_size(len(everything), "the input" if args.input == "-" else args.input)
    numbered = enumerate(sentences)
    chunks = iter(lambda: [*islice(numbered, _CHUNK)], [])
    torch.manual_seed(args.seed)
    failed = 0
    for chunk in map(dict, chunks if path.is_file() else as_they_come(numbered, _CHUNK)):
        steered = steering.select([*chunk]) if steering else ()
        numbers, sources = zip(*chunk.values())
        if args.constraints:
            fields = [
                source.split("\t") if isinstance(source, str) else [source] for source in sources
            ]
            sources, options["constraints"] = tuple(x[0] for x in fields), [x[1:] for x in fields]
        lists = translator.search(sources, steered, listed, **options)
        for index, number, found in zip(chunk, numbers, lists):
            if problem := found[0].problem:
                logger.warning("%s, line %d gets an empty output: %s", path, number, problem)
            if warning := found[0].warning:
                logger.warning("%s, line %d: %s", path, number, warning)
            failed += found[0].failed
            print(_record(index, found, args.format, is_list=bool(listed)), end="")
        sys.stdout.flush()
    if failed:
        print(
            f"error: lines that are missing, cut off or not as asked: {failed:,}", file=sys.stderr
        )
        sys.exit(SOME_FAILED)


def _lines(path: Path) -> Iterator[tuple[int, str | Graph]]:
    """Each line, after its number."""
    for number, line in enumerate(read_exact_lines(path, cut_long=True), 1):
        if line.count("\t") == 9 and line.partition("\t")[0].isdecimal():
            raise InputError.at(path, number, "this looks like CoNLL-U; pass --input-format conllu")
        yield number, line


def _graphs(path: Path) -> Iterator[tuple[int, str | Graph]]:
    """Each parse, after the number of its first line."""
    return ((r.line, parse_graph_at(path, r, any_length=True)) for r in split_graphs(path))


def _record(index: int, found: list["Translation"], kind: str, is_list: bool) -> str:
    """The lines for one input."""
    if kind == "json":
        fields = [*map(_fields, found)]
        return json.dumps(fields if is_list else fields[0], ensure_ascii=False) + "\n"
    if kind == "conllu":
        names = (f"{index + 1}-best-{n}" if is_list else f"{index + 1}" for n in count(1))
        return "".join(map(_blocks, found, names))
    starts = (f"{index}\t{result.score:.4f}\t" if is_list else "" for result in found)
    return "".join(f"{x}{r.tree if kind == 'tree' else r.text}\n" for x, r in zip(starts, found))


def _blocks(result: "Translation", name: str) -> str:
    """CoNLL-U has one for each sentence."""
    parts = {f"{name}-part-{n}": part for n, part in enumerate(result.sentences, 1)}
    return "".join(
        format_graph(r.graph or Graph(), x) for x, r in (parts or {name: result}).items()
    )


def _fields(result: "Translation") -> dict[str, Any]:
    score = result.score if math.isfinite(result.score) else None  # JSON has no infinity.
    extras = {"tree": result.tree, "problem": result.problem, "warning": result.warning}
    fields: dict[str, Any] = {"text": result.text, "score": score}
    fields |= {name: str(value) for name, value in extras.items() if value}
    fields |= {"failed": True} if result.failed else {}
    fields |= {} if result.alignment is None else {"alignment": result.alignment}
    nodes = result.tree.walk() if result.tree else result.words
    return fields | _nodes(nodes) if nodes else fields


def _nodes(nodes: Sequence[Phrase]) -> dict[str, list[dict[str, Any]]]:
    """Two flat lists. A child is named by its list and its place there, as ["words", 0]."""
    lists: dict[str, list[dict[str, Any]]] = {"words": [], "phrases": []}
    names = {}
    for node in nodes:
        name = "phrases" if node.children else "words"
        names[node] = name, len(lists[name])
        lists[name].append({**vars(node)})
    for fields in lists["words"] + lists["phrases"]:
        fields["children"] = [names[child] for child in fields["children"]]
    return lists
