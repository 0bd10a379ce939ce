"""Pairs the trees of a gold file with those of a test file, whatever the layout of each."""

import re
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics import own_output
from fairseq_syntax.syntax.brackets import TreeText, parse_tree_at, split_trees
from fairseq_syntax.syntax.text import SPACES, read_lines
from fairseq_syntax.syntax.tree import Tree

_NUMBERED = re.compile(r"(?P<id>\d{1,9})(?:\t(?P<text>.*)|$)")
_SAMPLE = 100  # Lines that show a file's format.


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

    Between trees of one line each, a blank line may be spacing or a failed parse. Of the readings
    that make the files equally long, the one in which most sentences agree is taken.
    """
    golds, tests = _readings(gold, False, keep_labels), _readings(test, True, keep_labels)
    if pairings := [pairs for both in product(golds, tests) if (pairs := _pair(*both))]:
        return max(pairings, key=_agreement)
    raise InputError(
        f"the files differ in length: {gold} has {len(golds[0]):,} trees and {test} has "
        f"{len(tests[0]):,}; write (ROOT) for a sentence that has no parse"
    )


def read_in_order(path: Path) -> list[Tree]:
    """The trees that one of our commands wrote."""
    return [entry.tree or Tree() for entry in _readings(path, False, keep_labels=True)[0]]


def _pair(gold: list[_Entry], test: list[_Entry]) -> list[TreePair]:
    """Nothing, if either side has trees left over. Two blank lines are no sentence."""
    if not all(entry.is_blank for entry in (*gold[len(test) :], *test[len(gold) :])):
        return []
    return [
        TreePair(ours.tree or Tree(), theirs.tree, theirs.line)
        for ours, theirs in zip(gold, test)
        if not (ours.is_blank and theirs.is_blank)
    ]


def _agreement(pairs: list[TreePair]) -> int:
    return sum(test is not None and gold.words == test.words for gold, test, _ in pairs)


def _readings(path: Path, forgiving: bool, keep_labels: bool) -> list[list[_Entry]]:
    """The trees in input order; then, if blank lines could be failed parses, with those too."""
    records = _from_output(path) or _split(path, forgiving)
    filled = [record for record in records if record.text]
    if not filled:
        raise InputError(f"{path} holds no trees")
    one_a_line = all(record.lines == 1 for record in records)
    if _NUMBERED.fullmatch(filled[0].text):
        records = _in_input_order(path, filled)
    elif not one_a_line:
        records = filled
    entries = [_parse(path, record, forgiving and one_a_line, keep_labels) for record in records]
    trees = [entry for entry in entries if not entry.is_blank]
    if all(entry.tree is None for entry in trees):  # No file of trees, then: say why.
        parse_tree_at(path, next(record for record in records if record.text))
    return [trees, entries] if len(trees) < len(entries) else [trees]


def _from_output(path: Path) -> list[TreeText]:
    """Each sentence's best tree, if the file is a list, JSON, or fairseq-interactive's output."""
    if not path.is_file():  # A pipe cannot be read again.
        return []
    first = [*islice(read_lines(path), _SAMPLE)]
    if (kind := own_output.find_format(first)) in ("nbest", "json"):
        found = own_output.read_best(path, read_lines(path), str(kind), "tree")
        return [TreeText(*best) for best in found]
    if not any(line.startswith("TREE-") for line in first):
        return []
    best: dict[str, TreeText] = {}
    for number, line in enumerate(read_lines(path), 1):
        if line.startswith("TREE-"):
            best.setdefault(line.partition("\t")[0], TreeText(number, line.removeprefix("TREE-")))
    return [*best.values()]


def _split(path: Path, forgiving: bool) -> list[TreeText]:
    """Unbalanced brackets spoil only their own tree if each tree has a line to itself."""
    try:
        return list(split_trees(path))
    except InputError:
        if not forgiving or not path.is_file():  # A pipe cannot be read again.
            raise
        lines = [line.rstrip(SPACES) for line in read_lines(path)]
        if any(line.startswith((" ", "\t", ")")) for line in lines):
            raise
        return [TreeText(number, line) for number, line in enumerate(lines, 1)]


def _parse(path: Path, record: TreeText, forgiving: bool, keep_labels: bool) -> _Entry:
    try:
        return _Entry(record.line, parse_tree_at(path, record, keep_labels), not record.text)
    except InputError:
        if not forgiving:
            raise
        return _Entry(record.line, None, False)


def _in_input_order(path: Path, records: list[TreeText]) -> list[TreeText]:
    by_id: dict[int, TreeText] = {}
    for line, text, _ in records:
        if not (match := _NUMBERED.fullmatch(text)):
            raise InputError.at(path, line, "expected a sentence's id, a tab and its tree")
        if (index := int(match["id"])) in by_id:
            problem = f"sentence {index} already has a tree, on line {by_id[index].line}"
            raise InputError.at(path, line, problem)
        by_id[index] = TreeText(line, match["text"] or "()")
    if missing := [index for index in range(len(by_id)) if index not in by_id]:
        raise InputError(
            f"{path} has no tree for sentence {missing[0]}, counted from 0; "
            "the run was cut short, was one shard, or skipped long inputs"
        )
    return [by_id[index] for index in range(len(by_id))]
