"""The tree decoder of seq2drnn_attn, whose word context reads the source.

That context is a sequence model in its own right. The tree only adds to its logits.
"""

from collections.abc import Iterator
from itertools import chain, repeat, zip_longest
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.attention import Memory, PositionPrior
from fairseq_syntax.modules.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.late_sibling import LateSibling
from fairseq_syntax.modules.recurrence import Recurrence
from fairseq_syntax.modules.tree_head import TreeHead
from fairseq_syntax.modules.word_context import Context, EncoderOut, WordContext

# The numbers by which a node speaks to the words. They mostly choose a part of speech, and a search
# pays for each of them once for every partial tree and every word of the vocabulary. The two
# biases make 16.
_RANK = 14
_EPSILON = 1e-6  # torch's own is 0 in float16.


class AttentiveTreeDecoder(DoublyRecurrentDecoder):
    """A node's features are relu(U_a a + U_f f + U_w w). Only the word context w has attention."""

    def __init__(
        self,
        embed_words: ScaledEmbedding,
        phrases: int,
        tags: int,
        *,
        source_dim: int,
        hidden_dim: int,
        layers: int,
        dropout: float,
        syntactic_connection: bool,
        tree_dim: int,
        tree_layers: int,
        position_prior: bool,
    ) -> None:
        embed_dim = embed_words.embedding_dim
        super().__init__(
            embed_words,
            phrases,
            source_dim=source_dim,
            hidden_dim=hidden_dim,
            dropout=dropout,
            syntactic_connection=syntactic_connection,
            word_context=AttentiveContext(
                embed_dim, hidden_dim, source_dim, layers + 1, dropout, position_prior
            ),
            promise_context=False,
            tree_dim=tree_dim,
            tree_layers=tree_layers,
        )
        self.late_sibling = LateSibling(embed_dim, hidden_dim, dropout)
        self.head = NextWordHead(embed_words, hidden_dim, phrases, tags)

    def read_out(
        self,
        total: Tensor,
        left: Context | None,
        sentence: Tensor,
        words_before: Tensor,
        memory: Memory | None,
    ) -> tuple[Tensor, Tensor]:
        assert left and left.attention is not None
        return self.dropout(total.relu()), left.attention


class NextWordHead(TreeHead):
    """A leaf's logits are E w + E U h: the word context's own, and what the node h adds to them."""

    def __init__(
        self, embed_words: ScaledEmbedding, node_dim: int, phrases: int, tags: int
    ) -> None:
        dim, words = embed_words.embedding_dim, embed_words.num_embeddings
        super().__init__(dim, words, phrases, tags, embed_words.weight, node_dim)
        self.down = nn.Linear(node_dim, _RANK, bias=False)
        self.up = nn.Linear(_RANK, dim, bias=False)

    def leaf_rows(self, features: Tensor, has_sibling: Tensor) -> Tensor:
        return super().leaf_rows(self.down(features), has_sibling)

    def leaf_table(self) -> Tensor:
        words = self.words
        table = (words.weight @ self.up.weight).to(words.bias)
        return torch.column_stack([table, words.sibling_bias, words.bias])

    def next_word_table(self) -> Tensor:
        return self.words.weight


class AttentiveContext(WordContext):
    """Blocks of y ← y + h + attend(h, source), with h = LSTM(y), and then a LayerNorm.

    A block's LSTM reads what the block below attended to, so it knows what has been translated.
    Unlike input feeding, that leaves each LSTM one fused call in training.
    """

    def __init__(
        self,
        embed_dim: int,
        hidden_dim: int,
        source_dim: int,
        blocks: int,
        dropout: float,
        position_prior: bool,
    ) -> None:
        super().__init__()
        self.output_dim = embed_dim
        self.blocks: Any = nn.ModuleList(
            _Block(embed_dim, hidden_dim, source_dim, dropout, position_prior)
            for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(embed_dim)
        self.dropout = Dropout(dropout)

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Context:
        words, positions = self.dropout(words), torch.arange(words.size(1), device=words.device)
        for block, memory in self._with_memories(self.prepare(encoder_out)):
            words, attention = block(words, block.lstm.over_sequence(words), memory, positions)
        return Context(self.dropout(self.norm(words)), attention.detach())

    def prepare(self, encoder_out: EncoderOut) -> list[Tensor]:
        """The padding [B, S], True at padding, and then each block's keys and values."""
        states = encoder_out["encoder_out"][0].transpose(0, 1).contiguous()
        memories = (block.remember(states) for block in self.blocks)
        return [encoder_out["encoder_padding_mask"][0], *chain(*memories)]

    def read(
        self, words: Tensor, state: list[Tensor], source: list[Tensor], position: int
    ) -> tuple[Context, list[Tensor]]:
        positions, after = torch.full((1,), position, device=words.device), []
        for (block, memory), before in zip_longest(self._with_memories(source), state):
            after.append(block.lstm.step(words.flatten(0, 1), before))
            hidden = block.lstm.output(after[-1]).unflatten(0, words.shape[:2])
            words, attention = block(words, hidden, memory, positions)
        return Context(self.norm(words), attention), after

    def _with_memories(self, source: list[Tensor]) -> Iterator[tuple["_Block", Memory]]:
        return zip(self.blocks, map(Memory, source[1::2], source[2::2], repeat(source[0])))


class _Block(nn.Module):
    """Queries and keys are normalised (Henry et al. 2020), or the attention soon saturates."""

    def __init__(
        self, embed_dim: int, hidden_dim: int, source_dim: int, dropout: float, position_prior: bool
    ) -> None:
        super().__init__()
        self.lstm = Recurrence(embed_dim, hidden_dim, 1, dropout)
        self.keys, self.values = nn.Linear(source_dim, hidden_dim), nn.Linear(source_dim, embed_dim)
        self.query = nn.Linear(hidden_dim, hidden_dim)
        self.log_sharpness = nn.Parameter(torch.tensor([2.0]))
        self.position_prior = PositionPrior() if position_prior else None
        is_level = hidden_dim == embed_dim
        self.project = nn.Identity() if is_level else nn.Linear(hidden_dim, embed_dim, bias=False)
        self.dropout = Dropout(dropout)

    def remember(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The keys [B, S, H] and values [B, S, E] of the source's states [B, S, C]."""
        return F.normalize(
            self.keys(states), dim=2, eps=_EPSILON
        ) * self.log_sharpness.exp(), self.values(states)

    def forward(
        self, inputs: Tensor, hidden: Tensor, memory: Memory, positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The outputs [B, T, E] and attention [B, T, S], once the LSTM has given `hidden`.

        Args:
            positions: [T or 1], the words that come before each.
        """
        energies = F.normalize(self.query(hidden), dim=2, eps=_EPSILON) @ memory.keys.mT
        padding = memory.padding.unsqueeze(1)
        if self.position_prior:
            energies = energies + self.position_prior(positions, padding)
        attention = energies.masked_fill(padding, -torch.inf).softmax(dim=2, dtype=torch.float)
        attended = attention.to(memory.values) @ memory.values
        return inputs + self.dropout(self.project(hidden) + attended), attention
