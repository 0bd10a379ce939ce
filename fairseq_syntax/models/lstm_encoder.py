"""Seq2DRNN's encoder."""

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder
from torch import Tensor, nn

from fairseq_syntax.modules.bilstm import read_both_ways
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.tree.word_context import EncoderOut


class BiLSTMEncoder(FairseqEncoder):
    """A bidirectional LSTM whose output has the form of a Transformer encoder's."""

    def __init__(
        self,
        dictionary: Dictionary,
        embed_tokens: Any,
        hidden_dim: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__(dictionary)
        self.embed_tokens = embed_tokens
        dim, between_layers = embed_tokens.embedding_dim, dropout if layers > 1 else 0
        self.lstm = nn.LSTM(dim, hidden_dim, layers, dropout=between_layers, bidirectional=True)
        self.dropout = Dropout(dropout)
        self.output_dim = 2 * hidden_dim

    def forward(self, src_tokens: Tensor, src_lengths: Tensor) -> EncoderOut:
        """States [S, B, 2H] and a mask [B, S], True at padding, which may be on either side."""
        padding = src_tokens.eq(self.dictionary.pad())
        # Packing wants the padding on the right. The states go back to their tokens' places.
        order = padding.byte().argsort(dim=1, stable=True)
        states = self.read(self.embed_tokens(src_tokens.gather(1, order).t()), src_lengths)
        sentences = torch.arange(len(order), device=order.device)
        states = states[order.argsort(dim=1).t(), sentences]
        return {"encoder_out": [self.dropout(states)], "encoder_padding_mask": [padding]}

    def read(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """[S, B, E], padded on the right, to [S, B, 2H]."""
        return read_both_ways(self.lstm, self.dropout(inputs), lengths)


class LexicalEncoder(BiLSTMEncoder):
    """Each state ends with its token's embedding, which shortens the way from word to word.

    Nguyen and Chiang (2018) found that this helps with rare words where data is scarce.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.output_dim += self.embed_tokens.embedding_dim

    def read(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        return torch.cat([super().read(inputs, lengths), inputs], dim=2)
