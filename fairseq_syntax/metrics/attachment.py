"""Attachment scores of dependency parses, by the scorer of the CoNLL 2018 shared task.

Punctuation counts, and a relation's subtype does not. Where two parses cut the text into different
words, only the words that they share can be right, and each score is an F1.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.conllu import format_graph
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
    """For one sentence. Parses of the same words need not have the same tokens."""
    test = replace(test, tokens=gold.tokens) if test.words == gold.words else test
    try:
        return count_in_text([gold], [test])
    except InputError:
        return AttachmentCounts(sentences=1, errors=1)


def count_in_text(golds: Sequence[Graph], tests: Sequence[Graph]) -> AttachmentCounts:
    """For parses that have the same `characters` in all, wherever their sentences end."""
    from udtools import udeval

    texts = ("".join(format_graph(g) for g in side if g.words) for side in (golds, tests))
    options = {"multiple_roots_okay": True}
    try:
        found = udeval.evaluate(*(udeval.load_conllu(io.StringIO(x), "", options) for x in texts))
    except (udeval.UDError, RecursionError) as error:
        raise InputError(f"the CoNLL 2018 scorer cannot take these parses: {error}") from None
    right = (found[name].correct for name in ("Words", "UPOS", "UAS", "LAS"))
    words = found["Words"]
    return AttachmentCounts(len(golds), 0, words.gold_total, words.system_total, *right)


def characters(graph: Graph) -> str:
    """What its tokens spell, without spaces."""
    return "".join(part for token in graph.tokens for part in token.text.split())
