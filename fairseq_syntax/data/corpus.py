"""Reads the files of one prefix side by side, and checks that they belong together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.brackets import TreeText, parse_tree_at, split_trees
from fairseq_syntax.syntax.spacing import guess_line, space_like
from fairseq_syntax.syntax.text import check_length, read_lines, split_words
from fairseq_syntax.syntax.tree import Tree

EMPTY_LINE = "empty line"
FAILED_PARSE = "failed parse"
RESPELT = "tree respelt to fit its line"
GUESSED = "spacing guessed, with no raw line"


class Record(NamedTuple):
    """What each file holds for one sentence pair, unchecked. None where there is no such file."""

    number: int
    source: str
    target: str | None
    tree: TreeText | None


class Pair(NamedTuple):
    """A checked sentence pair. `tree` is spaced; `note` says what was unusual, if anything."""

    number: int
    source: str
    target: str | None
    tree: Tree | None
    note: str | None


@dataclass(frozen=True)
class Corpus:
    """The files of one split."""

    source: Path
    target: Path | None
    trees: Path | None
    target_lang: str
    size: int
    blank_trees_count: bool

    @classmethod
    def find(
        cls, prefix: str, source_lang: str, target_lang: str, trees: bool, is_test: bool
    ) -> "Corpus":
        """Find the files and count their sentences. Test data may be a source alone."""
        source = _find(f"{prefix}.{source_lang}", required=True)
        assert source
        tree_file = _find(f"{prefix}.{target_lang}.tree", not is_test) if trees else None
        target = _find(f"{prefix}.{target_lang}", required=not is_test and not tree_file)

        size = sum(1 for _ in read_lines(source))
        if size == 0:
            raise InputError(f"{source} is empty")
        if target and (lines := sum(1 for _ in read_lines(target))) != size:
            raise InputError(f"{source} has {size} lines, but {target} has {lines}")
        blanks_count = False
        if tree_file:
            # A blank line parts two trees, unless the count shows that it stands for a sentence.
            records = Counter(bool(record.text) for record in split_trees(tree_file))
            blanks_count = records[True] != size
            if blanks_count and records.total() != size:
                raise InputError(
                    f"{source} has {size} lines, but {tree_file} has {records[True]} trees"
                )
        return cls(source, target, tree_file, target_lang, size, blanks_count)

    def chunks(self, size: int) -> Iterator[list[Record]]:
        """The records, `size` at a time."""
        targets: Iterable[str | None] = read_lines(self.target) if self.target else repeat(None)
        trees: Iterable[TreeText | None] = repeat(None)
        if self.trees:
            trees = (t for t in split_trees(self.trees) if t.text or self.blank_trees_count)
        records = map(Record, range(1, self.size + 1), read_lines(self.source), targets, trees)
        while chunk := list(islice(records, size)):
            yield chunk

    def check(self, record: Record) -> Pair:
        """Parse the record's tree and fit it to its line."""
        number, source, target, _ = record
        for path, line in ((self.source, source), (self.target, target)):
            try:
                check_length(len(split_words(line or "")))
            except InputError as error:
                raise InputError.at(str(path), number, error) from None
        tree = note = None
        if self.trees and record.tree:
            tree = parse_tree_at(self.trees, record.tree)
            if target is None:
                target, note = guess_line(tree, self.target_lang), GUESSED
            if not tree.nodes:
                tree, note = Tree.flat(split_words(target)), FAILED_PARSE
            try:
                tree, respelt = space_like(tree, target)
            except InputError as error:
                problem = f"{error} ({self.target}, line {number}). Is one file shifted?"
                raise InputError.at(self.trees, record.tree.line, problem) from None
            note = RESPELT if respelt else note
        if not source.strip() or (target is not None and not target.strip()):
            note = EMPTY_LINE
        return Pair(number, source, target, tree, note)


def _find(name: str, required: bool) -> Path | None:
    path = next((path for path in (Path(name), Path(f"{name}.gz")) if path.is_file()), None)
    if required and not path:
        raise InputError(f"there is no file {name}")
    return path
