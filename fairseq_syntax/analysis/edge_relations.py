"""The relations that analyses count."""

from fairseq_syntax.syntax.graph import Graph

UNLABELLED = frozenset({"", "_"})


def edge_relations(graph: Graph) -> list[str]:
    """One for each word that has a head, without subtypes: `nsubj:pass` is `nsubj`."""
    return [name.partition(":")[0] for name, head in zip(graph.relations, graph.heads) if head]
