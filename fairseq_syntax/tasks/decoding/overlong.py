"""Lets fairseq's decoding commands go on past a sentence that is too long for them."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from fairseq.data import BaseWrapperDataset, FairseqDataset

logger = logging.getLogger(__name__)

ENDLESS = 10**9  # The length to report for a line that is too long even to encode.


class OverlongAlone(BaseWrapperDataset):
    """Gives each sentence that fairseq would stop at a batch of its own.

    One that only exceeds --max-tokens is decoded as usual. One that exceeds the limits on
    positions is *left out*: its batch has no source tokens, not even an end-of-sentence.

    Args:
        first_id: the id under which the command prints the first sentence.
    """

    def __init__(self, dataset: FairseqDataset, first_id: int) -> None:
        super().__init__(dataset)
        self._first_id = first_id
        self._left_out: list[int] = []

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        _, self._left_out = self.dataset.filter_indices_by_size(indices, max_sizes)
        for index in sorted(self._left_out):
            logger.warning(
                "sentence %d, counted from 0, gets an empty output: %s",
                self._first_id + index,
                describe_excess(self.dataset, index, max_sizes),
            )
        return indices, []

    def batch_by_size(
        self, indices: np.ndarray, max_tokens: int | None = None, *args: Any, **kwargs: Any
    ) -> list[np.ndarray]:
        alone = np.isin(indices, self._left_out)
        if max_tokens:
            alone |= self.dataset.num_tokens_vec(indices) > max_tokens
        others = self.dataset.batch_by_size(indices[~alone], max_tokens, *args, **kwargs)
        return [*others, *indices[alone, None]]

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if len(samples) == 1 and samples[0]["id"] in self._left_out:
            batch["net_input"]["src_tokens"] = batch["net_input"]["src_tokens"][:, :0]
        return batch


def warn_of_unusual(
    dataset: FairseqDataset, first_id: int, warning_for: Callable[[int], str | None]
) -> None:
    """One warning, for the longest source that can be read."""
    sizes = np.asarray(getattr(dataset, "dataset", dataset).src_sizes)
    sizes = np.where(sizes == ENDLESS, 0, sizes)
    if len(sizes) and (warning := warning_for(int(sizes.max()))):
        logger.warning("sentence %d, counted from 0: %s", first_id + sizes.argmax(), warning)


def describe_excess(dataset: FairseqDataset, index: int, max_sizes: Any) -> str:
    """Why fairseq's filter rejects this sentence pair."""
    source, target = dataset.size(index)
    if source == ENDLESS:
        return "the line is past the limit on words or on bytes"
    return (
        f"it has {source:,} source and {target:,} target tokens, and the limits are {max_sizes}; "
        "see --max-source-positions and --max-target-positions"
    )


def is_left_out(sample: dict[str, Any]) -> bool:
    return not sample["net_input"]["src_tokens"].numel()
