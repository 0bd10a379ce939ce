"""Parses given words with a tagger, behind the interface of fairseq's SequenceGenerator."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.word_syntax import WordSyntax
from fairseq_syntax.data.annotations.wordpieces import WordpieceBatch
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.results import Hypothesis, empty_hypothesis
from fairseq_syntax.generation.tagging.tagging import choose_rows
from fairseq_syntax.modules.tagging.tagger import Logits


class ParsingNetwork(Protocol):
    def score(self, graph: WordpieceBatch) -> Logits: ...


class OnePassParser:
    """A sample holds the words, in `gold`. Each gets one hypothesis, which has no score but 0."""

    def __init__(self, vocabulary: WordSyntax, options: SearchOptions) -> None:
        self.vocabulary, self.options = vocabulary, options
        self.eos = vocabulary.trees.words.eos()

    @torch.no_grad()
    def generate(
        self, models: Sequence[ParsingNetwork], sample: Mapping[str, Any], **_: Any
    ) -> list[list[Hypothesis]]:
        graph = sample["net_input"]["graph"]
        lengths: Tensor = (~graph["word_padding"]).sum(dim=1)
        found = choose_rows([model.score(graph) for model in models], lengths)
        return [[self._hypothesis(rows, gold.words)] for rows, gold in zip(found, sample["gold"])]

    def _hypothesis(self, rows: list[list[int]], words: Sequence[str]) -> Hypothesis:
        """An empty sentence has one row, for the word that BERT was given in its place."""
        codec, depth = self.vocabulary.trees.text, self.options.max_tree_depth
        tokens = [*(codec.word(f" {word}")[0] for word in words), self.eos]
        return empty_hypothesis(self.eos) | {
            "tokens": torch.tensor(tokens),
            "score": torch.zeros(()),
            "positional_scores": torch.zeros(len(tokens)),
            "text": " ".join(words),
            "tree": self.vocabulary.decode(rows[: len(words)], words, depth),
        }
