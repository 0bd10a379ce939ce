"""Parsing into dependencies. To the models, those are headed trees."""

from dataclasses import replace

from fairseq.tasks import register_task
from torch import Tensor

from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.syntax.conllu import GraphText, parse_graph_at
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import join_spaced
from fairseq_syntax.tasks.base import Sample
from fairseq_syntax.tasks.constituency_parsing import (
    ConstituencyParsingConfig,
    ConstituencyParsingTask,
)


@register_task("dependency_parsing", dataclass=ConstituencyParsingConfig)
class DependencyParsingTask(ConstituencyParsingTask):
    """Trains on a CoNLL-U treebank, and validates by UAS and LAS. A batch's `gold` are graphs."""

    name = "dependency_parsing"

    def read_gold(self, stored: Tensor) -> Graph:
        block = bytes(stored.tolist()).decode().rstrip("\n")
        return join_spaced(parse_graph_at(self.folders[0].path, GraphText(1, block)))

    def unparsed(self, words: list[str]) -> Graph:
        return Graph.chain(words)

    def graph_of(self, hypothesis: Hypothesis, sample: Sample, place: int) -> Graph:
        """With the given words, tokens and text, unless free decoding has changed the words."""
        graph, given = super().graph_of(hypothesis, sample, place), sample["gold"][place]
        if graph.words != given.words:
            return graph
        words = tuple(word.replace("\u00a0", " ") for word in given.words)
        return replace(graph, words=words, tokens=given.tokens, text=given.text)
