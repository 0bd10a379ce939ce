"""A bidirectional LSTM over padded sentences."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_syntax.modules.dropout import dropout


def read_both_ways(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    """[S, B, E], padded on the right, to [S, B, 2H]."""
    if inputs.device.type == "cpu":
        return _read_unpacked(lstm, inputs, lengths)
    packed = pack_padded_sequence(inputs, lengths.cpu(), enforce_sorted=False)
    return pad_packed_sequence(lstm(packed)[0], total_length=len(inputs))[0]


def _read_unpacked(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    """The CPU's fused LSTM takes no packed input, so each direction runs apart, forwards.

    That saves 6% to 23% of a tree model's training step.
    """
    time, sentence = torch.arange(len(inputs)).unsqueeze(1), torch.arange(len(lengths))
    is_token = time < lengths
    mirror = (torch.where(is_token, lengths - 1 - time, time) * len(lengths) + sentence).ravel()
    zero = inputs.new_zeros(1, len(lengths), lstm.hidden_size)

    def reverse(states: Tensor) -> Tensor:
        return states.flatten(0, 1).index_select(0, mirror).view(states.shape)

    def run(states: Tensor, weights: Any) -> Tensor:
        training = torch.is_grad_enabled()
        return torch.lstm(states, (zero, zero), weights, True, 1, 0, training, False, False)[0]

    weights = lstm.all_weights
    for layer, (forth, back) in enumerate(zip(weights[::2], weights[1::2])):
        inputs = dropout(inputs, lstm.dropout, lstm.training and layer > 0)
        inputs = torch.cat([run(inputs, forth), reverse(run(reverse(inputs), back))], dim=2)
    return inputs * is_token.unsqueeze(2)
