"""Sentences that were never preprocessed, encoded as the training data was."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from fairseq_syntax.data.graph_encoder import EncodedGraph
from fairseq_syntax.data.treebank import parser_input
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers import ParserSettings, load_dependency_parser
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.text import check_length, check_unicode, compose, split_words


class EncodedSentences(list[Tensor]):
    """Source tokens, as fairseq passes them around, with their graphs riding along."""

    graphs: list[EncodedGraph]
    words: list[list[str]]  # For a parser.


class RawInput:
    """Encodes text and parses, loading the parser when it is first needed.

    Args:
        needs_graphs: the model reads parses, so text without one is parsed.
        saved: the parser that the data was made with, if known.
        parser, model: the user's choice, in place of the saved one.
        is_parsing: the model is a parser, and a sentence's words are what lies between spaces.
    """

    def __init__(
        self,
        vocabularies: Vocabularies,
        needs_graphs: bool,
        saved: ParserSettings | None,
        parser: str | None,
        model: str | None,
        is_parsing: bool = False,
    ) -> None:
        self.is_parsing = is_parsing
        self.vocabularies = vocabularies
        self.needs_graphs = needs_graphs
        if parser and (not saved or saved.parser != parser):
            saved = ParserSettings(parser, vocabularies.folder.source)
        self.settings = replace(saved, model=model) if saved and model else saved

    def encode(self, sentences: Sequence[str | Graph]) -> EncodedSentences:
        source = self.vocabularies.source
        lines = [compose(s) if isinstance(s, str) else s.text for s in sentences]
        for line in lines:
            check_unicode(line)
            check_length(len(split_words(line)))
        encoded = EncodedSentences()
        if self.is_parsing:
            encoded.words = [split_words(line) for line in lines]
            sentences = [Graph.chain(words) for words in encoded.words]
            lines = [parser_input(words) for words in encoded.words]
        encoded += (torch.tensor(source.line(line)) for line in lines)
        if self.needs_graphs:
            unparsed = [line for s, line in zip(sentences, lines) if isinstance(s, str)]
            parses = iter(self.parse(unparsed) if unparsed else ())
            graphs = (next(parses) if isinstance(s, str) else s for s in sentences)
            encoder = self.vocabularies.require_graphs()
            encoded.graphs = [encoder.encode(g, line, source) for g, line in zip(graphs, lines)]
        return encoded

    @cached_property
    def parse(self) -> Callable[[Sequence[str]], list[Graph]]:
        """The dependency parser for raw text."""
        if not self.settings:
            raise InputError(
                "this model reads parses, and its data does not say which parser made them: pass "
                "--parser stanza or --parser hanlp (and --parser-model for a model of your own), "
                "or give CoNLL-U to fairseq-syntax translate"
            )
        return load_dependency_parser(self.settings)
