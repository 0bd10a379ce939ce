"""Decides whether a node has a sibling after its words are written, and not before."""

from torch import Tensor, nn

from fairseq_syntax.modules.dropout import Dropout


class LateSibling(nn.Module):
    """relu(U_a a + U_f f + U_z z + U_w w), for a node's label z and the word context w at its end.

    The paper's early bit is a promise about a part of the source that attention has yet to reach.
    A search keeps few trees, loses those that promised enough, and must then end too soon.
    """

    def __init__(self, embed_dim: int, hidden_dim: int, dropout: float) -> None:
        super().__init__()
        self.from_label = nn.Linear(embed_dim, hidden_dim, bias=False)
        self.dropout = Dropout(dropout)

    def pending(self, from_tree: Tensor, labels: Tensor) -> Tensor:
        """[N, H], the terms that are known as soon as the nodes have their labels [N, E]."""
        return from_tree + self.from_label(labels)

    def forward(self, pending: Tensor, from_words: Tensor) -> Tensor:
        """The features [N, H] from which the head reads the sibling bit."""
        return self.dropout((pending + from_words).relu_())
