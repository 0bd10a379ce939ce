"""The source's dependencies as something to predict: a head and a relation for each token."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import Annotation, padding_of, read_tables
from fairseq_syntax.data.annotations.controls import hash_words
from fairseq_syntax.data.annotations.dependencies import Dependencies
from fairseq_syntax.data.folder import DataFolder


class ArcBatch(TypedDict):
    """Each is [K], with an entry for each token of each word. Places count the padding too."""

    sentences: Tensor
    places: Tensor
    heads: Tensor  # The place where the word's head begins. The end-of-sentence is the root.
    relations: Tensor


@dataclass(frozen=True)
class SourceArcs(Annotation):
    """A fallback parse gives no entries, nor does a word that --truncate-source has cut off.

    Attributes:
        is_control: each word depends on the one before, and its relation is a hash of its tokens.
    """

    key = "arcs"
    is_for_loss = True
    dependencies: Dependencies
    is_control: bool = False

    def symbols(self, folder: DataFolder, language: str) -> dict[Path, Sequence[str]]:
        return self.dependencies.symbols(folder, language)

    def prefixes(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        return [folder.graphs(split, language)]

    def collate(self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> ArcBatch:
        (head, relation, _, start), counts = read_tables(stored[0])
        sentence, position = (~padding_of(counts)).nonzero().unbind(dim=1)
        is_token = tokens != pad
        end = (is_token.sum(dim=1) - 1)[sentence]
        first_token = is_token.long().argmax(dim=1)[sentence]

        # A word runs up to the next one. Words may share a token, as `in` and `dem` share `im`.
        stop = torch.where(position + 1 < counts[sentence], start.roll(-1), end)
        sizes = (stop.maximum(start + 1).minimum(end) - start).clamp(min=0)
        word = torch.repeat_interleave(sizes)
        places = (first_token + start - sizes.cumsum(dim=0) + sizes)[word] + torch.arange(len(word))

        is_unlike_fallback = (head != position) | ((relation > 0) & (head > 0))
        is_parsed = counts == 1
        is_parsed[sentence[is_unlike_fallback]] = True
        if self.is_control:
            hashes = hash_words(tokens[sentence[word], places], word, len(head))
            head, relation = position, hashes % len(self.dependencies.relations)
        head_start = start[torch.arange(len(head)) - position + head - 1]
        is_kept = (is_parsed[sentence] & ((head == 0) | (head_start < end)))[word]
        word = word[is_kept]
        return ArcBatch(
            sentences=sentence[word],
            places=places[is_kept],
            heads=(first_token + torch.where(head > 0, head_start, end))[word],
            relations=relation[word],
        )
