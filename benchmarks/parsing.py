"""Time parsers side by side on a treebank's own words, in sentences a second.

A MODEL is a folder from `fairseq-syntax export`, or spacy:NAME. A parser's time runs from lists of
words to finished trees. One that has a BERT also gets a row for that BERT's forward pass alone, on
ready batches that are sorted by length. After a warm-up, all take turns in one process. A ratio is
the median over the repeats, with their least and greatest.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import torch
from tabulate import tabulate

import fairseq_syntax
from fairseq_syntax.cli.arguments import keep_fairseq_quiet, positive
from fairseq_syntax.errors import hide_input_error_tracebacks
from fairseq_syntax.parsers import ParserSettings, load_dependency_parser
from fairseq_syntax.syntax.conllu import is_conllu

BERT_BATCH = 32
ALONE = ": BERT alone"


def contenders(
    model: str, args: argparse.Namespace, lines: list[str]
) -> Iterator[tuple[str, Callable[[], object]]]:
    if model.startswith("spacy:"):
        settings = ParserSettings("spacy", args.lang, model.removeprefix("spacy:"), True)
        parse = load_dependency_parser(settings, "cpu")
        yield model, lambda: parse(lines)
        return
    parser = fairseq_syntax.load(model)
    yield model, lambda: parser.parse(lines, beam=args.beam)

    from fairseq_syntax.data.annotations.wordpieces import make_windows
    from fairseq_syntax.modules.bert import find_bert

    if (bert := find_bert(parser)) and (wordpieces := parser.task.vocabularies.wordpieces):
        ids = sorted((torch.tensor(wordpieces.encode(x.split(" "))[0]) for x in lines), key=len)
        starts = range(0, len(ids), BERT_BATCH)
        batches = [make_windows(ids[n : n + BERT_BATCH], wordpieces.bert.spec) for n in starts]
        yield model + ALONE, torch.no_grad()(lambda: [*map(bert, batches)])


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def ratio(ours: list[float], peer: list[float]) -> str:
    ratios = [theirs / own for own, theirs in zip(ours, peer)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    hide_input_error_tracebacks()
    keep_fairseq_quiet()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("treebank", type=Path, metavar="TREEBANK", help="a file of brackets or CoNLL-U")
    add("models", nargs="+", metavar="MODEL", help="the others are compared with the first")
    add("--lang", default="en", help="for spaCy (default: en)")
    for flag, default in {"beam": 10, "threads": 1, "repeats": 5, "every": 1}.items():
        meaning = "take every Nth sentence " if flag == "every" else ""
        add(f"--{flag}", type=positive, default=default, metavar="N", help=f"{meaning}({default})")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    read = fairseq_syntax.read_graphs if is_conllu(args.treebank) else fairseq_syntax.read_trees
    lines = [" ".join(parse.words) for parse in read(args.treebank)][:: args.every]

    runs = dict(run for model in args.models for run in contenders(model, args, lines))
    turns = [{name: seconds(run) for name, run in runs.items()} for _ in range(args.repeats + 1)]
    times = {name: [turn[name] for turn in turns[1:]] for name in runs}
    rows = [
        [
            name,
            f"{len(lines) / median(own):.0f}",
            ratio(own, times[args.models[0]]),
            ratio(own, times[name + ALONE]) if name + ALONE in times else "",
        ]
        for name, own in times.items()
    ]
    print(tabulate(rows, ["Parser", "Sentences a second", "÷ the first", "÷ its BERT"], "github"))


if __name__ == "__main__":
    main()
