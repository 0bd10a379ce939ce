"""What is stored about a sentence besides its tokens, and how a model asks for it."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from enum import Flag, auto
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.syntax.graph import Token
from fairseq_syntax.text.subwords import count_characters

# A *word table* has a row for each word. Its columns are the word's head, its relation,
# the number of its wordpieces, and the token in which it begins.
COLUMNS = 4
Columns = tuple[Sequence[int], Sequence[int]]


class Needs(Flag):
    """The annotations that a model reads. Any module of it may declare some, as `needs`."""

    NOTHING = 0
    SOURCE_WORDPIECES = auto()
    SOURCE_DEPENDENCIES = auto()
    TARGET_CONSTITUENTS = auto()  # Over pieces, for a tree decoder.
    TARGET_TAGS = auto()  # The same trees over words, for a tagger.
    SOURCE_ARCS = auto()  # The same dependencies over tokens, to be predicted and not read.
    CONTROL = auto()  # The trees, tags and arcs are to be meaningless.
    TARGET_TREES = TARGET_CONSTITUENTS | TARGET_TAGS
    FOR_LOSS = TARGET_TAGS | SOURCE_ARCS | CONTROL  # Decoding reads none of these.

    @classmethod
    def of(cls, models: Iterable[nn.Module]) -> "Needs":
        total = cls.NOTHING
        for module in (module for model in models for module in model.modules()):
            if isinstance(needs := getattr(module, "needs", None), cls):
                total |= needs
        return total


class Annotation(ABC):
    """Wordpieces, dependencies or constituents. Each is told its language, so either side will do.

    It is stored in *indexed datasets*: .bin and .idx pairs, with one tensor for each sentence.
    """

    key = "graph"  # Its place in the batch if it is the target's, or else in the net input.
    is_for_loss = False  # If so, it is in the batch for either side, and no encoder is given it.

    @abstractmethod
    def symbols(self, folder: DataFolder, language: str) -> Mapping[Path, Sequence[str]]:
        """What its ids stand for, under the names of the files that say so."""

    @abstractmethod
    def prefixes(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        """The prefixes of the indexed datasets that it reads."""

    @abstractmethod
    def collate(
        self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int
    ) -> Mapping[str, Any]:
        """A batch, from each dataset's tensors and the padded `tokens` [B, S] of its side."""

    def save(self, folder: DataFolder, language: str) -> None:
        for path, labels in self.symbols(folder, language).items():
            path.write_bytes("".join(f"{label}\n" for label in labels).encode())


def find_anchors(tokens: Sequence[Token], offsets: list[int]) -> list[int]:
    """The piece in which each word begins. `offsets` are what a TextCodec gives for the text."""
    starts = accumulate((count_characters(token.text) for token in tokens), initial=0)
    places = (min(bisect_right(offsets, start), max(len(offsets) - 1, 0)) for start in starts)
    return [place for token, place in zip(tokens, places) for _ in range(token.size)]


def read_tables(tables: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The columns [COLUMNS, M] of word tables with M rows in all, and the rows [B] of each."""
    counts = torch.tensor([table.numel() // COLUMNS for table in tables])
    return torch.cat([*tables]).view(-1, COLUMNS).t(), counts


def padding_of(lengths: Tensor) -> Tensor:
    """[B, longest], True at padding, which is on the right."""
    return torch.arange(int(lengths.max())) >= lengths.unsqueeze(1)
