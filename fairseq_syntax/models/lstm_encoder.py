"""Seq2DRNN's encoder."""

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_syntax.modules.dropout import Dropout, dropout
from fairseq_syntax.modules.tree_decoder import EncoderOut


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
        self.lstm = nn.LSTM(
            embed_tokens.embedding_dim,
            hidden_dim,
            layers,
            dropout=dropout * (layers > 1),
            bidirectional=True,
        )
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
        inputs = self.dropout(inputs)
        if inputs.device.type == "cpu":
            return self._read_unpacked(inputs, lengths)
        packed = pack_padded_sequence(inputs, lengths.cpu(), enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], total_length=len(inputs))[0]

    def _read_unpacked(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """The CPU's fused LSTM takes no packed input, so each direction runs apart, forwards."""
        time, sentence = torch.arange(len(inputs)).unsqueeze(1), torch.arange(len(lengths))
        is_token = time < lengths
        mirror = (torch.where(is_token, lengths - 1 - time, time) * len(lengths) + sentence).ravel()
        zero = inputs.new_zeros(1, len(lengths), self.lstm.hidden_size)

        def reverse(states: Tensor) -> Tensor:
            return states.flatten(0, 1).index_select(0, mirror).view(states.shape)

        def run(states: Tensor, weights: Any) -> Tensor:
            training = torch.is_grad_enabled()
            return torch.lstm(states, (zero, zero), weights, True, 1, 0, training, False, False)[0]

        weights = self.lstm.all_weights
        for layer, (forth, back) in enumerate(zip(weights[::2], weights[1::2])):
            inputs = dropout(inputs, self.lstm.dropout, self.training and layer > 0)
            inputs = torch.cat([run(inputs, forth), reverse(run(reverse(inputs), back))], dim=2)
        return inputs * is_token.unsqueeze(2)
