"""Representational similarity: do two BERTs find the same sentences alike, layer by layer?"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.analysis.bert_reader import BertReader
from fairseq_syntax.analysis.edge_relations import relation_members
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.system_output import match_lengths, read_scores
from fairseq_syntax.syntax.conllu import read_graphs, split_graphs
from fairseq_syntax.syntax.graph import Graph

MAX_STIMULI = 5_000
MIN_STIMULI = 3  # Two sentences make one similarity, which has no correlation.

_BLOCK_ROWS = 256
_NO_VARIANCE = 1e-12


@dataclass(frozen=True)
class Group:
    count: int  # Sentences.
    similarity: list[float]  # Pearson's r by layer, from the embeddings up; NaN if undefined.


@dataclass(frozen=True)
class RsaResults:
    models: Sequence[str]
    model_layers: list[int]
    identical: bool
    all: Group
    relations: dict[str, Group]  # The sentences that hold each relation, commonest first.
    too_small: dict[str, int]  # The relations left out, with their sentences.
    notes: list[str]


def read_stimuli(path: Path, scores: Path | None, worst: int) -> list[Graph]:
    """The sentences that are not empty: all, or the `worst` with the lowest scores."""
    if scores:
        values = read_scores(scores)
        match_lengths([(path, [record.line for record in split_graphs(path)]), (scores, values)])
        scored = ((value, graph) for value, graph in zip(values, read_graphs(path)) if graph.words)
        lowest = heapq.nsmallest(min(worst, MAX_STIMULI + 1), scored, key=lambda pair: pair[0])
        stimuli = [graph for _, graph in lowest]
    else:
        stimuli = [*islice((graph for graph in read_graphs(path) if graph.words), MAX_STIMULI + 1)]
    if not MIN_STIMULI <= len(stimuli) <= MAX_STIMULI:
        raise InputError(
            f"rsa takes from {MIN_STIMULI} to {MAX_STIMULI:,} sentences of {path}; "
            "--scores and --worst choose how many"
        )
    return stimuli


def compare_berts(
    models: Sequence[str], stimuli: Sequence[Graph], min_group: int, device: str
) -> RsaResults:
    """RSA of two models on the layers that both have: for all stimuli, and by relation."""
    readers = [BertReader.load(model, device) for model in models]
    depths = [reader.layers for reader in readers]
    first, second = (reader.sentence_vectors(stimuli)[: 1 + min(depths)] for reader in readers)
    identical = first.shape == second.shape and torch.allclose(first, second, atol=1e-6)

    min_group = max(min_group, MIN_STIMULI)
    members = relation_members(stimuli)
    too_small = {name: int(has.sum()) for name, has in members.items() if has.sum() < min_group}
    members = {name: has for name, has in members.items() if name not in too_small}
    groups = torch.tensor(np.stack([np.ones(len(stimuli), bool), *members.values()], axis=1))
    by_layer = [correlate_similarities(a, b, groups.to(device)) for a, b in zip(first, second)]
    everything, *others = map(Group, groups.sum(dim=0).tolist(), torch.stack(by_layer).T.tolist())

    notes = []
    if identical:
        notes.append(
            "The two BERTs give identical vectors, so r is 1 at every layer. A frozen BERT does "
            "not change in training: compare models that were trained without --freeze-bert."
        )
    if depths[0] != depths[1]:
        notes.append(
            f"The BERTs have {depths[0]} and {depths[1]} layers; "
            f"they are compared up to layer {min(depths)}."
        )
    if too_small:
        listed = ", ".join(f"{name} ({count})" for name, count in too_small.items())
        notes.append(f"Too small to compare, with fewer than {min_group} sentences: {listed}.")
    if any(math.isnan(r) for group in (everything, *others) for r in group.similarity):
        notes.append("r is undefined where all of a group's similarities are equal.")
    return RsaResults(
        models, depths, identical, everything, dict(zip(members, others)), too_small, notes
    )


def correlate_similarities(first: Tensor, second: Tensor, groups: Tensor) -> Tensor:
    """For each group of rows, Pearson's r [G] between the two sides' cosines of its pairs.

    `first` is [N, C], `second` is [N, D], and `groups` [N, G] is true for members. Pearson's sums
    are gathered a block of rows at a time, so that no N by N matrix is ever held.
    """
    is_member = groups.double()
    first, second = (F.normalize(side.to(is_member), dim=1) for side in (first, second))
    sums = first.new_zeros(6, groups.size(1))
    for start in range(0, len(first), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        x, y = (side[block] @ side[start:].T for side in (first, second))
        terms = torch.stack([torch.ones_like(x), x, y, x * x, y * y, x * y]).triu(diagonal=1)
        sums += (terms @ is_member[start:] * is_member[block]).sum(dim=1)
    x, y, xx, yy, xy = (sums[1:] / sums[0]).cpu()
    variances = torch.stack([xx - x * x, yy - y * y])
    r = ((xy - x * y) / variances.prod(dim=0).sqrt()).clamp(-1, 1)
    return r.where(variances.amin(dim=0) > _NO_VARIANCE, math.nan)
