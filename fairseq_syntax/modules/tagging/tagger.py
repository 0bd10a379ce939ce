"""Scores what makes a tree of a sentence's words: tags (see syntax/tetra.py), or arcs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.data.annotations.word_tags import CHAIN
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.bilstm import read_both_ways
from fairseq_syntax.modules.dropout import Dropout

_FARTHEST = 16  # Words. Arcs that are longer share one bias.
_NEVER = -1e4  # Within the range of half precision.


class TagLogits(NamedTuple):
    """For M words, each with the gap after it, and P phrase labels, of which 0 stands for none."""

    lowest: Tensor  # [M, word or gap, left or right, P]: the side and the lowest label, jointly
    higher: Tensor  # [M, word or gap, CHAIN - 1, P]: the rest of the chain
    parts: Tensor  # [M, parts of speech]


class ArcLogits(NamedTuple):
    """For M words, in sentences of at most W."""

    heads: Tensor  # [M, 1 + W]: the root, then the words of its own sentence
    relations: Tensor  # [M, relations]
    parts: Tensor  # [M, parts of speech]


Logits = TagLogits | ArcLogits


class WordReader(nn.Module):
    """Residual BiLSTM layers. `words` [M, dim] are B sentences end to end, of `lengths` [B] > 0."""

    def __init__(self, dim: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstms: Any = nn.ModuleList(
            nn.LSTM(dim, dim // 2, bidirectional=True) for _ in range(layers)
        )
        self.dropout = Dropout(dropout)

    def read(self, words: Tensor, lengths: Tensor) -> Tensor:
        is_word = _is_word(lengths)
        for lstm in self.lstms:
            # Without this the LSTM saturates, and learns slowly.
            words = F.layer_norm(words, words.shape[1:])
            padded = _padded(self.dropout(words), is_word).transpose(0, 1)
            words = words + read_both_ways(lstm, padded, lengths).transpose(0, 1)[is_word]
        return self.dropout(words)


class Tagger(WordReader):
    """A small network over each word, and one over each pair of neighbours."""

    def __init__(self, dim: int, layers: int, dropout: float, phrases: int, parts: int) -> None:
        super().__init__(dim, layers, dropout)
        self.hidden = nn.Linear(dim, 3 * dim)  # As a word, before a gap, and after one.
        self.word = nn.Linear(dim, (CHAIN + 1) * (phrases + 1))
        self.gap = nn.Linear(dim, (CHAIN + 1) * (phrases + 1))
        self.part = nn.Linear(dim, parts)

    def forward(self, words: Tensor, lengths: Tensor) -> TagLogits:
        word, before, after = self.hidden(self.read(words, lengths)).chunk(3, dim=1)
        word, gap = F.relu(word), F.relu(before + after.roll(-1, dims=0))
        tags = torch.stack([self.word(word), self.gap(gap)], dim=1).unflatten(2, (CHAIN + 1, -1))
        return TagLogits(tags[:, :, :2], tags[:, :, 2:], self.part(word))


class ArcTagger(WordReader):
    """Biaffine attention from each word to its head (Dozat and Manning 2017).

    A word's relation is read from its own vector and those of the heads that it attends to.
    """

    def __init__(self, dim: int, layers: int, dropout: float, relations: int, parts: int) -> None:
        super().__init__(dim, layers, dropout)
        self.hidden = nn.Linear(dim, 4 * dim)  # As a dependent and as a head, for each output.
        self.root = nn.Parameter(torch.zeros(2 * dim))
        self.query = nn.Linear(dim, dim)
        self.by_distance = nn.Parameter(torch.zeros(2 * _FARTHEST + 1))
        self.relation = nn.Linear(dim, relations)
        self.part = nn.Linear(dim, parts)

    def forward(self, words: Tensor, lengths: Tensor) -> ArcLogits:
        is_word, hidden = _is_word(lengths), self.hidden(self.read(words, lengths))
        query, own, as_head = hidden.split([words.size(1)] * 2 + [len(self.root)], dim=1)
        root = self.root.expand(len(lengths), 1, -1)
        keys, values = torch.cat([root, _padded(as_head, is_word)], dim=1).chunk(2, dim=2)
        queries = _padded(self.query(F.gelu(query)), is_word) * words.size(1) ** -0.5

        places = torch.arange(keys.size(1), device=words.device)
        distance = (places - places[1:].unsqueeze(1)).clamp(-_FARTHEST, _FARTHEST)
        scores = queries @ F.gelu(keys).mT + self.by_distance[distance + _FARTHEST] * (places > 0)
        is_barred = (distance == 0) | ~F.pad(is_word, (1, 0), value=True).unsqueeze(1)
        scores = scores.masked_fill(is_barred, _NEVER)
        head = (scores.detach().softmax(dim=2) @ values)[is_word]
        return ArcLogits(scores[is_word], self.relation(F.relu(own + head)), self.part(F.relu(own)))


def build_tagger(trees: TreeVocabulary, dim: int, layers: int, dropout: float) -> WordReader:
    if dim < 2 or dim % 2:
        raise InputError("--tagger-hidden-size must be even, since the BiLSTM has two directions")
    kind = ArcTagger if trees.are_headed else Tagger
    return kind(dim, layers, dropout, len(trees.phrases), len(trees.tags))


def _is_word(lengths: Tensor) -> Tensor:
    """[B, W], False at padding."""
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths.unsqueeze(1)


def _padded(words: Tensor, is_word: Tensor) -> Tensor:
    """[M, C] to [B, W, C]."""
    return words.new_zeros(*is_word.shape, words.size(1)).index_put((is_word,), words)
