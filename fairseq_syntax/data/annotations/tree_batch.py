"""Index tensors that let the decoder advance a whole level of a whole batch at a time.

A batch has B sentences and N nodes: those below ROOT, sentence after sentence, in written order.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

PHRASE = -1  # In place of a tag: the node is a phrase, and its label is a phrase id.

_NONE = -1


class Schedule(TypedDict):
    """The order of a recurrence that runs along a forest.

    M of the nodes *provide* a state, which is the recurrence's state after their label. Each such
    state is computed once, however many nodes read it. Level 0 is the B initial states.
    """

    providers: Tensor  # [M] the providing nodes, level by level
    sizes: list[int]  # the number of providers at each level, from level 1
    previous: Tensor  # [M] the state that each one continues, as a place in the level before
    read: Tensor  # [N] each node's state, as a place in all B + M states


class TreeBatch(TypedDict):
    """Target trees, as the decoder and the criterion need them."""

    sentence: Tensor  # [N] the node's place in the batch
    depth: Tensor  # [N] 1 for a child of ROOT
    label: Tensor  # [N] a word id for a leaf, else a phrase id
    tag: Tensor  # [N] a tag id for a leaf
    is_leaf: Tensor  # [N] bool
    has_sibling: Tensor  # [N] bool: there is a sibling to its right
    leaves: Tensor  # the nodes that are leaves
    phrases: Tensor  # the nodes that are phrases
    words_before: Tensor  # [N] the number of leaves left of its span
    words_after: Tensor  # [N] the number of leaves up to the end of its span
    previous_words: Tensor  # [B, T] end-of-sentence, then the leaves, padded on the right
    lengths: Tensor  # [B] the number of leaves
    ancestral: Schedule
    fraternal: Schedule
    connected: Schedule  # the fraternal recurrence with SynC's syntactic connection


def collate_trees(trees: Sequence[Tensor], eos: int, pad: int) -> TreeBatch:
    """Batch encoded trees, each a flat tensor of (depth, label, tag) rows."""
    depth, label, tag = torch.cat(list(trees)).numpy().reshape(-1, 3).T
    sizes = np.array([len(tree) // 3 for tree in trees])
    sentence = np.repeat(np.arange(len(trees)), sizes)
    is_leaf = tag != PHRASE
    parent, elder, connected = link_nodes(depth.tolist(), sentence.tolist())
    has_sibling = np.zeros(len(depth), dtype=bool)
    has_sibling[elder[elder != _NONE]] = True

    lengths = np.bincount(sentence[is_leaf], minlength=len(trees))
    words_before = np.cumsum(is_leaf) - is_leaf - (np.cumsum(lengths) - lengths)[sentence]
    words_after = lengths[sentence]
    words_after[elder[elder != _NONE]] = words_before[elder != _NONE]
    for level in range(2, depth.max(initial=0) + 1):
        is_last = (depth == level) & ~has_sibling
        words_after[is_last] = words_after[parent[is_last]]
    previous_words = np.full((len(trees), lengths.max() + 1), pad)
    previous_words[:, 0] = eos
    previous_words[sentence[is_leaf], words_before[is_leaf] + 1] = label[is_leaf]
    return TreeBatch(
        sentence=torch.tensor(sentence),
        depth=torch.tensor(depth),
        label=torch.tensor(label),
        tag=torch.tensor(tag),
        is_leaf=torch.tensor(is_leaf),
        has_sibling=torch.tensor(has_sibling),
        leaves=torch.tensor(np.flatnonzero(is_leaf)),
        phrases=torch.tensor(np.flatnonzero(~is_leaf)),
        words_before=torch.tensor(words_before),
        words_after=torch.tensor(words_after),
        previous_words=torch.tensor(previous_words),
        lengths=torch.tensor(lengths),
        ancestral=_schedule(parent, sentence, len(trees)),
        fraternal=_schedule(elder, sentence, len(trees)),
        connected=_schedule(connected, sentence, len(trees)),
    )


def with_known_words(trees: TreeBatch, size: int, unknown: int) -> TreeBatch:
    """The trees as a decoder sees them that knows only the first `size` words."""
    label, previous = trees["label"], trees["previous_words"]
    return trees | {
        "label": label.masked_fill(trees["is_leaf"] & (label >= size), unknown),
        "previous_words": previous.masked_fill(previous >= size, unknown),
    }


def link_nodes(depths: list[int], sentences: list[int]) -> np.ndarray:
    """[3, N]: each node's parent, left sibling, and fraternal provider under SynC; -1 for none."""
    links: list[tuple[int, int, int]] = []
    path: list[int] = []  # The latest node at each depth.
    for node, depth in enumerate(depths):
        if node and sentences[node] != sentences[node - 1]:
            path.clear()
        parent = path[depth - 2] if depth > 1 else _NONE
        elder = path[depth - 1] if depth <= len(path) else _NONE
        inherits = elder == _NONE and parent != _NONE
        links.append((parent, elder, links[parent][2] if inherits else elder))
        path[depth - 1 :] = [node]
    return np.array(links, dtype=np.int64).reshape(-1, 3).T


def _schedule(provider: np.ndarray, sentence: np.ndarray, batch_size: int) -> Schedule:
    """Order a recurrence in which each node reads the state after `provider`, an earlier node."""
    levels: list[int] = []
    for earlier in provider.tolist():
        levels.append(1 if earlier == _NONE else levels[earlier] + 1)
    level = np.array(levels, dtype=np.int64)
    providers = np.unique(provider[provider != _NONE])
    providers = providers[np.argsort(level[providers], kind="stable")]
    sizes = np.bincount(level[providers])[1:].tolist()

    place = np.zeros_like(provider)
    place[providers] = batch_size + np.arange(len(providers))
    read = np.where(provider == _NONE, sentence, place[provider])
    level_starts = np.cumsum([0, batch_size, *sizes])
    return Schedule(
        providers=torch.tensor(providers),
        sizes=sizes,
        previous=torch.tensor(read[providers] - level_starts[level[providers] - 1]),
        read=torch.tensor(read),
    )
