"""A treebank as the probe's training, validation and test parts."""

import logging
import random
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import Data

from fairseq_syntax.analysis.bert_reader import BertReader
from fairseq_syntax.analysis.edge_relations import UNLABELLED, edge_relations
from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.conllu import parse_graph_at, split_graphs
from fairseq_syntax.syntax.graph import Graph

logger = logging.getLogger(__name__)

_HELD_OUT = 10  # One sentence in so many goes to each part that has no file.

# A Data is one sentence: word vectors `x` [words, C], `edge_index` [2, E] as (head, dependent),
# and each edge's relation `y` [E].
Parts = dict[str, list[Data]]


def read_parts(
    train: Path, valid: Path | None, test: Path | None, seed: int
) -> dict[str, list[Graph]]:
    """A part that has no file is a tenth of `train`, drawn at random."""
    rest = _read_labelled(train)
    size = len(rest) // _HELD_OUT
    if not size and not (valid and test):
        raise InputError(
            f"{train} is too small to split: it has {len(rest)} parsed sentences, "
            f"and {_HELD_OUT} is the least"
        )
    random.Random(seed).shuffle(rest)
    parts = {}
    for name, path in (("valid", valid), ("test", test)):
        parts[name] = _read_labelled(path) if path else [rest.pop() for _ in range(size)]
    return {"train": rest} | parts


def encode_parts(graphs: dict[str, list[Graph]], reader: BertReader) -> tuple[Parts, list[str]]:
    """The parts, standardised by the training words, and the relations that `y` indexes.

    The training part's relations come first, so that the other parts do not shape the probe.
    """
    every = (name for part in graphs.values() for graph in part for name in edge_relations(graph))
    relations = [*dict.fromkeys(every)]
    vectors = {name: reader.word_vectors(part) for name, part in graphs.items()}
    deviation, mean = torch.std_mean(torch.cat(vectors["train"]), dim=0)

    def encode(graph: Graph, words: Tensor) -> Data:
        edges = [(head - 1, word) for word, head in enumerate(graph.heads) if head]
        return Data(
            x=words.sub_(mean).div_(deviation + 1e-6),
            edge_index=torch.tensor(edges).T,
            y=torch.tensor([relations.index(name) for name in edge_relations(graph)]),
        )

    return {name: [*map(encode, part, vectors[name])] for name, part in graphs.items()}, relations


def labels_of(part: list[Data]) -> Tensor:
    """The relation [E] of each edge, in order."""
    return torch.cat([sentence.y for sentence in part])


def shuffle_labels(part: list[Data], seed: int) -> list[Data]:
    """The same sentences, with the relations dealt out anew among all their edges."""
    labels = labels_of(part)
    labels = labels[torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))]
    dealt = labels.split([sentence.num_edges for sentence in part])
    return [Data(x=s.x, edge_index=s.edge_index, y=y) for s, y in zip(part, dealt)]


def _read_labelled(path: Path) -> list[Graph]:
    graphs = []
    for record in (records := [*split_graphs(path)]):
        graph = parse_graph_at(path, record)
        if UNLABELLED & set(edge_relations(graph)):
            raise InputError.at(path, record.line, "a word of this sentence has no relation")
        if any(graph.heads) and not graph.is_fallback:
            graphs.append(graph)
    if not graphs:
        raise InputError(f"{path} has no parsed sentence of two words or more")
    if left_out := len(records) - len(graphs):
        logger.warning("%s: sentences left out for having no edge or no parse: %d", path, left_out)
    return graphs
