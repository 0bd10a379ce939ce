"""Sentences in which nouns become a model's unknown token.

Typed text never reaches a special token, so the nouns are replaced among the ids.
"""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import torch

from fairseq_syntax.data.annotations.annotation import COLUMNS
from fairseq_syntax.data.annotations.graph_encoder import EncodedGraph
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Node, Tree
from fairseq_syntax.tasks.decoding.raw_input import EncodedSentences, RawInput
from fairseq_syntax.text.spacing import space_like


@dataclass(frozen=True)
class Source:
    """A parsed sentence, and the order in which it loses its nouns.

    Attributes:
        spelling: the text, cut into spaced tokens, each with the place of its first word.
        nouns: places among the graph's words.
    """

    graph: Graph
    spelling: list[tuple[int, str]]
    nouns: list[int]

    @classmethod
    def draw(cls, graph: Graph, tags: Collection[str], seed: int) -> "Source":
        """The order depends on the seed and the sentence alone.

        A noun inside a multi-word token has no text of its own to replace, so it stays.
        """
        places = accumulate((token.size for token in graph.tokens), initial=0)
        tokens = dict(zip(places, graph.tokens))
        flat = Tree(tuple(Node(1, str(place), token.text) for place, token in tokens.items()))
        spelling = [(int(n.label), n.word or "") for n in space_like(flat, graph.text)[0].nodes]
        nouns = sorted({p for p, _ in spelling if tokens[p].size == 1 and graph.tags[p] in tags})
        random.Random(f"{seed} {graph.text}").shuffle(nouns)
        return cls(graph, spelling, nouns)

    def parts(self, count: int) -> list[tuple[str, bool]]:
        """The spaced text in runs, each with whether it is one of the first `count` nouns."""
        unknown = self.nouns[:count]
        runs = groupby(self.spelling, lambda token: token[0] if token[0] in unknown else None)
        return [("".join(text for _, text in run), noun is not None) for noun, run in runs]

    def text(self, count: int) -> str:
        """For a reader: the sentence with `<unk>` for each of those nouns."""
        parts = self.parts(count)
        return "".join(t.replace(t.strip(), "<unk>") if noun else t for t, noun in parts).strip()


def encode_sources(raw_input: RawInput, sources: Sequence[Source], count: int) -> EncodedSentences:
    """As `raw_input.encode`, with `count` nouns of each sentence unknown and its parse intact."""
    encoded = raw_input.encode([source.graph for source in sources])
    if not count:
        return encoded
    vocabularies = raw_input.vocabularies
    for index, source in enumerate(sources):
        encoded[index] = torch.tensor(_text_ids(vocabularies.source, source.parts(count)))
        if raw_input.needs_graphs:
            unknown = vocabularies.require_graphs().bert.spec.unknown
            graph, last = encoded.graphs[index], len(encoded[index]) - 1
            encoded.graphs[index] = _graph_ids(graph, source.nouns[:count], unknown, last)
    return encoded


def _text_ids(encoder: TextCodec, parts: list[tuple[str, bool]]) -> list[int]:
    """A noun keeps its space, as any word does that the dictionary lacks."""
    ids = []
    for text, is_unknown in parts:
        # The encoder takes a word with no characters for an unknown one.
        words = [" "] if is_unknown else encoder.split(text)
        if words and not text.startswith(" "):
            words[0] = words[0].removeprefix(" ")
        ids += [i for word in words for i in encoder.word(word)]
    return [*ids, encoder.dictionary.eos()]


def _graph_ids(graph: EncodedGraph, nouns: list[int], unknown: int, last: int) -> EncodedGraph:
    """Each noun becomes one piece. Anchors serve only alignments, so they just stay in range."""
    pieces, words, start = graph.pieces[:1], [], 1
    for word in range(len(graph.words) // COLUMNS):
        head, relation, size, anchor = graph.words[word * COLUMNS : (word + 1) * COLUMNS]
        ids = [unknown] if word in nouns else graph.pieces[start : start + size]
        pieces += ids
        words += [head, relation, len(ids), min(anchor, last)]
        start += size
    return EncodedGraph([*pieces, graph.pieces[-1]], words)
