"""Pairs the trees of a gold file with those of a test file, whatever the layout of each."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import SPACES, read_lines
from fairseq_syntax.metrics import own_output
from fairseq_syntax.syntax.brackets import TreeText, arranged, parse_tree_at, split_trees
from fairseq_syntax.syntax.tree import Tree

_SAMPLE = 100  # Lines within which a log's first tree comes.


class TreePair(NamedTuple):
    gold: Tree
    test: Tree | None  # None if it is malformed.
    line: int  # Where the test tree begins.

    def lowered(self) -> "TreePair":
        gold, test = (t and t.with_words(map(str.lower, t.words)) for t in (self.gold, self.test))
        return TreePair(gold or Tree(), test, self.line)


class _Entry(NamedTuple):
    line: int
    tree: Tree | None
    is_blank: bool


def read_pairs(gold: Path, test: Path, keep_labels: bool = False) -> list[TreePair]:
    """Each file is a treebank, has one tree a line, or was written by any of our commands.

    Between trees of one line each, a blank line may be spacing or a failed parse. The reading that
    makes the files equally long is taken, and they are refused if two readings do.
    """
    golds = _readings(gold, read_lines(gold), False, keep_labels)
    tests = _readings(test, read_lines(test), True, keep_labels)
    while golds[-1][-1].is_blank:
        golds[-1].pop()
    pairings = [pairs for both in product(golds, tests) if (pairs := _pair(*both))]
    if any(pairs != pairings[0] for pairs in pairings):
        raise InputError(
            f"{gold} and {test} have blank lines in different places, which may be spacing or "
            "failed parses; write (ROOT) for a sentence that has no parse, and remove the others"
        )
    if pairings:
        return pairings[0]
    raise InputError(
        f"the files differ in length: {gold} has {len(golds[0]):,} trees and {test} has "
        f"{len(tests[0]):,}; write (ROOT) for a sentence that has no parse"
    )


def read_in_order(path: Path, lines: Iterable[str]) -> list[Tree]:
    """The trees in the lines of a file that one of our commands wrote."""
    return [entry.tree or Tree() for entry in _readings(path, lines, False, keep_labels=True)[0]]


def _pair(gold: list[_Entry], test: list[_Entry]) -> list[TreePair]:
    """Nothing, if either side has trees left over. Two blank lines are no sentence."""
    if not all(entry.is_blank for entry in (*gold[len(test) :], *test[len(gold) :])):
        return []
    return [
        TreePair(ours.tree or Tree(), theirs.tree, theirs.line)
        for ours, theirs in zip(gold, test)
        if not (ours.is_blank and theirs.is_blank)
    ]


def _readings(
    path: Path, lines: Iterable[str], forgiving: bool, keep_labels: bool
) -> list[list[_Entry]]:
    """The trees in input order; then, if blank lines could be failed parses, with those too."""
    records = _records(path, iter(lines), forgiving)
    filled = [record for record in records if record.text]
    if not filled:
        raise InputError(f"{path} holds no trees")
    if not (one_a_line := all(record.lines == 1 for record in records)):
        records = filled
    entries = [_parse(path, record, forgiving and one_a_line, keep_labels) for record in records]
    trees = [entry for entry in entries if not entry.is_blank]
    if all(entry.tree is None for entry in trees):  # No file of trees, then: say why.
        parse_tree_at(path, filled[0])
    return [trees, entries] if len(trees) < len(entries) else [trees]


def _records(path: Path, lines: Iterator[str], forgiving: bool) -> list[TreeText]:
    """Of a list, JSON or fairseq-interactive's output, these are each sentence's first tree."""
    first = [*islice(lines, _SAMPLE)]
    lines = chain(first, lines)
    if (kind := own_output.find_format(first)) in ("nbest", "json"):
        return [TreeText(*best) for best in own_output.read_best(path, lines, str(kind), "tree")]
    if not any(line.startswith("TREE-") for line in first):
        return _split(path, lines, forgiving)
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


def _parse(path: Path, record: TreeText, forgiving: bool, keep_labels: bool) -> _Entry:
    try:
        return _Entry(record.line, parse_tree_at(path, record, keep_labels), not record.text)
    except InputError:
        if not forgiving:
            raise
        return _Entry(record.line, None, False)
