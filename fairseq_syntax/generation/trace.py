"""The record of every node that the search has decided, from which finished trees are read."""

from collections import deque
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.rows import concat, take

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
    attention: Tensor  # [N, S], or [N, 0] where no alignment is asked for


class Trace:
    """Each node points to the one that its hypothesis decided before it."""

    def __init__(self) -> None:
        self._nodes: list[Nodes] = []
        self._previous: list[Tensor] = []
        self._size = 0

    def add(self, nodes: Nodes, owner: Tensor, latest: Tensor) -> Tensor:
        """Record nodes of the hypotheses `owner` [N], sorted. Returns each one's `latest` node."""
        places = torch.arange(self._size, self._size + len(owner), device=owner.device)
        follows = torch.zeros_like(nodes.is_leaf)
        follows[1:] = owner[1:] == owner[:-1]
        self._previous.append(torch.where(follows, places - 1, latest[owner]))
        self._nodes.append(nodes)
        self._size += len(owner)
        return latest.scatter_reduce(0, owner, places, "amax")

    def trees(self, ends: list[int], parallel: bool) -> list[Nodes]:
        """The nodes of the hypotheses that end at `ends`, in written order and on the CPU."""
        nodes = Nodes(*(column.cpu() for column in concat(self._nodes)))
        previous = torch.cat(self._previous).tolist()
        is_leaf, has_sibling = nodes.is_leaf.tolist(), nodes.has_sibling.tolist()
        paths = []
        for place in ends:
            path = []
            while place != START:
                path.append(place)
                place = previous[place]
            path.reverse()
            paths.append(_written_order(path, is_leaf, has_sibling) if parallel else path)
        nodes = take(nodes, torch.tensor([*chain(*paths)], dtype=torch.long))
        sizes = [*map(len, paths)]
        return [Nodes(*columns) for columns in zip(*(column.split(sizes) for column in nodes))]


def _written_order(path: list[int], is_leaf: list[bool], has_sibling: list[bool]) -> list[int]:
    """Undo the parallel order, in which nodes fill the slots first come, first served."""
    openers: deque[int] = deque([START])
    opened: dict[int, list[int]] = {node: [] for node in (START, *path)}
    for node in path:
        opened[openers.popleft()].append(node)
        openers.extend([node] * ((not is_leaf[node]) + has_sibling[node]))
    order, waiting = [], opened[START]
    while waiting:
        order.append(waiting.pop())
        waiting.extend(reversed(opened[order[-1]]))
    return order
