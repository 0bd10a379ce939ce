"""Sentences that were never preprocessed, encoded as the training data was."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.graph_encoder import EncodedGraph
from fairseq_syntax.data.datasets import InMemoryDataset
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import check_length, check_unicode, compose, split_words
from fairseq_syntax.parsers import ParserSettings, load_dependency_parser
from fairseq_syntax.preprocessing.treebank import parser_input
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.text.spacing import spell_like


class EncodedSentences(list[Tensor]):
    """Source tokens, as fairseq passes them around, with their graphs riding along."""

    graphs: list[EncodedGraph]
    words: list[list[str]]  # For a parser.
    fallbacks: Collection[int] = ()  # The places of those whose parse is only a chain of words.

    def datasets(self) -> list[InMemoryDataset]:
        """BERT's ids and the word tables, as a data folder has them."""
        return [InMemoryDataset(map(torch.tensor, ids)) for ids in zip(*self.graphs)]


@dataclass
class RawInput:
    """Encodes text and parses, loading the parser when it is first needed.

    Attributes:
        models: those that it encodes for.
        settings: the source's parser, if one is known.
        is_parsing: the model is a parser, and a sentence's words are what lies between spaces.
    """

    vocabularies: Vocabularies
    models: nn.ModuleList
    settings: ParserSettings | None
    is_parsing: bool

    @property
    def needs_graphs(self) -> bool:
        """Whether BERT reads the source's words."""
        return Needs.SOURCE_WORDPIECES in Needs.of(self.models)

    @property
    def needs_parser(self) -> bool:
        """BERT alone can do without one, but gets the words that it was trained on if it can."""
        has_parser = self.settings and self.vocabularies.dependencies and self.needs_graphs
        return bool(has_parser) or Needs.SOURCE_DEPENDENCIES in Needs.of(self.models)

    def encode(self, sentences: Sequence[str | Graph]) -> EncodedSentences:
        source = self.vocabularies.source
        lines = [compose(s) if isinstance(s, str) else s.text for s in sentences]
        for line in lines:
            check_unicode(line)
            check_length(len(split_words(line)))
        encoded = EncodedSentences()
        if self.is_parsing:
            encoded.words = [split_words(line) for line in lines]
            lines = [parser_input(words) for words in encoded.words]
        encoded += (torch.tensor(source.line(line)) for line in lines)
        if self.needs_graphs:
            encoder = self.vocabularies.require_graphs()
            words = encoded.words if self.is_parsing else self._words(sentences, lines)
            encoded.graphs = [encoder.encode(w, line, source) for w, line in zip(words, lines)]
            encoded.fallbacks = {n for n, w in enumerate(words) if getattr(w, "is_fallback", False)}
        return encoded

    def _words(self, sentences: Sequence[str | Graph], lines: list[str]) -> list[Graph | list[str]]:
        if not self.vocabularies.dependencies:
            return [*map(split_words, lines)]
        raw = [line for s, line in zip(sentences, lines) if isinstance(s, str)]
        words: Iterator[Any] = iter(
            self.parse(raw) if raw and self.needs_parser else map(split_words, raw)
        )
        return [next(words) if isinstance(s, str) else _respelt(s) for s in sentences]

    @cached_property
    def parse(self) -> Callable[[Sequence[str]], list[Graph]]:
        """The dependency parser for raw text, on the models' device."""
        if not self.settings:
            raise InputError(
                "this model reads parses, and its data does not say which parser made them: pass "
                "--parser stanza, hanlp or spacy (and --parser-model for a model of your own), "
                "or give CoNLL-U to fairseq-syntax translate"
            )
        weight = next(self.models.parameters(), torch.empty(0))
        return load_dependency_parser(
            self.settings, str(weight.device) if weight.is_cuda else "cpu"
        )


def _respelt(graph: Graph) -> Graph:
    """As in preprocessing, the text's spelling wins."""
    with suppress(InputError):
        return spell_like(graph, graph.text)
    return graph
