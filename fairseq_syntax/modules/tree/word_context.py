"""What a node knows of the words to its left: SynC's LSTM, or something in its place."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.tree.recurrence import Recurrence

EncoderOut = dict[str, list[Tensor]]


class Context(NamedTuple):
    """A word context's view of some prefixes. Each begins with an end-of-sentence."""

    output: Tensor  # [..., output_dim]
    attention: Tensor | None = None  # [..., S], if the nodes have no attention of their own

    def flatten(self) -> "Context":
        """[B, T, ·] to [B × T, ·]."""
        return Context(*(part.flatten(0, 1) for part in self if part is not None))

    def select(self, rows: Tensor) -> "Context":
        return Context(*(part.index_select(0, rows) for part in self if part is not None))


class WordContext(nn.Module):
    """Reads whole sentences in training, and one word at a time in a search.

    Attributes:
        is_residual: its output [E] is also added to a node's features and to its label's
            embedding, and the decoder's own attention is narrower.
    """

    output_dim: int
    is_residual = False

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Context:
        """The contexts [B, T, ·] after each of `words` [B, T, E], padded on the right."""
        raise NotImplementedError

    def prepare(self, encoder_out: EncoderOut) -> list[Tensor]:
        """What `read` needs of the source, as tensors [B, ...]."""
        return []

    def read(
        self, words: Tensor, state: list[Tensor], source: list[Tensor], position: int
    ) -> tuple[Context, list[Tensor]]:
        """The contexts [B, K, ·] and the state of K prefixes of each sentence, one word later.

        Args:
            words: [B, K, E], the embeddings of the words at this `position`.
            state: tensors [B × K, ...] from the call before, or none at first.
        """
        raise NotImplementedError


class LSTMContext(Recurrence, WordContext):
    """The paper's third recurrence."""

    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, layers, dropout)
        self.output_dim = hidden_dim
        self.dropout = dropout

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Context:
        states = self.over_sequence(dropout(words, self.dropout, self.training))
        return Context(dropout(states, self.dropout, self.training))

    def read(
        self, words: Tensor, state: list[Tensor], source: list[Tensor], position: int
    ) -> tuple[Context, list[Tensor]]:
        after = self.step(words.flatten(0, 1), *state)
        return Context(self.output(after).unflatten(0, words.shape[:2])), [after]


class NextWordContext(WordContext):
    """For parsing: the encoder's states of the last word and of the one that comes next.

    The encoder must give one state for each word and one for the end, padded on the right.
    """

    is_residual = True

    def __init__(self, source_dim: int, dim: int) -> None:
        super().__init__()
        self.output_dim = dim
        self.project = nn.Sequential(nn.Linear(2 * source_dim, dim), nn.LayerNorm(dim))

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Context:
        outputs, counts = self.prepare(encoder_out)
        places = torch.arange(words.size(1), device=words.device).minimum(counts.unsqueeze(1))
        return Context(outputs.take_along_dim(places.unsqueeze(2), dim=1))

    def prepare(self, encoder_out: EncoderOut) -> list[Tensor]:
        """The output [B, S, dim] before each word, and the number of words [B]."""
        following = encoder_out["encoder_out"][0].transpose(0, 1)
        last = F.pad(following, (0, 0, 1, -1))
        counts = (~encoder_out["encoder_padding_mask"][0]).sum(dim=1) - 1
        return [self.project(torch.cat([last, following], dim=2)), counts]

    def read(
        self, words: Tensor, state: list[Tensor], source: list[Tensor], position: int
    ) -> tuple[Context, list[Tensor]]:
        outputs, counts = source
        output = outputs.take_along_dim(counts.clamp(max=position).view(-1, 1, 1), dim=1)
        return Context(output.expand(-1, words.size(1), -1)), []
