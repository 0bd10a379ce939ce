"""What a node knows of the words to its left: SynC's LSTM, or something in its place."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.recurrence import Recurrence

EncoderOut = dict[str, list[Tensor]]


class Prefix(NamedTuple):
    """N beginnings of outputs. Each starts with an end-of-sentence, which is not counted."""

    sentence: Tensor  # [N]
    length: Tensor  # [N]
    word: Tensor  # [N, E], the embedding of its last token
    earlier: Tensor  # [N, K, state_dim], the states of its own prefixes, longest first, then zeros


class WordContext(nn.Module):
    """Gives each prefix a state, whose first `output_dim` numbers are for the decoder.

    Attributes:
        is_residual: it has read the source too. Its output [E] is then also added to a node's
            features and to its label's embedding, and the decoder's own attention is narrower.
    """

    output_dim: int
    state_dim: int
    is_residual = True
    reads_all_earlier = False  # If not, K is 1.

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Tensor:
        """The outputs [B, T, output_dim] after each of `words` [B, T, E], padded on the right."""
        raise NotImplementedError

    def prepare(self, encoder_out: EncoderOut) -> Any:
        """What `read` needs of the source."""

    def read(self, prefix: Prefix, source: Any) -> Tensor:
        """The states [N, state_dim]."""
        raise NotImplementedError


class LSTMContext(Recurrence, WordContext):
    """The paper's third recurrence."""

    is_residual = False

    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, layers, dropout)
        self.output_dim = hidden_dim
        self.dropout = dropout

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Tensor:
        states = self.over_sequence(dropout(words, self.dropout, self.training))
        return dropout(states, self.dropout, self.training)

    def read(self, prefix: Prefix, source: None) -> Tensor:
        return self.step(prefix.word, prefix.earlier[:, 0])


class NextWordContext(WordContext):
    """For parsing: the encoder's states of the last word and of the one that comes next.

    The encoder must give one state for each word and one for the end, padded on the right.
    """

    def __init__(self, source_dim: int, dim: int) -> None:
        super().__init__()
        self.output_dim = self.state_dim = dim
        self.project = nn.Sequential(nn.Linear(2 * source_dim, dim), nn.LayerNorm(dim))

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Tensor:
        outputs, _ = self.prepare(encoder_out)
        return outputs[:, torch.arange(words.size(1)).clamp(max=outputs.size(1) - 1)]

    def prepare(self, encoder_out: EncoderOut) -> tuple[Tensor, Tensor]:
        """The output [B, S, dim] before each word, and the number of words [B]."""
        following = encoder_out["encoder_out"][0].transpose(0, 1)
        last = F.pad(following, (0, 0, 1, -1))
        words = (~encoder_out["encoder_padding_mask"][0]).sum(dim=1) - 1
        return self.project(torch.cat([last, following], dim=2)), words

    def read(self, prefix: Prefix, source: tuple[Tensor, Tensor]) -> Tensor:
        outputs, words = source
        return outputs[prefix.sentence, prefix.length.minimum(words[prefix.sentence])]
