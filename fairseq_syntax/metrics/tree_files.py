"""Pairs the trees of a gold file with those of a test file, whatever the layout of each."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import SPACES, read_lines
from fairseq_syntax.metrics import own_output
from fairseq_syntax.syntax.brackets import TreeText, arranged, parse_tree_at, split_trees
from fairseq_syntax.syntax.tree import Tree

_LOG_START = 100  # A log's first tree comes within this many lines.


class TreePair(NamedTuple):
    gold: Tree
    test: Tree | None  # None if it is malformed.
    line: int  # Where the test tree begins.


def read_pairs(gold: Path, test: Path, keep_labels: bool = False) -> list[TreePair]:
    """Each file is a treebank, has one tree a line, or was written by any of our commands.

    Blank lines are spacing, except that they are failed parses in a test file with too few trees.
    """
    gold_records = _records(gold, read_lines(gold))
    test_records = _records(test, read_lines(test), forgiving=True)
    gold_places, test_places = _places(gold_records), _places(test_records)
    golds = [parse_tree_at(gold, gold_records[place], keep_labels) for place in gold_places]
    tests = [_parse_test(test, record, keep_labels) for record in test_records]
    if all(tests[place] is None for place in test_places):  # This is no file of trees: say why.
        parse_tree_at(test, test_records[test_places[0]])

    gold_lines = gold_places[-1] + 1
    fits_by_line = test_places[-1] < gold_lines <= len(tests)
    if fits_by_line and gold_lines == len(golds):
        test_places = gold_places
    elif fits_by_line and test_places != gold_places:
        raise InputError(
            f"{gold} and {test} have blank lines in different places, which may be spacing or "
            "failed parses; write (ROOT) for a sentence that has no parse, and remove the others"
        )
    if len(test_places) != len(golds):
        raise InputError(
            f"the files differ in length: {gold} has {len(golds):,} trees and {test} has "
            f"{len(test_places):,}; write (ROOT) for a sentence that has no parse"
        )
    return [TreePair(tree, tests[p], test_records[p].line) for tree, p in zip(golds, test_places)]


def read_in_order(path: Path, lines: Iterable[str]) -> list[Tree]:
    """The trees in the lines of a file that one of our commands wrote."""
    return [parse_tree_at(path, r, keep_labels=True) for r in _records(path, iter(lines)) if r.text]


def _places(records: list[TreeText]) -> list[int]:
    return [place for place, record in enumerate(records) if record.text]


def _records(path: Path, lines: Iterator[str], forgiving: bool = False) -> list[TreeText]:
    """Each sentence's first tree, in input order. With one tree a line, blank lines stay."""
    start = [*islice(lines, _LOG_START)]
    lines = chain(start, lines)
    if (kind := own_output.find_format(start)) in ("nbest", "json"):
        records = [TreeText(*best) for best in own_output.read_best(path, lines, str(kind), "tree")]
    elif any(line.startswith("TREE-") for line in start):
        records = _from_log(path, lines)
    else:
        records = _split(path, lines, forgiving)
    if not _places(records):
        raise InputError(f"{path} holds no trees")
    one_a_line = all(record.lines == 1 for record in records)
    return [record for record in records if record.text or one_a_line]


def _from_log(path: Path, lines: Iterable[str]) -> list[TreeText]:
    best: dict[str, TreeText] = {}
    for number, line in enumerate(lines, 1):
        if line.startswith("TREE-"):
            best.setdefault(line.partition("\t")[0], TreeText(number, line.removeprefix("TREE-")))
    return [*arranged(path, iter(best.values()))]


def _split(path: Path, lines: Iterable[str], forgiving: bool) -> list[TreeText]:
    """Unbalanced brackets spoil only their own tree if each tree has a line to itself."""
    try:
        return [*split_trees(path, lines)]
    except InputError:
        if not forgiving or not path.is_file():  # A pipe cannot be read again.
            raise
        lines = [line.rstrip(SPACES) for line in read_lines(path)]
        if any(line.startswith((" ", "\t", ")")) for line in lines):
            raise
        return [*arranged(path, (TreeText(number, line) for number, line in enumerate(lines, 1)))]


def _parse_test(path: Path, record: TreeText, keep_labels: bool) -> Tree | None:
    try:
        return parse_tree_at(path, record, keep_labels)
    except InputError:
        if record.lines > 1:
            raise
        return None
