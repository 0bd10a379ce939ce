"""A parsed sentence to ids, the same way in preprocessing and at inference."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from fairseq_syntax.data.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.segmenter import SPACE, TextEncoder
from fairseq_syntax.syntax.graph import UNKNOWN_RELATION, Graph

COLUMNS = 4


class EncodedGraph(NamedTuple):
    """`words` is flat, with COLUMNS numbers for each word: its head (0 for the root), its relation,
    the number of its BERT pieces, and the place of the source token in which it begins."""

    pieces: list[int]  # BERT's ids, between [CLS] and [SEP].
    words: list[int]


@dataclass(frozen=True)
class GraphEncoder:
    """BERT's vocabulary and the relations'. The first relation stands for any unknown one."""

    bert: BertTokenizer
    relations: Sequence[str]

    @classmethod
    def build(cls, bert: BertTokenizer, relations: set[str]) -> "GraphEncoder":
        return cls(bert, [UNKNOWN_RELATION, *sorted(relations - {UNKNOWN_RELATION})])

    @cached_property
    def _relation_ids(self) -> dict[str, int]:
        return {relation: index for index, relation in enumerate(self.relations)}

    def encode(self, graph: Graph, line: str, text: TextEncoder) -> EncodedGraph:
        """An empty line gets one unknown word, so that there is always something to attend to."""
        graph = graph if graph.words else Graph.chain([""])
        pieces, words = [self.bert.spec.first], []
        anchors = _anchors(graph, line, text)
        for word, head, relation, anchor in zip(graph.words, graph.heads, graph.relations, anchors):
            ids = self.bert.word(word)
            pieces += ids
            words += [head, self._relation_ids.get(relation, 0), len(ids), anchor]
        return EncodedGraph([*pieces, self.bert.spec.last], words)


def _anchors(graph: Graph, line: str, text: TextEncoder) -> list[int]:
    """For each word, the source token in which it begins, found by counting all but spaces."""
    ends: list[int] = []
    start = 0
    for word in text.split(line):
        sizes = [len(text.dictionary[i].strip(SPACE)) for i in text.word(word)]
        end = start + _size(word)
        # An unknown piece does not show how much it stands for, so each word is measured anew.
        ends += [min(start + size, end) for size in accumulate(sizes[:-1])] + [end]
        start = end
    starts = accumulate((_size(token.text) for token in graph.tokens), initial=0)
    places = (min(bisect_right(ends, start), max(len(ends) - 1, 0)) for start in starts)
    return [place for token, place in zip(graph.tokens, places) for _ in range(token.size)]


def _size(text: str) -> int:
    return len("".join(text.split()))
