"""fairseq's sentence pairs, with each target's tree."""

from typing import Any

import numpy as np
from fairseq.data import BaseWrapperDataset, FairseqDataset, LanguagePairDataset

from fairseq_syntax.data.tree_batch import collate_trees


class TreePairDataset(BaseWrapperDataset):
    """Adds `trees`, a TreeBatch, to each batch. Sizes and order are those of the pairs."""

    def __init__(self, pairs: LanguagePairDataset, trees: FairseqDataset) -> None:
        super().__init__(pairs)
        self.trees = trees

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if batch:
            trees = [self.trees[index] for index in batch["id"].tolist()]
            words = self.dataset.tgt_dict
            batch["trees"] = collate_trees(trees, words.eos(), words.pad())
        return batch

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        return self.dataset.filter_indices_by_size(indices, max_sizes)
