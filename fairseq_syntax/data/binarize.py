"""Turns checked pairs into ids, and writes them as memory-mapped layers."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from fairseq.data import Dictionary, indexed_dataset

from fairseq_syntax.data.corpus import Pair
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.data.summary import Summary
from fairseq_syntax.data.tree_vocabulary import PHRASE
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError

RECUT = "cut differently at the tree's word boundaries"
WINDOWED = "longer than BERT's window, so read in parts"
BERT = "BERT"

Layers = dict[Path, list[list[int]]]  # For each layer's prefix, the ids of each sentence.


@dataclass(frozen=True)
class Binarizer:
    """Encodes the pairs of one split.

    Args:
        reports_recut: count the lines whose pieces are not what the model alone would give.
        keeps_gold: also store each tree as text, with the words that the ids may not know.
    """

    split: str
    vocabularies: Vocabularies
    reports_recut: bool
    keeps_gold: bool = False

    def encode(self, pairs: Iterable[Pair]) -> tuple[Layers, Summary]:
        split, vocabularies, folder = self.split, self.vocabularies, self.vocabularies.folder
        texts: dict[str, list[list[int]]] = {folder.source: [], folder.target: []}
        all_pieces, graphs, trees, gold = [], [], [], []
        summary, encoder = Summary(), vocabularies.graphs
        for pair in pairs:
            texts[folder.source].append(vocabularies.source.line(pair.source))
            if encoder:
                sentence = pair.graph or pair.words
                pieces, words = encoder.encode(sentence, pair.source, vocabularies.source)
                all_pieces.append(pieces)
                graphs.append(words)
                summary.tokens[BERT] += len(pieces)
                summary.unknown[BERT] += pieces.count(encoder.bert.spec.unknown)
                if len(pieces) > encoder.bert.spec.window:
                    summary.note(WINDOWED, pair.number)
            if pair.tree and vocabularies.trees:
                rows = vocabularies.trees.encode(pair.tree, vocabularies.target.word)
                trees.append([*chain.from_iterable(rows)])
                leaves = [label for _, label, tag in rows if tag != PHRASE]
                leaves.append(vocabularies.target.dictionary.eos())
                texts[folder.target].append(leaves)
                summary.depths[pair.tree.depth] += 1
                if self.keeps_gold:
                    gold.append([*str(pair.tree).encode()])
                elif self.reports_recut and vocabularies.target.line(pair.target or "") != leaves:
                    summary.note(RECUT, pair.number)
            elif pair.target is not None:
                texts[folder.target].append(vocabularies.target.line(pair.target))
        layers = {
            folder.pieces(split): all_pieces,
            folder.graphs(split): graphs,
            folder.trees(split): trees,
            folder.gold(split): gold,
        }
        for language, sentences in texts.items():
            layers[folder.text(split, language)] = sentences
            for ids in sentences:
                summary.tokens[language] += len(ids)
                summary.unknown[language] += ids.count(vocabularies.source.dictionary.unk())
        return {prefix: layer for prefix, layer in layers.items() if layer}, summary


class LayerWriter:
    """Appends sentences to any number of layers, in fairseq's mmap format."""

    def __init__(self, vocabularies: Vocabularies) -> None:
        symbols = max(len(vocabularies.source.dictionary), len(vocabularies.target.dictionary))
        self._dtype = np.int32 if vocabularies.graphs or symbols >= 2**15 else np.int16
        self._builders: dict[Path, indexed_dataset.MMapIndexedDatasetBuilder] = {}

    def add(self, layers: Layers) -> None:
        for prefix, sentences in layers.items():
            if prefix not in self._builders:
                builder = indexed_dataset.MMapIndexedDatasetBuilder(f"{prefix}.bin", self._dtype)
                self._builders[prefix] = builder
            for ids in sentences:
                self._builders[prefix].add_item(torch.from_numpy(np.array(ids, self._dtype)))

    def finish(self) -> None:
        for prefix, builder in self._builders.items():
            builder.finalize(f"{prefix}.idx")
            if Path(f"{prefix}.bin").stat().st_size == 0:
                raise InputError(f"every tree of {prefix.name} is empty")


def check_same_sentences(new: DataFolder, old: DataFolder, split: str, source: Path | None) -> None:
    """Refuse to put layers beside a data-bin whose source sentences are not the ones just read."""
    ours, theirs = (str(folder.text(split, folder.source)) for folder in (new, old))
    if indexed_dataset.infer_dataset_impl(theirs) != "mmap":
        raise InputError(f"--add-layers needs {theirs}.bin and .idx, in fairseq's mmap format")
    read, stored = (indexed_dataset.MMapIndexedDataset(prefix) for prefix in (ours, theirs))
    if len(read) != len(stored):
        raise InputError(f"{source} has {len(read)} sentences, but {theirs}.bin has {len(stored)}")
    unknown = Dictionary().unk()  # We put a space before an unknown word; stock fairseq does not.
    for index in range(len(read)):
        if not torch.equal(read[index], stored[index]) and unknown not in read[index]:
            problem = f"sentence {index + 1} is not that of {theirs}.bin, or is cut differently"
            raise InputError(f"{source}: {problem}")
