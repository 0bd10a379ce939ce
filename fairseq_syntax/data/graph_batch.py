"""Parsed sources as one batch: windows of pieces for BERT, and one flat graph for GAT.

A batch has B sentences of at most P pieces and W words, and M words in all.
"""

import zlib
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_syntax.data.bert_tokenizer import BertSpec
from fairseq_syntax.data.graph_encoder import COLUMNS


class Windows(TypedDict):
    """BERT's input. A long sentence takes several rows, which overlap by half."""

    ids: Tensor  # [rows, L], padded on the right
    is_piece: Tensor  # [rows, L], False at padding
    read: Tensor  # [B, P] each piece's place in the flattened rows, where it has most context


class GraphBatch(TypedDict, total=False):
    windows: Windows
    states: Tensor  # [B, P, C] BERT's output, where it comes from the cache
    piece_padding: Tensor  # [B, P], True at padding, which is on the right
    word_padding: Tensor  # [B, W], likewise
    word_pieces: Tensor  # the words' pieces, word after word, as places in [B * P]
    word_starts: Tensor  # [M] where each word begins in `word_pieces`
    word_places: Tensor  # [M] each word's place in [B * W]
    edges: dict[str, Tensor]  # [2, E] (head, dependent) among the M; the parse's and each control's
    relations: Tensor  # [E] of the parse's edges
    anchors: Tensor  # [B, P + W] the place in `src_tokens` that each piece and word stands for


def collate_graphs(
    pieces: Sequence[Tensor], words: Sequence[Tensor], is_token: Tensor, bert: BertSpec
) -> GraphBatch:
    """Batch the two parts of EncodedGraphs. `is_token` [B, S] is False at the source's padding."""
    head, relation, size, anchor = torch.cat([*words]).view(-1, COLUMNS).unbind(dim=1)
    lengths, counts = _sizes(pieces), _sizes(words) // COLUMNS
    piece_padding, word_padding = _padding(lengths), _padding(counts)
    sentence, position = (~word_padding).nonzero().unbind(dim=1)
    first_word = (counts.cumsum(dim=0) - counts)[sentence]

    places = torch.arange(piece_padding.size(1))
    in_word = (places > 0) & (places < lengths.unsqueeze(1) - 1)
    first_token = is_token.long().argmax(dim=1)
    anchor = anchor + first_token[sentence]
    # [CLS], [SEP] and padding stand for the end-of-sentence.
    end = (first_token + is_token.sum(dim=1) - 1).unsqueeze(1)
    piece_anchors = end.expand_as(in_word).masked_scatter(in_word, anchor.repeat_interleave(size))
    word_anchors = end.expand_as(word_padding).masked_scatter(~word_padding, anchor)

    def edges(heads: Tensor) -> Tensor:
        dependents = heads.nonzero().squeeze(1)
        return torch.stack([(first_word + heads - 1)[dependents], dependents])

    random = _random_heads(counts.tolist(), pieces)
    return GraphBatch(
        windows=make_windows(pieces, bert),
        piece_padding=piece_padding,
        word_padding=word_padding,
        word_pieces=in_word.flatten().nonzero().squeeze(1),
        word_starts=size.cumsum(dim=0) - size,
        word_places=sentence * word_padding.size(1) + position,
        edges={"parse": edges(head), "chain": edges(position), "random": edges(random)},
        relations=relation[head > 0],
        anchors=torch.cat([piece_anchors, word_anchors], dim=1),
    )


def make_windows(sentences: Sequence[Tensor], bert: BertSpec) -> Windows:
    """Cut each sentence's ids, which begin with [CLS] and end with [SEP], to BERT's size."""
    is_piece = ~_padding(_sizes(sentences))
    if is_piece.size(1) > bert.window:
        return _overlapping_windows(sentences, bert)
    return Windows(
        ids=pad_sequence([*sentences], batch_first=True, padding_value=bert.pad),
        is_piece=is_piece,
        read=torch.arange(is_piece.numel()).view_as(is_piece) * is_piece,
    )


def _overlapping_windows(sentences: Sequence[Tensor], bert: BertSpec) -> Windows:
    width, room = bert.window, bert.window - 2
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
        is_piece=~_padding(_sizes(rows)),
        read=pad_sequence(reads, batch_first=True),
    )


def _sizes(tensors: Sequence[Tensor]) -> Tensor:
    return torch.tensor([tensor.numel() for tensor in tensors])


def _padding(lengths: Tensor) -> Tensor:
    return torch.arange(int(lengths.max())) >= lengths.unsqueeze(1)


def _random_heads(counts: list[int], sentences: Sequence[Tensor]) -> Tensor:
    """Trees drawn from the sentences themselves, so each is the same in every batch and epoch."""
    # RandomState's stream is frozen, so a trained model meets the same trees in any numpy.
    rng = np.random.RandomState()  # Making one takes far longer than seeding it.
    trees = []
    for count, pieces in zip(counts, sentences):
        rng.seed(zlib.crc32(pieces.numpy().astype("<i8").tobytes()))
        order = rng.permutation(count)
        earlier = (rng.random_sample(count - 1) * np.arange(1, count)).astype(int)
        heads = np.zeros(count, dtype=np.int64)
        heads[order[1:]] = order[earlier] + 1
        trees.append(heads)
    return torch.from_numpy(np.concatenate(trees))
