"""The target's trees as a tagger sees them: where the words begin, and a row of ids for each."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import ClassVar, TypedDict

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import Annotation
from fairseq_syntax.data.annotations.characters import Characters, collate_characters
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES, PHRASE, TreeVocabulary
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.syntax.tree import Node, Tree


class TagBatch(TypedDict, total=False):
    """For the R sentences of a batch that have a tree, with M words in all."""

    sentences: Tensor  # [R], their places in the batch
    lengths: Tensor  # [R], their numbers of words
    rows: Tensor  # [M, the width of a row]
    characters: Characters
    starts: Tensor  # [R, N], True at each word's first character


@dataclass(frozen=True)
class WordSyntax(Annotation):
    """It shares its symbols with `trees`. A row ends with the word's part of speech.

    Attributes:
        by_length: the trees are stored a second time, with the length of each word as its leaf.
            That is so for a user's own pieces, which may span two words.
        is_cut: the words are given, as in a treebank, so a batch needs no characters or starts.
    """

    key = "tags"
    width: ClassVar[int]
    trees: TreeVocabulary
    by_length: bool
    is_cut: bool = False

    @abstractmethod
    def encode(self, tree: Tree) -> list[int]:
        """Its words' rows, end to end."""

    @abstractmethod
    def decode(
        self, rows: Sequence[Sequence[int]], words: Sequence[str], max_depth: int | None = None
    ) -> Tree:
        """The inverse of `encode`. The rows must make a tree."""

    def symbols(self, folder: DataFolder, language: str) -> dict[Path, Sequence[str]]:
        return self.trees.symbols(folder, language)

    def prefixes(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        return [(folder.words if self.by_length else folder.trees)(split, language)]

    def collate(self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> TagBatch:
        trees = {place: self._read(rows) for place, rows in enumerate(stored[0])}
        trees = {place: x for place, x in trees.items() if x.nodes and not x.is_fallback}
        batch = TagBatch(
            sentences=torch.tensor([*trees], dtype=torch.long),
            lengths=torch.tensor([len(tree.words) for tree in trees.values()], dtype=torch.long),
            rows=torch.tensor([*chain(*map(self.encode, trees.values()))]).view(-1, self.width),
        )
        if self.is_cut:
            return batch
        ids = tokens.tolist()
        characters = collate_characters([self.trees.text.show(ids[i]) for i in trees] or [[]])
        starts = torch.zeros_like(characters["ids"], dtype=torch.bool)
        for row, tree in zip(starts.numpy(), trees.values()):
            row[[*accumulate(map(len, tree.words[:-1]), initial=0)]] = True
        return batch | TagBatch(characters=characters, starts=starts)

    def _read(self, stored: Tensor) -> Tree:
        """Only the lengths of its words count, and those only if the words are to be cut."""
        trees, rows = self.trees, stored.view(-1, 3).tolist()
        if not (self.by_length or self.is_cut):
            return trees.decode(rows)
        nodes = (
            Node(depth, trees.phrases[i])
            if tag == PHRASE
            else Node(depth, trees.tags[tag], "x" * (i if self.by_length else 1))
            for depth, i, tag in rows
            if tag != CONTINUES
        )
        return Tree(tuple(nodes))
