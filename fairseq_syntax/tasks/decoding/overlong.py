"""Lets fairseq's decoding commands go on past a sentence that is too long for them."""

from typing import Any

import numpy as np
from fairseq.data import BaseWrapperDataset, FairseqDataset

ENDLESS = 10**9  # The length to report for a line that is too long even to encode.


class OverlongAlone(BaseWrapperDataset):
    """Gives each sentence that fairseq would stop at a batch of its own.

    One that only exceeds --max-tokens is decoded as usual. One that exceeds the limits on
    positions is left out: its batch has a `problem`, and no source tokens.
    """

    def __init__(self, dataset: FairseqDataset) -> None:
        super().__init__(dataset)
        self._problems: dict[int, str] = {}

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        _, left_out = self.dataset.filter_indices_by_size(indices, max_sizes)
        self._problems = {x: describe_excess(self.dataset, x, max_sizes) for x in left_out}
        return indices, []

    def batch_by_size(
        self, indices: np.ndarray, max_tokens: int | None = None, *args: Any, **kwargs: Any
    ) -> list[np.ndarray]:
        alone = np.isin(indices, [*self._problems])
        if max_tokens:
            alone |= self.dataset.num_tokens_vec(indices) > max_tokens
        others = self.dataset.batch_by_size(indices[~alone], max_tokens, *args, **kwargs)
        return [*others, *indices[alone, None]]

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if len(samples) == 1 and (problem := self._problems.get(samples[0]["id"])):
            batch["problem"] = f"its output is empty, since {problem}"
            batch["net_input"]["src_tokens"] = batch["net_input"]["src_tokens"][:, :0]
        return batch


def describe_excess(dataset: FairseqDataset, index: int, max_sizes: Any) -> str:
    """Why fairseq's filter rejects this sentence pair."""
    source, target = dataset.size(index)
    if source == ENDLESS:
        return "the line is past the limit on words or on bytes"
    return (
        f"it has {source:,} source and {target:,} target tokens, and the limits are {max_sizes}; "
        "see --max-source-positions and --max-target-positions"
    )
