"""Constituents as a tagger sees them: where the words begin, and the ids of their tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, takewhile
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor

from fairseq_syntax.data.annotation import Annotation
from fairseq_syntax.data.characters import Characters, collate_characters
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.data.tree_vocabulary import PHRASE, TreeVocabulary
from fairseq_syntax.syntax.tetra import Tag, from_tags, to_tags
from fairseq_syntax.syntax.tree import Node, Tree

# A tag's ids are whether it is a right child, then CHAIN phrases from the bottom up (0 for none).
# A word's row has the ids of its own tag, those of the gap after it, and its part of speech.
CHAIN = 4
TAG = 1 + CHAIN
NO_GAP = -100  # After the last word. torch's losses pass over this value.


class TagBatch(TypedDict):
    """For the R sentences of a batch that have a tree, with M words in all."""

    sentences: Tensor  # [R], their places in the batch
    characters: Characters
    starts: Tensor  # [R, N], True at each word's first character
    rows: Tensor  # [M, 2 * TAG + 1]


@dataclass(frozen=True)
class WordTags(Annotation):
    """It shares its symbols with `trees`.

    Attributes:
        by_length: the trees are stored a second time, with the length of each word as its leaf.
            That is so for a user's own pieces, which may span two words.
    """

    key = "tags"
    trees: TreeVocabulary
    by_length: bool

    def symbols(self, folder: DataFolder, language: str) -> dict[Path, Sequence[str]]:
        return self.trees.symbols(folder, language)

    def layers(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        return [(folder.words if self.by_length else folder.trees)(split, language)]

    def collate(self, layers: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> TagBatch:
        trees = {place: self._read(stored) for place, stored in enumerate(layers[0])}
        trees = {place: x for place, x in trees.items() if x.nodes and not x.is_fallback}
        ids = tokens.tolist()
        characters = collate_characters(
            [self.trees.text.show(ids[place]) for place in trees] or [[]]
        )
        starts = torch.zeros_like(characters["ids"], dtype=torch.bool)
        for row, tree in zip(starts.numpy(), trees.values()):
            row[[*accumulate(map(len, tree.words[:-1]), initial=0)]] = True
        rows = torch.tensor([*chain(*map(self.encode, trees.values()))]).view(-1, 2 * TAG + 1)
        sentences = torch.tensor([*trees], dtype=torch.long)
        return TagBatch(sentences=sentences, characters=characters, starts=starts, rows=rows)

    def encode(self, tree: Tree) -> list[int]:
        """Its words' rows, end to end. A chain of more than CHAIN phrases loses its top."""
        phrases, parts = self.trees.ids
        tags = [
            [is_right, *[phrases[label] + 1 for label in labels[::-1]], *[0] * CHAIN][:TAG]
            for is_right, labels in to_tags(tree)
        ] + [[NO_GAP] * TAG]
        leaves = (parts[node.label] for node in tree.nodes if node.word is not None)
        return [i for *ids, part in zip(tags[::2], tags[1::2], leaves) for i in chain(*ids, [part])]

    def decode(
        self, rows: Sequence[Sequence[int]], words: Sequence[str], max_depth: int | None = None
    ) -> Tree:
        """The inverse of `encode`. The rows' sides must make a tree."""
        tags = [self._tag(row[start : start + TAG]) for row in rows for start in (0, TAG)]
        leaves = [(self.trees.tags[row[-1]], word) for row, word in zip(rows, words, strict=True)]
        return from_tags(tags[:-1], leaves, max_depth)

    def _tag(self, ids: Sequence[int]) -> Tag:
        labels = [self.trees.phrases[i - 1] for i in takewhile(lambda i: i > 0, ids[1:])]
        return Tag(ids[0] == 1, tuple(reversed(labels)))

    def _read(self, stored: Tensor) -> Tree:
        """Only the lengths of its words count."""
        trees, rows = self.trees, stored.view(-1, 3).tolist()
        if not self.by_length:
            return trees.decode(rows)
        nodes = (
            Node(depth, trees.phrases[i])
            if tag == PHRASE
            else Node(depth, trees.tags[tag], "x" * i)
            for depth, i, tag in rows
        )
        return Tree(tuple(nodes))
