"""The tree decoder of seq2drnn_attn, whose word context reads the source.

That context is a sequence model in its own right. The tree only adds to its logits.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.attention import Memory, PositionPrior
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.tree.head import TreeHead
from fairseq_syntax.modules.tree.late_sibling import LateSibling
from fairseq_syntax.modules.tree.recurrence import Recurrence
from fairseq_syntax.modules.tree.word_context import Context, EncoderOut, WordContext

# The rank of a node's term in the word logits. It mostly chooses a part of speech, and its cost in
# a search grows with every partial tree and every word. With the two biases it makes 16.
_RANK = 14
_STAGES = 12  # Of an output that is as long as its source. Up to twice as many are told apart.
_EPSILON = 1e-6  # torch's own is 0 in float16.


class AttentiveTreeDecoder(DoublyRecurrentDecoder):
    """A node's features are relu(U_a a + U_f f + U_w w). Only the word context w has attention."""

    def __init__(
        self, embed_words: ScaledEmbedding, phrases: int, tags: int, **settings: Any
    ) -> None:
        """The `settings` are the base class's, with an AttentiveContext as `word_context`."""
        super().__init__(embed_words, phrases, promise_context=False, **settings)
        hidden_dim, dropout = settings["hidden_dim"], settings["dropout"]
        self.late_sibling = LateSibling(embed_words.embedding_dim, hidden_dim, dropout)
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
    """Blocks of s ← s + h + attend(h, source), with h = LSTM(x + s). Then LN(s + FFN(x + s)).

    A block's LSTM reads what the block below attended to, so it knows what has been translated.
    Unlike input feeding, that leaves each LSTM one fused call in training.

    The input x is a word, and how far the output has come against the source's length. It is no
    part of the residual sum s, where tied embeddings would make it predict itself.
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
        self.embed_progress = ScaledEmbedding(2 * _STAGES, embed_dim)
        self.feed_forward = nn.Sequential(
            nn.Linear(embed_dim, 2 * embed_dim), nn.ReLU(), nn.Linear(2 * embed_dim, embed_dim)
        )
        self.norm = nn.LayerNorm(embed_dim)
        self.dropout = Dropout(dropout)

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Context:
        positions = torch.arange(words.size(1), device=words.device)

        def recur(index: int, inputs: Tensor) -> Tensor:
            return self.blocks[index].lstm.over_sequence(inputs)

        return self._run(words, positions, self.prepare(encoder_out), recur)

    def prepare(self, encoder_out: EncoderOut) -> list[Tensor]:
        """The padding [B, S], True at padding, and then each block's keys and values."""
        states = encoder_out["encoder_out"][0].transpose(0, 1).contiguous()
        memories = (block.remember(states) for block in self.blocks)
        return [encoder_out["encoder_padding_mask"][0], *chain(*memories)]

    def read(
        self, words: Tensor, state: list[Tensor], source: list[Tensor], position: int
    ) -> tuple[Context, list[Tensor]]:
        after: list[Tensor] = []

        def recur(index: int, inputs: Tensor) -> Tensor:
            lstm = self.blocks[index].lstm
            after.append(lstm.step(inputs.flatten(0, 1), state[index] if state else None))
            return lstm.output(after[-1]).unflatten(0, inputs.shape[:2])

        positions = torch.full((1,), position, device=words.device)
        return self._run(words, positions, source, recur), after

    def _run(
        self,
        words: Tensor,
        positions: Tensor,
        source: list[Tensor],
        recur: Callable[[int, Tensor], Tensor],
    ) -> Context:
        """For `words` [B, T, E] at `positions` [T or 1]. `recur` runs a block's LSTM."""
        padding, *memories = source
        stage = _STAGES * positions // (~padding).sum(dim=1, keepdim=True)
        words = self.dropout(words + self.embed_progress(stage.clamp(max=2 * _STAGES - 1)))
        total = torch.zeros_like(words)
        for index, block in enumerate(self.blocks):
            memory = Memory(memories[2 * index], memories[2 * index + 1], padding)
            added, attention = block(recur(index, words + total), memory, positions)
            total = total + added
        total = total + self.dropout(self.feed_forward(words + total))
        return Context(self.dropout(self.norm(total)), attention.detach())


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
        keys = F.normalize(self.keys(states), dim=2, eps=_EPSILON)
        return keys * self.log_sharpness.exp(), self.values(states)

    def forward(self, hidden: Tensor, memory: Memory, positions: Tensor) -> tuple[Tensor, Tensor]:
        """What it adds [B, T, E] and its attention [B, T, S], once the LSTM has given `hidden`.

        Args:
            positions: [T or 1], the words that come before each.
        """
        energies = F.normalize(self.query(hidden), dim=2, eps=_EPSILON) @ memory.keys.mT
        padding = memory.padding.unsqueeze(1)
        if self.position_prior:
            energies = energies + self.position_prior(positions, padding)
        attention = energies.masked_fill(padding, -torch.inf).softmax(dim=2, dtype=torch.float)
        attended = attention.to(memory.values) @ memory.values
        return self.dropout(self.project(hidden) + attended), attention
