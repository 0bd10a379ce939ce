"""Turns checked pairs into ids, and writes them as indexed datasets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from fairseq.data import indexed_dataset

from fairseq_syntax.data.annotations.graph_encoder import encode_words
from fairseq_syntax.data.annotations.tree_vocabulary import PHRASE
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.codecs.segmenter import TextEncoder
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.preprocessing.corpus import Pair
from fairseq_syntax.preprocessing.summary import Summary

RECUT = "cut differently at the tree's word boundaries"
WINDOWED = "longer than BERT's window, so read in parts"
BERT = "BERT"

Encoded = dict[Path, list[list[int]]]  # For each indexed dataset, the ids of each sentence.


@dataclass(frozen=True)
class Binarizer:
    """Encodes the pairs of one split.

    Args:
        reports_recut: the SentencePiece models are the user's, so check the stored text, and
            count the lines whose pieces are not what the model alone would give.
        keeps_gold: also store each tree as text, with the words that the ids may not know.
    """

    split: str
    vocabularies: Vocabularies
    reports_recut: bool
    keeps_gold: bool = False

    def encode(self, pairs: Iterable[Pair]) -> tuple[Encoded, Summary]:
        encoded: Encoded = defaultdict(list)
        summary = Summary()
        for pair in pairs:
            for prefix, ids in self.encode_pair(pair, summary):
                encoded[prefix].append(ids)
        return encoded, summary

    def encode_pair(self, pair: Pair, summary: Summary) -> Iterator[tuple[Path, list[int]]]:
        """What each indexed dataset holds for the pair."""
        vocabularies, folder = self.vocabularies, self.vocabularies.folder
        texts = {folder.source: vocabularies.source.line(pair.source)}
        if vocabularies.wordpieces or vocabularies.dependencies:
            yield from self.encode_source_words(
                pair, vocabularies.source.offsets(pair.source), summary
            )
        if pair.tree and vocabularies.trees:
            rows = vocabularies.trees.encode(pair.tree, vocabularies.target.word)
            yield folder.trees(self.split), [*chain.from_iterable(rows)]
            leaves = [label for _, label, tag in rows if tag != PHRASE]
            texts[folder.target] = leaves = [*leaves, vocabularies.target.dictionary.eos()]
            summary.depths[pair.tree.depth] += 1
            if self.keeps_gold:
                yield folder.gold(self.split), [*(pair.gold or str(pair.tree)).encode()]
            elif self.reports_recut and vocabularies.target.line(pair.target or "") != leaves:
                summary.note(RECUT, pair.number)
        elif pair.target is not None:
            texts[folder.target] = vocabularies.target.line(pair.target)
        if self.reports_recut:
            self._check_text(pair, texts, summary)
        for language, ids in texts.items():
            summary.count(language, ids, vocabularies.source.dictionary.unk())
            yield folder.text(self.split, language), ids

    def _check_text(self, pair: Pair, texts: dict[str, list[int]], summary: Summary) -> None:
        """A user's SentencePiece model may normalise the text, but must not otherwise change it."""
        vocabularies, target = self.vocabularies, pair.tree.words if pair.tree else None
        sides = (vocabularies.source, pair.source, None), (vocabularies.target, pair.target, target)
        for (language, ids), (codec, line, words) in zip(texts.items(), sides):
            if not isinstance(codec, TextEncoder) or not codec.segmenter.model:
                continue
            stored = codec.text(ids).split()
            if stored == (line or "").split() or codec.dictionary.unk() in ids:
                continue
            normalised = "".join(map(codec.segmenter.normalise, words or codec.split(line or "")))
            if stored != normalised.split():
                raise InputError(
                    f"{self.split}, {language} sentence {pair.number}: the SentencePiece model "
                    f"would store {line!r:.200} as {' '.join(stored)!r:.200}"
                )
            summary.note(f"{language} text changed by SentencePiece's normalisation", pair.number)

    def encode_source_words(
        self, pair: Pair, offsets: list[int], summary: Summary
    ) -> Iterator[tuple[Path, list[int]]]:
        """BERT's ids and the word table. `offsets` are where the source's own pieces end."""
        folder, wordpieces = self.vocabularies.folder, self.vocabularies.wordpieces
        if not (pair.graph or wordpieces):
            return
        sentence = pair.graph or pair.words or split_words(pair.source)
        pieces, words = encode_words(sentence, offsets, wordpieces, self.vocabularies.dependencies)
        if wordpieces:
            summary.count(BERT, pieces, wordpieces.bert.spec.unknown)
            if len(pieces) > wordpieces.bert.spec.window:
                summary.note(WINDOWED, pair.number)
            yield folder.pieces(self.split), pieces
        yield folder.graphs(self.split), words


class DatasetWriter:
    """Appends sentences to any number of indexed datasets, in fairseq's mmap format."""

    def __init__(self, vocabularies: Vocabularies) -> None:
        symbols = max(len(vocabularies.source.dictionary), len(vocabularies.target.dictionary))
        has_words = vocabularies.wordpieces or vocabularies.dependencies
        is_wide = has_words or symbols >= 2**15 or isinstance(vocabularies.target, Pipeline)
        self._dtype = np.int32 if is_wide else np.int16
        self._builders: dict[Path, indexed_dataset.MMapIndexedDatasetBuilder] = {}

    def add(self, encoded: Encoded) -> None:
        for prefix, sentences in encoded.items():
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
