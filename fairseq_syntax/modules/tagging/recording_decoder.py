"""fairseq's Transformer decoder, whose states can be kept while fairseq's own search runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from fairseq.models.transformer import TransformerDecoder
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence


class Recording:
    """Each step of a search has rows, which fairseq orders anew before the next."""

    def __init__(self) -> None:
        self.tokens: list[Tensor] = []  # [rows], the token that each has just read
        self.states: list[Tensor] = []  # [rows, C]
        self.orders: list[Tensor] = []  # [rows], for each its row in the step before

    def find(self, batch: int, hypotheses: Sequence[tuple[int, list[int]]]) -> Tensor | None:
        """The states [H, T, C] before each token, padded on the right; None if one was not made.

        Args:
            batch: the number of sentences that the search began with.
            hypotheses: for each, its sentence's place in the batch, and its tokens.
        """
        if not self.states:
            return None
        # A prefix is known by the first row that had it, counting through all the steps.
        beam, count = len(self.states[0]) // batch, len(self.states[0])
        prefixes = [row - row % beam for row in range(count)]
        longer: dict[tuple[int, int], int] = {}
        for order, tokens in zip(self.orders, self.tokens[1:], strict=True):
            steps = zip([prefixes[row] for row in order.tolist()], tokens.tolist())
            prefixes = [longer.setdefault(step, row) for row, step in enumerate(steps, count)]
            count += len(prefixes)
        paths = []
        for sentence, ids in hypotheses:
            path = [sentence * beam]
            for token in ids[:-1]:
                if (path[-1], token) not in longer:
                    return None
                path.append(longer[path[-1], token])
            paths.append(torch.tensor(path))
        return torch.cat(self.states)[pad_sequence(paths, batch_first=True)]


_recordings: ContextVar[dict[nn.Module, Recording] | None] = ContextVar("recordings", default=None)


@contextmanager
def recording(decoders: Sequence[nn.Module]) -> Iterator[list[Recording]]:
    """What each of these decoders computes in the one search that runs within."""
    recordings = {decoder: Recording() for decoder in decoders}
    token = _recordings.set(recordings)
    try:
        yield [recordings[decoder] for decoder in decoders]
    finally:
        _recordings.reset(token)


class RecordingDecoder(TransformerDecoder):
    """It has the stock decoder's weights, and computes just the same."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dropout_module.module_name = "TransformerDecoder"  # For --retain-dropout-modules.

    def extract_features(self, prev_output_tokens: Tensor, *args: Any, **kwargs: Any) -> Any:
        states, extra = super().extract_features(prev_output_tokens, *args, **kwargs)
        if (kept := self._recording()) and kwargs.get("incremental_state") is not None:
            kept.tokens.append(prev_output_tokens[:, -1].clone())
            kept.states.append(states[:, -1].clone())
        return states, extra

    def reorder_incremental_state_scripting(
        self, incremental_state: Any, new_order: Tensor
    ) -> None:
        super().reorder_incremental_state_scripting(incremental_state, new_order)
        if kept := self._recording():
            kept.orders.append(new_order)

    def _recording(self) -> Recording | None:
        return (_recordings.get() or {}).get(self)
