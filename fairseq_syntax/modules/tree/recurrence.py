"""A stacked LSTM that runs along a sequence, along a forest, or one step at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.tree_batch import Schedule
from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.linear import prefers_quarters, quarters

_WORTH_MORE_CALLS = 88 * 256  # The numbers in a step's hidden vectors.


class Recurrence(nn.Module):
    """A *state* is one row: the top layer's hidden vector, then its cell, then those below."""

    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(
            input_dim, hidden_dim, layers, batch_first=True, dropout=dropout * (layers > 1)
        )
        self.hidden_dim = hidden_dim
        self.state_dim = 2 * layers * hidden_dim

    def output(self, state: Tensor) -> Tensor:
        """[N, state_dim] to the top layer's hidden vector, [N, H]."""
        return state[:, : self.hidden_dim]

    def over_sequence(self, inputs: Tensor) -> Tensor:
        """[B, T, E] to [B, T, H], from the zero state."""
        return self.lstm(inputs)[0]

    def step(self, inputs: Tensor, state: Tensor | None = None) -> Tensor:
        """The state after reading `inputs` [N, E] in `state` [N, state_dim], or in zeros."""
        if state is None:
            state = inputs.new_zeros(len(inputs), self.state_dim)
        parts: list[Tensor] = []
        for (hidden, cell), weights in zip(self._by_layer(state), self.weights()):
            inputs = self._drop(inputs, bool(parts))
            if prefers_quarters(inputs) and hidden.numel() >= _WORTH_MORE_CALLS:
                gates = quarters(inputs, weights[0], (weights[2] + weights[3]).view(4, 1, -1))
                hidden, cell = lstm_cell(quarters(hidden, weights[1], gates).unbind(), cell)
            else:
                hidden, cell = torch.lstm_cell(inputs, (hidden, cell), *weights)
            parts[:0] = hidden, cell
            inputs = hidden
        return torch.cat(parts, dim=1)

    def over_forest(self, inputs: Tensor, initial: Tensor, schedule: Schedule) -> Tensor:
        """The output of every state of a schedule.

        Args:
            inputs: [M, E], the labels of the schedule's providers.
            initial: [B, state_dim].

        Returns:
            [B + M, H], the initial states first.
        """
        sizes = schedule["sizes"]
        previous = schedule["previous"].split(sizes)
        for layer, (state, weights) in enumerate(zip(self._by_layer(initial), self.weights())):
            (hidden, cell), (input_weight, hidden_weight, input_bias, hidden_bias) = state, weights
            # All levels share one product with the inputs; only the recurrent half is in the loop.
            bias = input_bias + hidden_bias
            from_inputs = F.linear(self._drop(inputs, layer > 0), input_weight, bias)
            outputs, continued = [hidden], [hidden[:0].detach()]
            from_inputs = _WeightGradient.apply(from_inputs, hidden_weight, continued)
            recurrent = hidden_weight.detach().t().to(from_inputs)
            for gates, rows in zip(from_inputs.split(sizes), previous):
                hidden = hidden.index_select(0, rows)
                continued.append(hidden.detach())
                gates = gates.addmm(hidden, recurrent)
                hidden, cell = lstm_cell(gates.chunk(4, dim=1), cell.index_select(0, rows))
                outputs.append(hidden)
            if not sizes:
                # No node provides a state, but distributed training wants every weight used.
                outputs.append(from_inputs[:, : self.hidden_dim])
            states = torch.cat(outputs)
            inputs = states[len(initial) :]
        return states

    def _by_layer(self, state: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = state.chunk(2 * self.lstm.num_layers, dim=1)
        return list(zip(parts[::2], parts[1::2]))[::-1]

    def weights(self) -> list[list[Tensor]]:
        """Each layer's, from the bottom: those of the input and of the state, then their biases."""
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        layers = range(self.lstm.num_layers)
        return [[getattr(self.lstm, f"{name}_l{layer}") for name in names] for layer in layers]

    def _drop(self, inputs: Tensor, between_layers: bool) -> Tensor:
        return dropout(inputs, self.lstm.dropout, self.training and between_layers)


class _WeightGradient(torch.autograd.Function):
    """Passes on the gates' sums [M, 4H], and gives the recurrent weight a gradient from theirs.

    That is one product for all levels. The loop over them multiplies by the detached weight, and
    puts the hidden vectors that it multiplied in `continued`.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, continued: list[Tensor]) -> Tensor:
        ctx.continued = continued
        return gates.view_as(gates)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, gradient.t() @ torch.cat(ctx.continued).to(gradient), None


def lstm_cell(gates: Sequence[Tensor], cell: Tensor) -> tuple[Tensor, Tensor]:
    """The next hidden vector and cell [N, H], from the four gates' sums [N, H]."""
    write, keep, candidate, show = gates
    cell = torch.addcmul(keep.sigmoid() * cell, write.sigmoid(), candidate.tanh())
    return show.sigmoid() * cell.tanh(), cell
