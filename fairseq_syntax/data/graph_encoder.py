"""Fills the word table that two annotations share, in preprocessing and at inference."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from fairseq_syntax.data.annotation import COLUMNS as COLUMNS
from fairseq_syntax.data.codec import TextCodec
from fairseq_syntax.data.dependencies import Dependencies
from fairseq_syntax.data.wordpieces import Wordpieces
from fairseq_syntax.syntax.graph import Graph, Token


class EncodedGraph(NamedTuple):
    pieces: list[int]  # BERT's ids, between [CLS] and [SEP].
    words: list[int]  # The word table.


class GraphEncoder:
    def __init__(self, wordpieces: Wordpieces, dependencies: Dependencies) -> None:
        self.wordpieces, self.dependencies = wordpieces, dependencies
        self.bert, self.relations = wordpieces.bert, dependencies.relations

    def encode(self, sentence: Graph | Sequence[str], line: str, text: TextCodec) -> EncodedGraph:
        return self.encode_at(sentence, text.offsets(line))

    def encode_at(self, sentence: Graph | Sequence[str], offsets: list[int]) -> EncodedGraph:
        """`sentence` is a parse or bare words. An empty one gets a word, to be attended to."""
        if isinstance(sentence, Graph):
            parse = sentence if sentence.words else Graph.chain([""])
            words, tokens, columns = parse.words, parse.tokens, self.dependencies.encode(parse)
        else:
            words = (*sentence,) or ("",)
            tokens = tuple(Token(word, 1, True) for word in words)
            columns = range(len(words)), [1] + [0] * (len(words) - 1)  # The format's filler.
        pieces, own_columns = self.wordpieces.encode(words, tokens, offsets)
        return EncodedGraph(pieces, [*chain(*zip(*columns, *own_columns))])
