"""A stacked LSTM that runs along a sequence, along a forest, or one step at a time."""

import torch
from torch import Tensor, nn

from fairseq_syntax.data.annotations.tree_batch import Schedule
from fairseq_syntax.modules.dropout import dropout


class Recurrence(nn.Module):
    """A *state* is one row: the top layer's hidden vector, then its cell, then those below."""

    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        super().__init__()
        between_layers = dropout if layers > 1 else 0
        self.lstm = nn.LSTM(input_dim, hidden_dim, layers, batch_first=True, dropout=between_layers)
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
        # Even if no node provides a state, distributed training wants every weight used.
        sizes = schedule["sizes"] or [0]
        previous = schedule["previous"].split(sizes)
        for layer, (state, weights) in enumerate(zip(self._by_layer(initial), self.weights())):
            outputs = [state[0]]
            for level, rows in zip(self._drop(inputs, layer > 0).split(sizes), previous):
                before = [part.index_select(0, rows) for part in state]
                state = torch.lstm_cell(level, before, *weights)
                outputs.append(state[0])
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
