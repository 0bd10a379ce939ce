"""fairseq's sentence pairs, with our layers added to their batches."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.data import (
    BaseWrapperDataset,
    ConcatDataset,
    LanguagePairDataset,
    data_utils,
)
from torch import Tensor

from fairseq_syntax.data.bert_tokenizer import BertSpec
from fairseq_syntax.data.graph_batch import collate_graphs
from fairseq_syntax.data.tree_batch import collate_trees
from fairseq_syntax.data.tree_vocabulary import PHRASE
from fairseq_syntax.errors import InputError

Layer = Any  # A sequence of one tensor for each sentence, with `sizes`.


class SyntaxDataset(BaseWrapperDataset):
    """Adds `trees`, a TreeBatch, to each batch, and `graph`, a GraphBatch, to its net input.

    Attributes:
        states: BERT's cached output [B, P, C] for the sentences with given indices.
        extras: more keys for each batch, with a function from a sentence's index to its item.
        known_words: if given, the trees' words with this id or above become <unk>.
        latest_batch: the batch that was collated last.
    """

    def __init__(self, pairs: LanguagePairDataset) -> None:
        super().__init__(pairs)
        self.trees: Layer | None = None
        self.pieces: Layer | None = None
        self.states: Callable[[list[int]], Tensor] | None = None
        self.extras: dict[str, Callable[[int], Any]] = {}
        self.known_words: int | None = None
        self.latest_batch: dict[str, Any] = {}

    @property
    def latest_input(self) -> dict[str, Any]:
        return self.latest_batch.get("net_input", {})

    def add_graphs(self, pieces: Layer, words: Layer, sizes: np.ndarray, bert: BertSpec) -> None:
        """From here on, limits and --max-tokens count BERT's pieces where they are more."""
        self.pieces, self.words, self.bert = pieces, words, bert
        self.dataset.src_sizes = np.maximum(self.dataset.src_sizes, sizes)

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if not batch:
            return batch
        indices, net_input = batch["id"].tolist(), batch["net_input"]
        pad, eos = self.dataset.src_dict.pad(), self.dataset.src_dict.eos()
        if self.trees is not None:
            batch["trees"] = collate_trees([self._tree(i) for i in indices], eos, pad)
        if self.pieces is not None:
            pieces, words = ([layer[i] for i in indices] for layer in (self.pieces, self.words))
            graph = collate_graphs(pieces, words, net_input["src_tokens"].ne(pad), self.bert)
            if self.states:
                graph["states"] = self.states(indices)
            net_input["graph"] = graph
        batch |= {key: [*map(item, indices)] for key, item in self.extras.items()}
        self.latest_batch = batch
        return batch

    def _tree(self, index: int) -> Tensor:
        assert self.trees is not None
        if not self.known_words:
            return self.trees[index]
        _, label, tag = (rows := self.trees[index].clone()).view(-1, 3).t()
        label[(tag != PHRASE) & (label >= self.known_words)] = self.dataset.src_dict.unk()
        return rows

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return self.dataset.num_tokens_vec(indices)

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        return self.dataset.filter_indices_by_size(indices, max_sizes)

    def load_layer(self, prefix: Callable[[str], Path], split: str) -> Layer:
        """A layer of this split, put together as fairseq put train, train1... together."""
        source = self.dataset.src
        is_combined = isinstance(source, ConcatDataset)
        parts = []
        for index, text in enumerate(source.datasets if is_combined else [source]):
            path = prefix(f"{split}{index or ''}")
            part = data_utils.load_indexed_dataset(str(path))
            if part is None:
                raise InputError(f"{path}.bin is missing: preprocess this split with its parses")
            if len(part) != len(text):
                raise InputError(f"{path}.bin has {len(part)} entries for {len(text)} sentences")
            parts.append(part)
        return ConcatDataset(parts, source.sample_ratios) if is_combined else parts[0]
