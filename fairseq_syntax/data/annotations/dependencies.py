"""Dependencies: each word's head and relation. A batch's M words are one flat graph."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import Annotation, Columns, padding_of, read_tables
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.syntax.graph import UNKNOWN_RELATION, Graph


class DependencyBatch(TypedDict, total=False):
    edges: dict[str, Tensor]  # [2, E] (head, dependent) among the M; the parse's and each control's
    relations: Tensor  # [E] of the parse's edges


@dataclass(frozen=True)
class Dependencies(Annotation):
    """Its columns are each word's head (0 for the root) and its relation (0 for an unknown one)."""

    relations: Sequence[str]

    @classmethod
    def build(cls, relations: set[str]) -> "Dependencies":
        return cls([UNKNOWN_RELATION, *sorted(relations - {UNKNOWN_RELATION})])

    @classmethod
    def load(cls, folder: DataFolder, language: str) -> "Dependencies | None":
        path = folder.relations(language)
        return cls([*read_lines(path)]) if path.exists() else None

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {relation: index for index, relation in enumerate(self.relations)}

    def encode(self, graph: Graph) -> Columns:
        return graph.heads, [self._ids.get(relation, 0) for relation in graph.relations]

    def symbols(self, folder: DataFolder, language: str) -> dict[Path, Sequence[str]]:
        return {folder.relations(language): self.relations}

    def prefixes(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        """The first seeds the random control, which models with BERT draw from BERT's ids."""
        seeds = folder.pieces if folder.bert()[0].exists() else folder.graphs
        return [seeds(split, language), folder.graphs(split, language)]

    def collate(
        self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int
    ) -> DependencyBatch:
        return collate_dependencies(*stored)


def collate_dependencies(seeds: Sequence[Tensor], tables: Sequence[Tensor]) -> DependencyBatch:
    (head, relation, _, _), counts = read_tables(tables)
    sentence, position = (~padding_of(counts)).nonzero().unbind(dim=1)
    first_word = (counts.cumsum(dim=0) - counts)[sentence]

    def edges(heads: Tensor) -> Tensor:
        dependents = heads.nonzero().squeeze(1)
        return torch.stack([(first_word + heads - 1)[dependents], dependents])

    random = _random_heads(counts.tolist(), seeds)
    return DependencyBatch(
        edges={"parse": edges(head), "chain": edges(position), "random": edges(random)},
        relations=relation[head > 0],
    )


def _random_heads(counts: list[int], sentences: Sequence[Tensor]) -> Tensor:
    """Trees drawn from the sentences themselves, so each is the same in every batch and epoch."""
    # RandomState's stream is frozen, so a trained model meets the same trees in any numpy.
    rng = np.random.RandomState()  # Making one takes far longer than seeding it.
    trees = []
    for count, ids in zip(counts, sentences):
        rng.seed(zlib.crc32(ids.numpy().astype("<i8").tobytes()))
        order = rng.permutation(count)
        earlier = (rng.random_sample(count - 1) * np.arange(1, count)).astype(int)
        heads = np.zeros(count, dtype=np.int64)
        heads[order[1:]] = order[earlier] + 1
        trees.append(heads)
    return torch.from_numpy(np.concatenate(trees))
