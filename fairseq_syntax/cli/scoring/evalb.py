"""Score trees against gold trees, as EVALB does."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from fairseq_syntax.analysis.report.tables import format_table, to_json
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.bracket_report import CUT_OFF, report
from fairseq_syntax.metrics.tree_files import TreePair, read_pairs
from fairseq_syntax.syntax.conllu import is_conllu
from fairseq_syntax.syntax.tree import Tree

_SCORES = {"precision": "precision", "recall": "recall", "f1": "F1", "exact_match": "exact match"}
_SENTENCES = {
    "sentences": "Sentences",
    "scored": "Scored",
    "skipped": "Left out: no parse, or only punctuation",
    "word_errors": "Left out: the words differ",
    "tag_errors": "Left out: punctuation tags differ",
    "malformed": "Left out: malformed",
}
_OTHERS = {
    "average_crossing": "Crossing brackets a sentence",
    "no_crossing": "No crossing",
    "two_or_fewer_crossing": "At most two crossings",
    "tagging_accuracy": "Tagging accuracy",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("gold", type=Path, metavar="GOLD", help="a treebank, one tree a line, or a --tree-output")
    add("test", type=Path, metavar="TEST", help="likewise; (ROOT) stands for a failed parse")
    add("--gold-tags", action="store_true", help="put the gold tags on the test words first")
    add("--lowercase", action="store_true", help="ignore the words' case")
    add("--keep-labels", action="store_true", help="read the labels as they are written")
    add("--json", action="store_true", help="print JSON in place of the tables")


def run(args: argparse.Namespace) -> None:
    if is_conllu(args.gold) or is_conllu(args.test):
        raise InputError("evalb scores brackets; for CoNLL-U, use fairseq-syntax las")
    pairs = read_pairs(args.gold, args.test, args.keep_labels)
    if args.lowercase:
        pairs = [TreePair(_lowered(a), b and _lowered(b), line) for a, b, line in pairs]
    results = report(pairs, args.gold_tags)
    print(to_json(results) if args.json else "\n\n".join([*_tables(results), *_notes(results)]))


def _lowered(tree: Tree) -> Tree:
    return tree.with_words(map(str.lower, tree.words))


def _tables(results: dict[str, Any]) -> list[str]:
    columns = results, results[f"up_to_{CUT_OFF}_words"]
    unlabelled = [column["unlabelled"] for column in columns]
    summary = [
        [prefix + title, *(column[key] for column in source)]
        for prefix, titles, source in (
            ("", _SENTENCES, columns),
            ("Labelled ", _SCORES, columns),
            ("Unlabelled ", _SCORES, unlabelled),
            ("", _OTHERS, columns),
        )
        for key, title in titles.items()
    ]
    labels = [[label, *scores.values()] for label, scores in results["labels"].items()]
    return [
        format_table(["", "All", f"Up to {CUT_OFF} words"], summary),
        format_table(["Label", "Precision", "Recall", "F1", "Matched", "Gold", "Test"], labels),
    ]


def _notes(results: dict[str, Any]) -> list[str]:
    notes = []
    if lines := [str(sentence["line"]) for sentence in results["left_out"]]:
        shown = textwrap.shorten(", ".join(lines), 50)
        notes.append(f"No score counts the {len(lines):,} left out. Their lines in TEST: {shown}")
    if results["word_errors"] > results["scored"]:
        notes.append("If the words differ only in case, pass --lowercase.")
    if results["tag_errors"]:
        notes.append("--gold-tags scores the sentences whose punctuation tags differ.")
    return notes
