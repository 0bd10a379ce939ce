"""The relations that analyses count."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairseq_syntax.syntax.graph import Graph

UNLABELLED = frozenset({"", "_"})


def edge_relations(graph: Graph) -> list[str]:
    """One for each word that has a head, without subtypes: `nsubj:pass` is `nsubj`."""
    return [name.partition(":")[0] for name, head in zip(graph.relations, graph.heads) if head]


def relation_members(graphs: Sequence[Graph]) -> dict[str, np.ndarray]:
    """For each relation, the commonest first: whether each sentence has it. No fallback has any."""
    held = [set() if g.is_fallback else {*edge_relations(g)} - UNLABELLED for g in graphs]
    counts = Counter(name for names in held for name in names)
    commonest = sorted(counts, key=lambda name: (-counts[name], name))
    return {name: np.array([name in names for names in held]) for name in commonest}
