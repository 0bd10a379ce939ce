"""Predicts word boundaries, and pools subword states into words."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.characters import BUCKETS, KINDS, PADDING, Characters

_EMBEDDING, _WINDOW, _FEATURES = 16, 7, 48


class Reading(NamedTuple):
    pieces: Tensor  # [B, T, H]
    features: Tensor  # [B, N, F], of each character and its neighbours
    starts: Tensor  # [B, N], the logit that a word begins at it


class WordPooler(nn.Module):
    """A piece may span two words, as `doesn` does, so words are cut at characters."""

    def __init__(self, piece_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.embed_characters = nn.Embedding(BUCKETS, _EMBEDDING, padding_idx=0)
        self.embed_kinds = nn.Embedding(len(KINDS), _EMBEDDING, padding_idx=PADDING)
        self.window = nn.Linear(_WINDOW * _EMBEDDING, _FEATURES)
        self.from_piece = nn.Linear(piece_dim, hidden_dim)
        self.context = nn.Linear(hidden_dim, _FEATURES)
        self.start = nn.Linear(_FEATURES, 1)
        self.from_ends = nn.Linear(2 * _FEATURES, hidden_dim)

    def forward(self, pieces: Tensor, characters: Characters) -> Reading:
        """`pieces` [B, T, C] has a vector for each."""
        pieces = self.from_piece(pieces)
        embedded = self.embed_characters(characters["ids"]) + self.embed_kinds(characters["kinds"])
        padded = F.pad(embedded, (0, 0, _WINDOW // 2, _WINDOW // 2))
        windows = torch.cat([padded[:, i : i + embedded.size(1)] for i in range(_WINDOW)], dim=2)
        places = characters["pieces"].unsqueeze(2).expand(-1, -1, _FEATURES)
        features = F.relu(self.window(windows) + self.context(pieces).gather(1, places))
        return Reading(pieces, features, self.start(features).squeeze(2))

    def words(self, reading: Reading, characters: Characters, starts: Tensor) -> Tensor:
        """The vectors [M, H] of all the words, from their last piece and their two ends.

        Args:
            starts: [B, N], True at each word's first character.
        """
        is_padding = characters["kinds"] == PADDING
        ends = F.pad((starts | is_padding)[:, 1:], (0, 1), value=True) & ~is_padding
        last_piece = reading.pieces[ends.nonzero()[:, 0], characters["pieces"][ends]]
        both_ends = torch.cat([reading.features[starts], reading.features[ends]], dim=1)
        return last_piece + self.from_ends(both_ends)
