"""Bracket scores as EVALB gives them with COLLINS.prm.

Unlike EVALB, we count no outer bracket, whether it is labelled ROOT, TOP or nothing.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

from fairseq_syntax.syntax.tree import ROOT, Node, Tree

_DELETED = {ROOT, "TOP", "-NONE-", ",", ":", "``", "''", "."}
_SAME_AS = {"PRT": "ADVP"}


class Bracket(NamedTuple):
    """A phrase over the words `start` to `end - 1`, punctuation not counted."""

    label: str
    start: int
    end: int


@dataclass(frozen=True)
class BracketCounts:
    """Counts that add up over sentences. Errors and skipped sentences add no brackets or words."""

    matched: int = 0
    gold: int = 0
    test: int = 0
    sentences: int = 0  # All of them, scored or not.
    exact: int = 0
    skipped: int = 0  # The test tree has no words, or only punctuation.
    errors: int = 0  # The words differ once punctuation is deleted, or the tree is malformed.
    tag_errors: int = 0  # Errors with the right words: the tags disagree on what is punctuation.
    malformed: int = 0  # Errors where the test tree could not be read.
    crossing: int = 0  # Test brackets that cross a gold one.
    uncrossed: int = 0  # Sentences with no such bracket,
    barely_crossed: int = 0  # and with at most two.
    words: int = 0
    right_tags: int = 0

    def __add__(self, other: "BracketCounts") -> "BracketCounts":
        return BracketCounts(*map(add, vars(self).values(), vars(other).values()))

    @property
    def scored(self) -> int:
        return self.sentences - self.errors - self.skipped

    @property
    def word_errors(self) -> int:
        """Errors where the two trees really hold different words."""
        return self.errors - self.tag_errors - self.malformed

    @property
    def f1(self) -> float:
        return percent(2 * self.matched, self.gold + self.test)


def count_brackets(gold: Tree, test: Tree, labelled: bool = True) -> BracketCounts:
    """The counts of one sentence. Each tree's own tags say which of its words are punctuation."""
    gold_words, gold_brackets = _read(gold, labelled)
    test_words, test_brackets = _read(test, labelled)
    if not test_words:
        return BracketCounts(sentences=1, skipped=1)
    if [node.word for node in gold_words] != [node.word for node in test_words]:
        return BracketCounts(sentences=1, errors=1, tag_errors=int(gold.words == test.words))
    crossing = _count_crossing(gold_brackets, test_brackets)
    return BracketCounts(
        matched=(gold_brackets & test_brackets).total(),
        gold=gold_brackets.total(),
        test=test_brackets.total(),
        sentences=1,
        exact=int(gold_brackets == test_brackets),
        crossing=crossing,
        uncrossed=int(crossing == 0),
        barely_crossed=int(crossing <= 2),
        words=len(gold_words),
        right_tags=sum(a.label == b.label for a, b in zip(gold_words, test_words)),
    )


def count_by_label(gold: Tree, test: Tree) -> dict[str, BracketCounts]:
    """`matched`, `gold` and `test` of each label, for a sentence that `count_brackets` scores."""
    gold_brackets, test_brackets = _read(gold)[1], _read(test)[1]
    counts: dict[str, BracketCounts] = defaultdict(BracketCounts)
    for bracket in gold_brackets | test_brackets:
        in_gold, in_test = gold_brackets[bracket], test_brackets[bracket]
        counts[bracket.label] += BracketCounts(min(in_gold, in_test), in_gold, in_test)
    return dict(counts)


def with_gold_tags(gold: Tree, test: Tree) -> Tree:
    """The test tree with the gold tags, or as it is if its words are not the gold ones."""
    if gold.words != test.words:
        return test
    tags = (node.label for node in gold.nodes if node.word is not None)
    return Tree(tuple(n if n.word is None else n._replace(label=next(tags)) for n in test.nodes))


def _read(tree: Tree, labelled: bool = True) -> tuple[list[Node], Counter[Bracket]]:
    """The words that are not punctuation, and the brackets over them."""
    words: list[Node] = []
    brackets: Counter[Bracket] = Counter()
    open_phrases: list[tuple[Node, int]] = []
    for node in (*tree.nodes, Node(0, ROOT)):  # The last closes every phrase.
        while open_phrases and open_phrases[-1][0].depth >= node.depth:
            (_, label, _), start = open_phrases.pop()
            if start < len(words) and label not in _DELETED:
                label = _SAME_AS.get(label, label) if labelled else ""
                brackets[Bracket(label, start, len(words))] += 1
        if node.word is None:
            open_phrases.append((node, len(words)))
        elif node.label not in _DELETED:
            words.append(node)
    return words, brackets


def _count_crossing(gold: Counter[Bracket], test: Counter[Bracket]) -> int:
    spans = {(start, end) for _, start, end in gold}
    return sum(
        count
        for (_, start, end), count in test.items()
        if (start, end) not in spans
        and any(a < start < b < end or start < a < end < b for a, b in spans)
    )


def percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
