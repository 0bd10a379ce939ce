"""Attachment scores of dependency parses, as in the CoNLL 2018 shared task.

Punctuation counts, and a relation's subtype does not. Where two parses cut the text into different
words, only the words that they share can be right, and each score is an F1.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import add

from fairseq_syntax.syntax.cut_text import count_characters
from fairseq_syntax.syntax.graph import Graph


@dataclass(frozen=True)
class AttachmentCounts:
    """Counts that add up over sentences."""

    sentences: int = 0
    errors: int = 0  # Sentences that are left out, since the two parses are of different texts.
    gold: int = 0
    test: int = 0
    shared: int = 0  # Words that both have; and of those, the ones with the right
    tags: int = 0  # part of speech,
    heads: int = 0  # head,
    labelled: int = 0  # and head and relation.

    def __add__(self, other: "AttachmentCounts") -> "AttachmentCounts":
        return AttachmentCounts(*map(add, vars(self).values(), vars(other).values()))

    def scores(self) -> dict[str, float]:
        right = {"words": self.shared, "upos": self.tags, "uas": self.heads, "las": self.labelled}
        return {name: 200 * n / max(self.gold + self.test, 1) for name, n in right.items()}


def count_attachments(gold: Graph, test: Graph) -> AttachmentCounts:
    if (twins := _align(gold, test)) is None:
        return AttachmentCounts(sentences=1, errors=1)
    pairs = [(ours - 1, theirs - 1) for theirs, ours in twins.items() if theirs]
    attached = [(i, j) for i, j in pairs if twins.get(test.heads[j]) == gold.heads[i]]
    return AttachmentCounts(
        sentences=1,
        gold=len(gold.words),
        test=len(test.words),
        shared=len(pairs),
        tags=sum(gold.tags[i] == test.tags[j] for i, j in pairs),
        heads=len(attached),
        labelled=sum(_kind(gold.relations[i]) == _kind(test.relations[j]) for i, j in attached),
    )


def _align(gold: Graph, test: Graph) -> dict[int, int] | None:
    """The gold word of each test word that has one. Both count from 1, and 0 is the root."""
    if gold.words == test.words:
        return {word: word for word in range(len(gold.words) + 1)}
    if _characters(gold) != _characters(test):
        return None
    ours, theirs = _places(gold), _places(test)
    return {0: 0} | {word: ours[place] for place, word in theirs.items() if place in ours}


def _places(graph: Graph) -> dict[tuple[int, int, int], int]:
    """Each word, by its span of characters. Words that do not spell their token share its span."""
    places: dict[tuple[int, int, int], int] = {}
    start = done = 0
    for token in graph.tokens:
        words, end = graph.words[done : done + token.size], start + count_characters(token.text)
        spans = [(start, end, part) for part in range(token.size)]
        if "".join(words) == token.text:
            ends = accumulate(map(count_characters, words), initial=start)
            spans = [(a, b, 0) for a, b in pairwise(ends)]
        places |= {span: word for word, span in enumerate(spans, done + 1)}
        start, done = end, done + token.size
    return places


def _characters(graph: Graph) -> str:
    return "".join(part for token in graph.tokens for part in token.text.split())


def _kind(relation: str) -> str:
    return relation.partition(":")[0]
