"""Embeddings that can double as an output layer."""

from torch import Tensor, nn


class ScaledEmbedding(nn.Embedding):
    """Rows have length near 1, which suits logits; look-ups have variance near 1, for an LSTM."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids) * self.embedding_dim**0.5

    def table(self) -> Tensor:
        """Every look-up, [symbols, E]."""
        return self.weight * self.embedding_dim**0.5
