"""Attachment scores of dependency parses, as in the CoNLL 2018 shared task.

Punctuation counts, and a relation's subtype does not. Where two parses cut the text into different
words, only the words that they share can be right, and each score is an F1.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import add
from typing import NamedTuple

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


class _Word(NamedTuple):
    """Words count from 1 through a whole text, and head 0 is a root. The span is the token's."""

    number: int
    head: int
    relation: str
    tag: str
    form: str
    start: int
    end: int
    is_multiword: bool  # Whether its token is.


def count_attachments(gold: Graph, test: Graph) -> AttachmentCounts:
    """For one sentence. Parses of the same words need not have the same tokens."""
    test = replace(test, tokens=gold.tokens) if test.words == gold.words else test
    if characters(gold) != characters(test):
        return AttachmentCounts(sentences=1, errors=1)
    return count_in_text([gold], [test])


def count_in_text(golds: Sequence[Graph], tests: Sequence[Graph]) -> AttachmentCounts:
    """For parses that have the same `characters` in all, wherever their sentences end."""
    gold, test = _words(golds), _words(tests)
    pairs = [*_align(deque(gold), deque(test))]
    gold_number = {0: 0} | {found.number: right.number for right, found in pairs}
    attached = [(a, b) for a, b in pairs if a.head == gold_number.get(b.head)]
    return AttachmentCounts(
        sentences=len(golds),
        gold=len(gold),
        test=len(test),
        shared=len(pairs),
        tags=sum(a.tag == b.tag for a, b in pairs),
        heads=len(attached),
        labelled=sum(a.relation == b.relation for a, b in attached),
    )


def characters(graph: Graph) -> str:
    """What its tokens spell, without spaces."""
    return "".join(part for token in graph.tokens for part in token.text.split())


def _words(graphs: Sequence[Graph]) -> list[_Word]:
    words: list[_Word] = []
    end = 0
    for graph in graphs:
        before = len(words)
        for token in graph.tokens:
            text, is_multiword = "".join(token.text.split()), token.size > 1
            start, end = end, end + len(text)
            for i in range(len(words) - before, len(words) - before + token.size):
                head = graph.heads[i] and before + graph.heads[i]
                form = graph.words[i] if is_multiword else text
                labels = graph.relations[i].partition(":")[0], graph.tags[i], form.lower()
                words.append(_Word(len(words) + 1, head, *labels, start, end, is_multiword))
    return words


def _align(gold: deque[_Word], test: deque[_Word]) -> Iterator[tuple[_Word, _Word]]:
    """Words match if their spans do. Around a multiword token, they are matched by their forms."""
    while gold and test:
        if gold[0].is_multiword or test[0].is_multiword:
            yield from _common_subsequence(*_take_multiword_span(gold, test))
        elif (gold[0].start, gold[0].end) == (test[0].start, test[0].end):
            yield gold.popleft(), test.popleft()
        else:
            min(gold, test, key=lambda side: side[0].start).popleft()


def _take_multiword_span(*sides: deque[_Word]) -> list[list[_Word]]:
    """Take each side's words up to the end of a chain of overlapping multiword tokens."""
    first, other = sides if sides[0][0].is_multiword else sides[::-1]
    end = first[0].end
    if not other[0].is_multiword and other[0].start < first[0].start:
        other.popleft()
    taken: list[list[_Word]] = [[], []]
    while any(s[0].start < end if s[0].is_multiword else s[0].end <= end for s in sides if s):
        _, index = min((side[0].start, index) for index, side in enumerate(sides) if side)
        taken[index].append(word := sides[index].popleft())
        if word.is_multiword:
            end = max(end, word.end)
    return taken


def _common_subsequence(gold: list[_Word], test: list[_Word]) -> Iterator[tuple[_Word, _Word]]:
    """The longest one. Where there is a choice, a gold word is passed over first."""
    longest = Counter[tuple[int, int]]()  # Its length from each two places on.
    for i, j in product(reversed(range(len(gold))), reversed(range(len(test)))):
        diagonal = longest[i + 1, j + 1] + (gold[i].form == test[j].form)
        longest[i, j] = max(diagonal, longest[i + 1, j], longest[i, j + 1])
    i = j = 0
    while longest[i, j]:
        if gold[i].form == test[j].form:
            yield gold[i], test[j]
            i, j = i + 1, j + 1
        elif longest[i + 1, j] == longest[i, j]:
            i += 1
        else:
            j += 1
