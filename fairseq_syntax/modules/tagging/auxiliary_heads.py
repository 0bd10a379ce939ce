"""Auxiliary heads for multi-task training, which predict syntax from a Transformer's states.

They are linear, so the Transformer must learn to hold the syntax. Decoding does not use them.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.characters import PADDING
from fairseq_syntax.data.annotations.source_arcs import ArcBatch
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.data.annotations.word_syntax import TagBatch
from fairseq_syntax.data.annotations.word_tags import NO_GAP, TAG

AUXILIARY_LOSSES = "target_tag", "source_head", "source_relation"
TARGET_TAG, SOURCE_HEAD, SOURCE_RELATION = AUXILIARY_LOSSES
FARTHEST = 16  # Words. A target's heads that are further away share a class.
_HEAD_DIM = 64


class Prediction(NamedTuple):
    logits: Tensor  # [K, classes]
    labels: Tensor  # [K], with NO_GAP where there is none


Predictions = dict[str, list[Prediction]]  # For each auxiliary loss.


class TargetSyntaxHead(nn.Module):
    """Each decoder state predicts three things about the word that it is about to make.

    For constituents they are the word's tag, the tag of the gap after it, and its part of speech.
    For dependencies they are the offset of its head, its relation, and its part of speech.
    """

    def __init__(self, dim: int, trees: TreeVocabulary) -> None:
        super().__init__()
        self.are_headed, self.labels = trees.are_headed, len(trees.phrases) + 1
        own = [2 * FARTHEST + 1, len(trees.phrases)] if self.are_headed else [2 * self.labels] * 2
        self.sizes = [*own, len(trees.tags)]
        self.output = nn.Linear(dim, sum(self.sizes))

    def forward(self, states: Tensor, tags: TagBatch) -> Predictions:
        """`states` [R, T, C] are those before each token of the sentences that have a tree."""
        is_piece, words = words_of_pieces(tags, states.size(1))
        logits = self.output(states[is_piece]).split(self.sizes, dim=1)
        return {TARGET_TAG: [Prediction(x, y[words]) for x, y in zip(logits, self._gold(tags))]}

    def _gold(self, tags: TagBatch) -> tuple[Tensor, ...]:
        """Each is [M]. A tag is a side and the lowest label. The root has the offset 0."""
        rows, lengths = tags["rows"], tags["lengths"]
        if not self.are_headed:
            word, gap = (rows[:, i] * self.labels + rows[:, i + 1] for i in (0, TAG))
            return word, gap.masked_fill(rows[:, TAG] == NO_GAP, NO_GAP), rows[:, -1]
        head, relation, part = rows.unbind(dim=1)
        before = (lengths.cumsum(dim=0) - lengths).repeat_interleave(lengths)
        own = torch.arange(1, len(rows) + 1, device=rows.device) - before
        return ((head - own) * (head > 0)).clamp(-FARTHEST, FARTHEST) + FARTHEST, relation, part


def words_of_pieces(tags: TagBatch, width: int) -> tuple[Tensor, Tensor]:
    """A piece belongs to the word of its first character, and a lone space to the next word.

    Returns:
        [R, width], False at the end-of-sentence and at padding. Then for each piece that is True
        there, the place [K] of its word among the batch's M.
    """
    characters, starts = tags["characters"], tags["starts"]
    is_padding = characters["kinds"] == PADDING
    pieces = torch.arange(width, device=starts.device).repeat(len(starts), 1)
    first = torch.searchsorted(characters["pieces"].masked_fill(is_padding, width), pieces)
    is_piece = first < (~is_padding).sum(dim=1, keepdim=True)
    words = starts.flatten().cumsum(dim=0).view_as(starts) - 1
    return is_piece, words.gather(1, first * is_piece)[is_piece]


class SourceSyntaxHead(nn.Module):
    """Each encoder state points at its word's head, and predicts its relation."""

    needs = Needs.SOURCE_ARCS

    def __init__(self, dim: int, relations: int) -> None:
        super().__init__()
        self.query = nn.Linear(dim, _HEAD_DIM)
        self.key = nn.Linear(dim, _HEAD_DIM, bias=False)
        self.relation = nn.Linear(dim, relations)

    def forward(self, states: Tensor, padding: Tensor, arcs: ArcBatch) -> Predictions:
        """`states` are [B, S, C], and `padding` [B, S] is True at padding."""
        tokens = arcs["sentences"], arcs["places"]
        scores = (self.query(states) * _HEAD_DIM**-0.5 @ self.key(states).mT)[tokens]
        scores = scores.masked_fill(padding[arcs["sentences"]], -torch.inf)
        return {
            SOURCE_HEAD: [Prediction(scores, arcs["heads"])],
            SOURCE_RELATION: [Prediction(self.relation(states[tokens]), arcs["relations"])],
        }
