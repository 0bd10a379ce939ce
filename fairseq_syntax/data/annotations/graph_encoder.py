"""Fills the word table that two annotations share, in preprocessing and at inference."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from fairseq_syntax.data.annotations.annotation import Columns, find_anchors
from fairseq_syntax.data.annotations.dependencies import Dependencies, DependencyBatch
from fairseq_syntax.data.annotations.wordpieces import WordpieceBatch, Wordpieces
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.syntax.graph import Graph


class EncodedGraph(NamedTuple):
    pieces: list[int]  # BERT's ids, between [CLS] and [SEP].
    words: list[int]  # The word table.


class GraphEncoder:
    """It reads a sentence for BERT."""

    def __init__(self, wordpieces: Wordpieces, dependencies: Dependencies | None) -> None:
        self.wordpieces, self.dependencies = wordpieces, dependencies
        self.bert, self.relations = wordpieces.bert, dependencies.relations if dependencies else ()

    def encode(self, sentence: Graph | Sequence[str], line: str, text: TextCodec) -> EncodedGraph:
        return encode_words(sentence, text.offsets(line), self.wordpieces, self.dependencies)


def encode_words(
    sentence: Graph | Sequence[str],
    offsets: list[int],
    wordpieces: Wordpieces | None,
    dependencies: Dependencies | None,
) -> EncodedGraph:
    """`sentence` is a parse or bare words. An empty one gets a word, to be attended to."""
    parse = sentence if isinstance(sentence, Graph) else Graph.chain(sentence)
    parse = parse if parse.words else Graph.chain([""])
    count = len(parse.words)
    arcs: Columns = range(count), [1] + [0] * (count - 1)  # The format's filler.
    if dependencies and isinstance(sentence, Graph):
        arcs = dependencies.encode(parse)
    pieces, sizes = wordpieces.encode(parse.words) if wordpieces else ([], [0] * count)
    return EncodedGraph(pieces, [*chain(*zip(*arcs, sizes, find_anchors(parse.tokens, offsets)))])


class GraphBatch(WordpieceBatch, DependencyBatch):
    """The two number the batch's words alike."""
