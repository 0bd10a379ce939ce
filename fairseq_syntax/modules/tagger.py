"""Scores the tags that make a tree of a sentence's words. See syntax/tetra.py."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.word_tags import CHAIN
from fairseq_syntax.modules.bilstm import read_both_ways
from fairseq_syntax.modules.dropout import Dropout


class TagLogits(NamedTuple):
    """For M words, each with the gap after it, and P phrase labels, of which 0 stands for none."""

    lowest: Tensor  # [M, word or gap, left or right, P]: the side and the lowest label, jointly
    higher: Tensor  # [M, word or gap, CHAIN - 1, P]: the rest of the chain
    parts: Tensor  # [M, parts of speech]


class Tagger(nn.Module):
    """Residual BiLSTM layers, and a small network over each word and over each pair of words."""

    def __init__(self, dim: int, layers: int, dropout: float, phrases: int, parts: int) -> None:
        super().__init__()
        self.lstms: Any = nn.ModuleList(
            nn.LSTM(dim, dim // 2, bidirectional=True) for _ in range(layers)
        )
        self.dropout = Dropout(dropout)
        self.hidden = nn.Linear(dim, 3 * dim)  # As a word, before a gap, and after one.
        self.word = nn.Linear(dim, (CHAIN + 1) * (phrases + 1))
        self.gap = nn.Linear(dim, (CHAIN + 1) * (phrases + 1))
        self.part = nn.Linear(dim, parts)

    def forward(self, words: Tensor, lengths: Tensor) -> TagLogits:
        """`words` [M, dim] are B sentences end to end, whose `lengths` [B] are above 0."""
        longest, count = int(lengths.max()), len(lengths)
        is_word = torch.arange(longest, device=lengths.device) < lengths.unsqueeze(1)
        sentence, position = is_word.nonzero().unbind(dim=1)
        places = position * count + sentence
        for lstm in self.lstms:
            words = F.layer_norm(
                words, words.shape[1:]
            )  # Or the LSTM saturates, and learns slowly.
            padded = words.new_zeros(longest * count, words.size(1))
            padded = padded.index_copy(0, places, self.dropout(words)).view(longest, count, -1)
            states = read_both_ways(lstm, padded, lengths).flatten(0, 1)
            words = words + states.index_select(0, places)
        word, before, after = self.hidden(self.dropout(words)).chunk(3, dim=1)
        word, gap = F.relu(word), F.relu(before + after.roll(-1, dims=0))
        tags = torch.stack([self.word(word), self.gap(gap)], dim=1).unflatten(2, (CHAIN + 1, -1))
        return TagLogits(tags[:, :, :2], tags[:, :, 2:], self.part(word))
