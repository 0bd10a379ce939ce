"""Meaningless annotations with the form of real ones, for --syntax-control.

A structure depends only on the sentence's length, and a label only on its word's spelling.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import padding_of
from fairseq_syntax.data.annotations.characters import PADDING
from fairseq_syntax.data.annotations.tree_batch import PHRASE, TreeBatch
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES, Row, TreeVocabulary
from fairseq_syntax.data.annotations.word_syntax import TagBatch
from fairseq_syntax.data.annotations.word_tags import NO_GAP, TAG, WordArcs, WordTags
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, UNKNOWN_TAG

_PRIME, _MULTIPLIER = 2**31 - 1, 1_103_515_245


def hash_words(ids: Tensor, word: Tensor, count: int, salt: int = 0) -> Tensor:
    """A number [count] for each word, from the `ids` [N] of its parts and their `word` [N]."""
    mixed = (ids + 1) * (_MULTIPLIER + salt) % _PRIME
    return ids.new_zeros(count).index_add_(0, word, mixed * mixed % _PRIME)


class ControlTrees(TreeVocabulary):
    """Balanced binary trees for a tree decoder, with X for every phrase and XX for every tag.

    A label that followed from a word's spelling would make the decoder guess that word early.
    """

    def collate(self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> TreeBatch:
        return super().collate([[*map(self._balanced, stored[0])]], tokens, pad)

    def _balanced(self, stored: Tensor) -> Tensor:
        phrase, unknown_tag = self.ids[0][UNKNOWN_PHRASE], self.ids[1][UNKNOWN_TAG]
        words: list[list[int]] = []
        for _, piece, tag in stored.view(-1, 3).tolist():
            if tag == CONTINUES:
                words[-1].append(piece)
            elif tag != PHRASE:
                words.append([piece])

        def rows(span: list[list[int]], depth: int) -> Iterator[Row]:
            if len(span) == 1:
                for place, piece in enumerate(span[0]):
                    yield depth, piece, CONTINUES if place else unknown_tag
            elif span:
                yield depth, phrase, PHRASE
                yield from rows(span[: len(span) // 2], depth + 1)
                yield from rows(span[len(span) // 2 :], depth + 1)

        return stored.new_tensor([*rows(words, 1)]).flatten()


class ControlTags(WordTags):
    """Balanced binary trees. Each word chooses its own labels, and that of the gap after it."""

    def collate(self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> TagBatch:
        batch, trees = super().collate(stored, tokens, pad), self.trees
        if not len(rows := batch["rows"].zero_()):
            return batch
        sides = torch.tensor([*chain(*map(_balanced_sides, batch["lengths"].tolist()))])
        rows[:, 0], rows[:, TAG] = sides.view(-1, 2).t()
        rows[:, 1] = _hashes(batch, 0) % (len(trees.phrases) + 1)
        rows[:, TAG + 1] = _hashes(batch, 1) % len(trees.phrases) + 1
        rows[:, -1] = _hashes(batch, 2) % (len(trees.tags) - 1) + 1
        rows[rows[:, TAG] == NO_GAP, TAG:-1] = NO_GAP
        return batch


class ControlArcs(WordArcs):
    """Chains, in which each word depends on the one before."""

    def collate(self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> TagBatch:
        batch, trees = super().collate(stored, tokens, pad), self.trees
        if len(rows := batch["rows"]):
            rows[:, 0] = (~padding_of(batch["lengths"])).nonzero()[:, 1]
            rows[:, 1] = _hashes(batch, 0) % len(trees.phrases)
            rows[:, 2] = _hashes(batch, 2) % (len(trees.tags) - 1) + 1
        return batch


def _hashes(batch: TagBatch, salt: int) -> Tensor:
    """[M], from each word's characters."""
    is_character = batch["characters"]["kinds"] != PADDING
    word = batch["starts"][is_character].cumsum(dim=0) - 1
    return hash_words(batch["characters"]["ids"][is_character], word, len(batch["rows"]), salt)


@lru_cache(maxsize=1024)
def _balanced_sides(words: int, is_right: bool = False, after: int = NO_GAP) -> tuple[int, ...]:
    """For each word and then the gap after it, 1 for a right child. `after` is the last gap's."""
    if words == 1:
        return int(is_right), after
    left = _balanced_sides(words // 2, False, int(is_right))
    return left + _balanced_sides(words - words // 2, True, after)
