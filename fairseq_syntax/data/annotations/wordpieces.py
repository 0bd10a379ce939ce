"""Wordpieces: a sentence's words as BERT cuts them, in windows of BERT's size.

A batch has B sentences of at most P pieces and W words, and M words in all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_syntax.data.annotations.annotation import Annotation, padding_of, read_tables
from fairseq_syntax.data.codecs.bert_tokenizer import BertSpec, BertTokenizer
from fairseq_syntax.data.folder import DataFolder


class Windows(TypedDict):
    """BERT's input. A long sentence takes several rows, which overlap by half."""

    ids: Tensor  # [rows, L], padded on the right
    is_piece: Tensor  # [rows, L], False at padding
    read: Tensor  # [B, P] each piece's place in the flattened rows, where it has most context


class WordpieceBatch(TypedDict, total=False):
    windows: Windows
    states: Tensor  # [B, P, C] BERT's output, where it comes from the cache
    piece_padding: Tensor  # [B, P], True at padding, which is on the right
    word_padding: Tensor  # [B, W], likewise
    word_pieces: Tensor  # the words' pieces, word after word, as places in [B * P]
    word_starts: Tensor  # [M] where each word begins in `word_pieces`
    word_places: Tensor  # [M] each word's place in [B * W]
    anchors: Tensor  # [B, P + W] the place in the tokens that each piece and word stands for


@dataclass(frozen=True)
class Wordpieces(Annotation):
    """In the word table, it owns the number of each word's pieces."""

    bert: BertTokenizer

    def encode(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """BERT's ids, between [CLS] and [SEP], and the column."""
        pieces, spec = [*map(self.bert.word, words)], self.bert.spec
        return [spec.first, *chain(*pieces), spec.last], [*map(len, pieces)]

    def symbols(self, folder: DataFolder, language: str) -> dict[Path, Sequence[str]]:
        return {folder.bert()[1]: self.bert.symbols}

    def save(self, folder: DataFolder, language: str) -> None:
        self.bert.save(folder.bert())

    def prefixes(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        return [folder.pieces(split, language), folder.graphs(split, language)]

    def collate(
        self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int
    ) -> WordpieceBatch:
        (pieces, tables), is_token = stored, tokens != pad
        (_, _, size, anchor), counts = read_tables(tables)
        lengths = _sizes(pieces)
        piece_padding, word_padding = padding_of(lengths), padding_of(counts)
        sentence, position = (~word_padding).nonzero().unbind(dim=1)

        places = torch.arange(piece_padding.size(1))
        in_word = (places > 0) & (places < lengths.unsqueeze(1) - 1)
        first_token = is_token.long().argmax(dim=1)
        anchor = anchor + first_token[sentence]
        # [CLS], [SEP] and padding stand for the end-of-sentence.
        end = (first_token + is_token.sum(dim=1) - 1).unsqueeze(1)
        of_pieces = end.expand_as(in_word).masked_scatter(in_word, anchor.repeat_interleave(size))
        of_words = end.expand_as(word_padding).masked_scatter(~word_padding, anchor)
        return WordpieceBatch(
            windows=make_windows(pieces, self.bert.spec),
            piece_padding=piece_padding,
            word_padding=word_padding,
            word_pieces=in_word.flatten().nonzero().squeeze(1),
            word_starts=size.cumsum(dim=0) - size,
            word_places=sentence * word_padding.size(1) + position,
            anchors=torch.cat([of_pieces, of_words], dim=1),
        )


def make_windows(sentences: Sequence[Tensor], bert: BertSpec) -> Windows:
    """Cut each sentence's ids, which begin with [CLS] and end with [SEP], to BERT's size."""
    width, room = min(max(map(len, sentences)), bert.window), bert.window - 2
    rows: list[Tensor] = []
    reads = []
    for ids in sentences:
        places = torch.arange(len(ids))
        if len(ids) <= bert.window:
            reads.append(len(rows) * width + places)
            rows.append(ids)
            continue
        last_start = len(ids) - bert.window
        starts = torch.tensor([*range(0, last_start, room // 2), last_start])
        window = (places.unsqueeze(1) - starts - (room + 1) / 2).abs().argmin(dim=1)
        reads.append((len(rows) + window) * width + places - starts[window])
        rows += [torch.cat([ids[:1], ids[1 + s : 1 + s + room], ids[-1:]]) for s in starts.tolist()]
    return Windows(
        ids=pad_sequence(rows, batch_first=True, padding_value=bert.pad),
        is_piece=~padding_of(_sizes(rows)),
        read=pad_sequence(reads, batch_first=True),
    )


def _sizes(tensors: Sequence[Tensor]) -> Tensor:
    return torch.tensor([tensor.numel() for tensor in tensors])
