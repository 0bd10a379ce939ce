"""fairseq's sentence pairs, with annotations added to their batches."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import BaseWrapperDataset, ConcatDataset, LanguagePairDataset, data_utils
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import Annotation
from fairseq_syntax.data.annotations.word_syntax import WordSyntax
from fairseq_syntax.data.annotations.wordpieces import Wordpieces
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.data.integrity import AnnotationCheck
from fairseq_syntax.errors import InputError

IndexedDataset = Any  # A sequence of one tensor for each sentence, with `sizes`.


class InMemoryDataset(list[Tensor]):
    """An indexed dataset in memory."""

    @property
    def sizes(self) -> np.ndarray:
        return np.array([len(ids) for ids in self])


class SyntaxDataset(BaseWrapperDataset):
    """The source's annotations join each batch's net input, and the target's the batch itself.

    Attributes:
        pieces, bert: the source's wordpieces and their BertSpec, if it has them.
        states: the cached output [B, P, C] of BERT or a tagger's backbone, for given indices.
        has_tree: [N], False for a sentence whose target has no stored tree.
        skips_treeless: such a sentence is in no batch.
        extras: more keys for each batch, with a function from a sentence's index to its item.
    """

    def __init__(self, pairs: LanguagePairDataset) -> None:
        super().__init__(pairs)
        self.annotations: list[tuple[Annotation, bool, Sequence[IndexedDataset]]] = []
        self.pieces: IndexedDataset | None = None
        self.states: Callable[[list[int]], Tensor] | None = None
        self.has_tree = np.ones(len(pairs), dtype=bool)
        self.skips_treeless = False
        self.extras: dict[str, Callable[[int], Any]] = {}
        self._check = AnnotationCheck()

    def add(
        self, annotation: Annotation, is_source: bool, stored: Sequence[IndexedDataset]
    ) -> None:
        self.annotations.append((annotation, is_source, stored))
        if is_source and isinstance(annotation, Wordpieces):
            self.pieces, self.bert = stored[0], annotation.bert.spec
            # Limits and --max-tokens count BERT's pieces where they are more.
            self.dataset.src_sizes = np.maximum(self.dataset.src_sizes, stored[0].sizes)
        elif not is_source:
            self.has_tree = np.asarray(stored[0].sizes) > 0

    def load(self, annotation: Annotation, folder: DataFolder, split: str, language: str) -> None:
        """Add an annotation with its indexed datasets from a folder."""

        def prefix(place: int, part: str) -> Path:
            return annotation.prefixes(folder, part, language)[place]

        places = range(len(annotation.prefixes(folder, split, language)))
        is_source = language == folder.source
        may_lack = not is_source or annotation.is_for_loss
        stored = [self.load_indexed(partial(prefix, p), split, may_lack) for p in places]
        self.add(annotation, is_source, stored)

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if not batch:
            return batch
        indices, net_input = batch["id"].tolist(), batch["net_input"]
        for annotation, is_source, stored in self.annotations:
            home, tokens = (net_input, "src_tokens") if is_source else (batch, "target")
            items = [[dataset[i] for i in indices] for dataset in stored]
            collated = annotation.collate(items, home[tokens], self.dataset.src_dict.pad())
            home = batch if annotation.is_for_loss else home
            home.setdefault(annotation.key, {}).update(collated)
        if self.states:
            home = net_input[Wordpieces.key] if self.pieces is not None else batch[WordSyntax.key]
            home["states"] = self.states(indices)
        return batch | {key: [*map(item, indices)] for key, item in self.extras.items()}

    def ordered_indices(self) -> np.ndarray:
        indices = self.dataset.ordered_indices()
        return indices[self.has_tree[indices]] if self.skips_treeless else indices

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return self.dataset.num_tokens_vec(indices)

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        return self.dataset.filter_indices_by_size(indices, max_sizes)

    def load_indexed(
        self, prefix: Callable[[str], Path], split: str, may_lack: bool = False
    ) -> IndexedDataset:
        """An indexed dataset of this split, put together as fairseq put train, train1... together.

        Args:
            may_lack: a part after the first may be missing. Its entries are then empty.
        """
        source = self.dataset.src
        is_combined = isinstance(source, ConcatDataset)
        parts = []
        for index, text in enumerate(source.datasets if is_combined else [source]):
            path = prefix(f"{split}{index or ''}")
            if (part := data_utils.load_indexed_dataset(str(path))) is not None:
                self._check(Path(f"{path}.bin"))
            if part is None and index and may_lack:
                part = InMemoryDataset([torch.zeros(0, dtype=torch.long)] * len(text))
            if part is None:
                raise InputError(f"{path}.bin is missing: preprocess this split with its parses")
            if len(part) != len(text):
                raise InputError(f"{path}.bin has {len(part)} entries for {len(text)} sentences")
            parts.append(part)
        return ConcatDataset(parts, source.sample_ratios) if is_combined else parts[0]
