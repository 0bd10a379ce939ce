"""Logits over the vocabulary, which are kept as two factors and made a block at a time.

On a CPU, writing and reading the logits of a whole batch takes longer than all the rest of a small
model. A block stays in the cache.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_CPU_BLOCK, _GPU_BLOCK = 2**20, 2**26  # In logits.
_FEWEST_ROWS = 128  # Each block reads the whole table.


class Factored(NamedTuple):
    """The logits `rows @ table.T` [N, words]."""

    rows: Tensor  # [N, K]
    table: Tensor  # [words, K]

    def of(self, words: Tensor) -> Tensor:
        """The logit [N] of one word [N] in each row."""
        return (self.rows * self.table.index_select(0, words)).sum(dim=1, dtype=torch.float)

    def blocks(self, group: int = 1) -> Iterator[slice]:
        """Runs of rows. Each has a whole number of groups of this size."""
        size = (_CPU_BLOCK if self.table.is_cpu else _GPU_BLOCK) // self.table.size(0)
        size = max(max(size, _FEWEST_ROWS) // group, 1) * group
        return (slice(start, start + size) for start in range(0, self.rows.size(0), size))


def softmax(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The probabilities [N, words] in float32, and the logarithm [N] of each row's denominator."""
    probs = logits.softmax(dim=1, dtype=torch.float)
    return probs, logits.amax(dim=1) - probs.amax(dim=1).log()


def softmax_by_blocks(
    terms: Sequence[Factored], group: int = 1
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each block of the last term's rows, with the `softmax` of the sum of the terms.

    Each row of an earlier term serves a `group` of neighbouring rows of the last.
    """
    *shared, own = terms
    for block in own.blocks(group):
        logits = own.rows[block] @ own.table.t()
        for rows, table in shared:
            common = rows[block.start // group : block.stop // group] @ table.t()
            logits.view(-1, group, logits.size(1)).add_(common.unsqueeze(1))
        yield block, *softmax(logits)
