"""The target's file of parses: bracketed trees, or dependencies that become headed trees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.syntax.brackets import TreeText, read_brackets_at, split_trees
from fairseq_syntax.syntax.conllu import GraphText, parse_graph_at, split_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_graph, to_tree
from fairseq_syntax.syntax.headed import count_lifted
from fairseq_syntax.syntax.tree import Tree

CUT = "labels cut, as NP-SBJ is to NP (see --keep-labels)"
EMPTY = "empty phrases left out (see --keep-labels)"
LIFTED = "crossing arcs lifted"
CHANGED = "parses that do not come back unchanged from their trees"


class Parse(NamedTuple):
    tree: Tree
    graph: Graph | None  # What the tree was made from.
    notes: list[str]


@dataclass(frozen=True)
class TargetParses:
    path: Path
    are_dependencies: bool
    keep_labels: bool = False

    def records(self) -> Iterator[TreeText]:
        if self.are_dependencies:
            return (TreeText(*record) for record in split_graphs(self.path))
        return split_trees(self.path)

    def read(self, record: TreeText) -> Parse:
        if self.are_dependencies and record.text:
            return convert(self.read_graph(record))
        tree, cut, empty = read_brackets_at(self.path, record, self.keep_labels)
        return Parse(tree, None, [CUT] * cut + [EMPTY] * empty)

    def read_graph(self, record: TreeText) -> Graph:
        return parse_graph_at(self.path, GraphText(record.line, record.text))


def convert(graph: Graph) -> Parse:
    """The headed tree, with notes on what the conversion did."""
    tree = to_tree(graph)
    back = replace(to_graph(tree, graph.text), tokens=graph.tokens, parser=graph.parser)
    notes = [LIFTED] * count_lifted(tree)
    if back != graph and not graph.is_fallback:
        notes.append(CHANGED)
    return Parse(tree, graph, notes)
