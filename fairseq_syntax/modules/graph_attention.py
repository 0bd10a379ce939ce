"""Graph attention (Veličković et al. 2018) over dependency edges."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.annotation import Needs


class GraphAttention(nn.Module):
    """Each word attends to itself, its head and its dependents. The heads are concatenated.

    Args:
        relations: if not 0, an edge's relation and direction take part in its attention score.
    """

    needs = Needs.SOURCE_DEPENDENCIES

    def __init__(
        self, input_dim: int, dim: int, layers: int, heads: int, relations: int, dropout: float
    ) -> None:
        from torch_geometric.nn import GATConv

        super().__init__()
        edge_dim = dim // heads if relations else None
        self.layers: Any = nn.ModuleList(
            GATConv(width, dim // heads, heads, add_self_loops=False, edge_dim=edge_dim)
            for width in [input_dim, *[dim] * (layers - 1)]
        )
        # Row 0 is the self-loop's; each relation has a row for each direction.
        self.embed_edges = nn.Embedding(1 + 2 * relations, edge_dim) if edge_dim else None
        self.dropout = nn.Dropout(dropout)

    def forward(self, words: Tensor, edges: Tensor, relations: Tensor) -> Tensor:
        """States [M, dim] of `words` [M, input_dim], given (head, dependent) `edges` [2, E]."""
        loops = torch.arange(len(words), device=words.device)
        edges = torch.cat([edges, edges.flip(0), loops.expand(2, -1)], dim=1)
        features = None
        if self.embed_edges:
            kinds = torch.cat([1 + 2 * relations, 2 + 2 * relations, torch.zeros_like(loops)])
            features = self.embed_edges(kinds)
        for index, layer in enumerate(self.layers):
            words = layer(self.dropout(F.elu(words)) if index else words, edges, features)
        return words

    @contextmanager
    def recording(self) -> Iterator[list[Tensor]]:
        """A list that gains each layer's attention [M, M, heads] as it runs: row i is word i's."""
        recorded: list[Tensor] = []

        def record(layer: nn.Module, inputs: tuple, weights: Tensor) -> None:
            attended, attending = inputs[0]
            size = int(attending.max()) + 1
            dense = weights.new_zeros(size, size, weights.size(1))
            recorded.append(dense.index_put((attending, attended), weights.detach()))

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_edge_update_forward_hook(record))
            yield recorded
