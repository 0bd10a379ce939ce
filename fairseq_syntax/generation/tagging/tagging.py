"""Reads the trees of finished translations off a Transformer's states."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np
import torch
from fairseq import utils
from torch import Tensor

from fairseq_syntax.data.annotations.characters import (
    AFTER_SPACE,
    IN_UNKNOWN,
    PADDING,
    Characters,
    collate_characters,
)
from fairseq_syntax.data.annotations.word_syntax import WordSyntax
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.generation.tagging.spanning_tree import best_arcs
from fairseq_syntax.generation.tagging.viterbi import best_rows
from fairseq_syntax.modules.tagging.recording_decoder import RecordingDecoder
from fairseq_syntax.modules.tagging.tagger import ArcLogits, Logits, TagLogits, WordReader
from fairseq_syntax.modules.tagging.word_pooler import Reading, WordPooler
from fairseq_syntax.syntax.tree import Tree


class TaggingNetwork(Protocol):
    decoder: RecordingDecoder
    cutter: WordPooler
    tagger: WordReader

    def read(self, net_input: dict[str, Tensor]) -> Tensor:
        """The decoder's top states [B, T, C]."""

    def read_pieces(self, states: Tensor, tokens: Tensor, characters: Characters) -> Reading:
        """What the cutter makes of those states, and of the target's `tokens` [B, T]."""


def tag(
    models: Sequence[TaggingNetwork],
    states: Sequence[Tensor],
    tokens: Tensor,
    spellings: Sequence[Sequence[str]],
    vocabulary: WordSyntax,
    max_depth: int,
) -> list[Tree]:
    """The trees of H translations. An ensemble averages its logits.

    Args:
        states: each model's [H, T, C], before each of the `tokens` [H, T].
        spellings: those of each translation's pieces, which the leaves will spell.
    """
    texts = ["".join(pieces).replace(" ", "") for pieces in spellings]
    filled = [place for place, text in enumerate(texts) if text]
    trees = [Tree()] * len(texts)
    if not filled:
        return trees
    spellings = [spellings[place] for place in filled]
    characters = collate_characters(spellings)
    kinds = characters["kinds"].numpy()
    characters = utils.apply_to_sample(lambda tensor: tensor.to(tokens.device), characters)
    readings = [
        m.read_pieces(x[filled], tokens[filled], characters) for m, x in zip(models, states)
    ]
    wishes = (_total([reading.starts for reading in readings]) > 0).cpu().numpy()
    cuts = _cut(wishes, kinds, spellings, vocabulary.trees.text)

    starts = torch.as_tensor(cuts).to(tokens.device)
    lengths = starts.sum(dim=1)
    logits = [
        model.tagger(model.cutter.words(reading, characters, starts), lengths)
        for model, reading in zip(models, readings)
    ]
    for place, rows, is_start in zip(filled, choose_rows(logits, lengths), cuts):
        words = [texts[place][a:b] for a, b in pairwise([*is_start.nonzero()[0].tolist(), None])]
        trees[place] = vocabulary.decode(rows, words, max_depth)
    return trees


def choose_rows(ensemble: Sequence[Logits], lengths: Tensor) -> list[list[list[int]]]:
    """The rows of each sentence's best tree, by the sum of the members' logits."""
    totals = map(_total, zip(*ensemble))
    if isinstance(ensemble[0], ArcLogits):
        return best_arcs(ArcLogits(*totals), lengths)
    return best_rows(TagLogits(*totals), lengths)


def _cut(
    wishes: np.ndarray, kinds: np.ndarray, spellings: Sequence[Sequence[str]], codec: TextCodec
) -> np.ndarray:
    """[H, N], True where a word begins. No word cuts an <unk>, or holds a space of natural text.

    A word may hold a tokeniser's space: `n't` does, in `doesn 't`.
    """
    starts = wishes & (kinds != PADDING) & (kinds != IN_UNKNOWN)
    for place in ((kinds == AFTER_SPACE) & ~starts).any(axis=1).nonzero()[0]:
        words = [*filter(None, codec.join(spellings[place]).split(" "))]
        starts[place, [*accumulate(map(len, words[:-1]), initial=0)]] = True
    return starts


def _total(logits: Sequence[Tensor]) -> Tensor:
    return torch.stack([*logits]).sum(dim=0)
