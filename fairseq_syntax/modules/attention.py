"""Additive attention from a flat list of nodes to their sentences."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Memory(NamedTuple):
    """The encoded source, ready to be attended to."""

    keys: Tensor  # [B, S, H]
    values: Tensor  # [B, S, C]
    padding: Tensor  # [B, S], True at padding


class AdditiveAttention(nn.Module):
    """e(v, i) = V tanh(W h(v) + U enc(i)), as in Bahdanau et al. 2015.

    Args:
        dim: the width of the keys; by default, that of the nodes.
    """

    def __init__(self, hidden_dim: int, source_dim: int, dim: int = 0) -> None:
        super().__init__()
        dim = dim or hidden_dim
        self.query = nn.Linear(hidden_dim, dim, bias=False)
        self.key = nn.Linear(source_dim, dim)
        self.energy = nn.Linear(dim, 1, bias=False)

    def remember(self, states: Tensor, padding: Tensor) -> Memory:
        """Prepare encoder states [B, S, C], with `padding` [B, S] True at padding."""
        return Memory(self.key(states), states.contiguous(), padding)

    def forward(self, nodes: Tensor, sentence: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """The contexts [N, C] and weights [N, S] of `nodes` [N, H], each in its `sentence`."""
        # tanh(x) = 2 σ(2x) - 1. The softmax ignores the constant, and σ is the quicker on a CPU.
        mixed = memory.keys.index_select(0, sentence).add_(self.query(nodes).unsqueeze(1))
        energies = 2 * self.energy(mixed.mul_(2).sigmoid_()).squeeze(2)
        energies = energies.masked_fill(memory.padding[sentence], -torch.inf)
        weights = energies.float().softmax(dim=1)
        # A weighted sum of rows that copies no sentence's states for each of its nodes.
        length = memory.padding.size(1)
        rows = sentence.unsqueeze(1) * length + torch.arange(length, device=sentence.device)
        values = memory.values.flatten(0, 1)
        contexts = F.embedding_bag(rows, values, mode="sum", per_sample_weights=weights.to(values))
        return contexts, weights
