"""The nodes that a search has decided."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.decoder import Decoder

START = -1


class Nodes(NamedTuple):
    """N decided nodes."""

    depth: Tensor
    is_leaf: Tensor
    has_sibling: Tensor
    label: Tensor
    log_prob: Tensor  # of the two bits and the label
    tag: Tensor  # for a leaf, its best tag if it begins a word
    continues: Tensor  # for a leaf, whether it more probably continues a word
    attention: Tensor  # [N, S]


class Forest(NamedTuple):
    """Complete trees, one after another, each in written order. The nodes are on the CPU."""

    sentences: list[int]
    sizes: list[int]
    nodes: Nodes

    @classmethod
    def of(cls, sentences: list[int], sizes: list[int], *columns: Tensor) -> "Forest":
        return cls(sentences, sizes, Nodes(*(column.cpu() for column in columns)))

    @classmethod
    def empty(cls) -> "Forest":
        return cls.of([], [], *torch.empty(len(Nodes._fields), 0))

    def trees(self) -> Iterator[Nodes]:
        return map(Nodes._make, zip(*(column.split(self.sizes) for column in self.nodes)))


def follow(previous: Tensor, ends: Tensor) -> tuple[Tensor, list[int]]:
    """The rows that lead to each of `ends`, less the first, and how many those are for each."""
    links, paths = previous.tolist(), []
    for row in ends.tolist():
        path = []
        while links[row] != START:
            path.append(row)
            row = links[row]
        paths.append(path[::-1])
    return ends.new_tensor([*chain(*paths)]), [*map(len, paths)]


def tag_leaves(decoder: Decoder, features: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
    """The `tag` and `continues` of N leaves. Tags are no part of a score, so they come last."""
    tags = decoder.tags(features, word)
    continues = tags[:, CONTINUES].exp() > 0.5
    tags[:, CONTINUES] = -torch.inf
    return tags.argmax(dim=1), continues
