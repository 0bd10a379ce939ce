"""Logits over the vocabulary, which are kept as two factors and made a block at a time.

On a CPU, writing and reading the logits of a whole batch takes longer than all the rest of a small
model. A block stays in the cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_CPU_BLOCK, _GPU_BLOCK = 2**19, 2**26  # In logits.


class Factored(NamedTuple):
    """The logits `rows @ table.T` [N, words]."""

    rows: Tensor  # [N, K]
    table: Tensor  # [words, K]

    def of(self, words: Tensor) -> Tensor:
        """The logit [N] of one word [N] in each row."""
        return (self.rows * self.table.index_select(0, words)).sum(dim=1, dtype=torch.float)

    def blocks(self, group: int = 1) -> Iterator[slice]:
        """Runs of rows. Each has a whole number of groups of this size."""
        words, width = self.table.shape
        size = (_CPU_BLOCK if self.table.is_cpu else _GPU_BLOCK) // words
        size = max(max(size, width) // group, 1) * group  # No smaller than the table that it reads.
        return (slice(start, start + size) for start in range(0, self.rows.size(0), size))


def softmax(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The probabilities [..., words] in float32, and the logarithms [...] of their denominators."""
    probs = logits.softmax(dim=-1, dtype=torch.float)
    return probs, logits.amax(dim=-1) - probs.amax(dim=-1).log()
