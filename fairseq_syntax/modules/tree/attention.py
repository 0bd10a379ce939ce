"""Additive attention from a flat list of nodes to their sentences."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**26  # In numbers.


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
        return Memory(self.key(states).contiguous(), states.contiguous(), padding)

    def forward(
        self, nodes: Tensor, sentence: Tensor, memory: Memory, prior: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The contexts [N, C] and weights [N, S] of `nodes` [N, H], each in its `sentence`.

        A `prior` [N, S] is added to the energies.
        """
        queries, keys = self.query(nodes), memory.keys
        energies = _Energies.apply(queries, keys, sentence, self.energy.weight[0].to(keys))
        energies = energies if prior is None else energies + prior
        energies = energies.masked_fill(memory.padding[sentence], -torch.inf)
        weights = energies.softmax(dim=1, dtype=torch.float)
        # A weighted sum of rows that copies no sentence's states for each of its nodes.
        length = memory.padding.size(1)
        rows = torch.arange(length, device=sentence.device).add(sentence[:, None], alpha=length)
        values = memory.values.flatten(0, 1)
        contexts = F.embedding_bag(rows, values, mode="sum", per_sample_weights=weights.to(values))
        return contexts, weights


class PositionPrior(nn.Module):
    """-slope × |i - pace × t|, for source token i and a node with t leaves to its left.

    Without it, a small model is slow to learn its place in a long source. Both numbers are learnt,
    as logarithms.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_slope = nn.Parameter(torch.tensor([-2.0]))
        self.log_pace = nn.Parameter(torch.tensor([0.0]))

    def forward(self, words_before: Tensor, padding: Tensor) -> Tensor:
        """[..., S], from `words_before` [...] and `padding` [..., S], which is True at padding."""
        expected = self.log_pace.float().exp() * words_before.unsqueeze(-1)
        return -self.log_slope.float().exp() * ((~padding).cumsum(dim=-1) - 1 - expected).abs()


class _Energies(torch.autograd.Function):
    """[N, S]: V tanh(query + key), plus a constant that the softmax ignores.

    All [N, S, H] sums at once would be the model's largest tensor by far. So they are made a block
    of nodes at a time, and made again for the gradient. tanh(x) is 2 σ(2x) - 1, and σ is quicker.
    On a CPU this saves 12% of a training step.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, sentence: Tensor, v: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, sentence, v)
        blocks = [block @ v for _, block in _sigmoids(queries, keys, sentence)]
        return 2 * (torch.cat(blocks) if len(blocks) > 1 else blocks[0])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, Tensor]:
        queries, keys, sentence, v = ctx.saved_tensors
        of_queries, of_keys = torch.empty_like(queries), keys.new_zeros(keys.shape)
        of_v = torch.zeros_like(v, dtype=torch.promote_types(v.dtype, torch.float))
        for nodes, block in _sigmoids(queries, keys, sentence):
            of_v += gradient[nodes].flatten() @ block.flatten(0, 1)
            slopes = block.addcmul_(block, block, value=-1).mul_(gradient[nodes, :, None])
            of_queries[nodes] = slopes.sum(dim=1)
            of_keys.index_add_(0, sentence[nodes], slopes)
        return of_queries * (4 * v), of_keys * (4 * v), None, 2 * of_v


def _sigmoids(queries: Tensor, keys: Tensor, sentence: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Blocks of nodes, each with σ(2 query + 2 key). On a CPU, a block fits in the cache."""
    limit = _CPU_BLOCK if keys.device.type == "cpu" else _GPU_BLOCK
    size = max(limit // (keys.size(1) * keys.size(2)), 1)
    doubled = 2 * queries.unsqueeze(1)
    for start in range(0, max(len(queries), 1), size):
        nodes = slice(start, start + size)
        own = (doubled[nodes], sentence[nodes]) if size < len(queries) else (doubled, sentence)
        block = keys.index_select(0, own[1])
        yield nodes, torch.add(own[0], block, alpha=2, out=block).sigmoid_()
