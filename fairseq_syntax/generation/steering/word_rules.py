"""Which words a leaf may have."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES, TreeVocabulary
from fairseq_syntax.generation.steering.plan import Move, Plan
from fairseq_syntax.generation.steering.steering import ANY, Steering
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder


class Pieces(NamedTuple):
    """Masks [words] over the vocabulary."""

    spaced: Tensor  # True for a piece that begins with a space
    blank: Tensor  # True for one that is only a space, and so needs a sibling
    special: Tensor  # True for fairseq's symbols that no leaf may have
    unknown: Tensor  # True for <unk>

    @classmethod
    def of(cls, vocabulary: TreeVocabulary, size: int) -> "Pieces":
        words, ids = vocabulary.words, torch.arange(size)
        spellings = vocabulary.text.spell(range(size))
        return cls(
            torch.tensor([spelling.startswith(" ") for spelling in spellings]),
            torch.tensor([spelling == " " for spelling in spellings]),
            torch.isin(ids, torch.tensor([words.bos(), words.pad(), words.eos()])),
            ids == words.unk(),
        )

    def on(self, device: torch.device) -> "Pieces":
        return Pieces(*(mask.to(device) for mask in self))

    def ban(self, words: Tensor, has_sibling: Tensor) -> Tensor:
        """[N, K], True where N leaves can never have `words` [N or 1, K]."""
        return self.special[words] | (self.blank[words] & (has_sibling == 0).unsqueeze(1))

    def penalise(self, log_probs: Tensor, has_sibling: Tensor, unkpen: float) -> None:
        """Apply those bans and --unkpen to the log-probabilities [N, words] of leaves."""
        words = (self.special | self.blank).nonzero()[:, 0]
        log_probs[:, words] += torch.where(self.ban(words[None], has_sibling), -torch.inf, 0)
        log_probs[:, self.unknown] -= unkpen


class Leaves(NamedTuple):
    """N leaves that have no words yet."""

    sentence: Tensor
    move: Move
    features: Tensor


class WordRules:
    """The rules of one batch. A word that the user gives needs no sibling, and fits any tag.

    Attributes:
        at_risk: the words that a leaf may be unable to have.
    """

    def __init__(
        self,
        decoder: DoublyRecurrentDecoder,
        pieces: Pieces,
        steering: Sequence[Steering],
        plan: Plan,
    ) -> None:
        self._decoder, self._pieces, self._plan = decoder, pieces, plan
        self._given = plan.roots.new_tensor([len(given.leaves) for given in steering])
        self.at_risk = (pieces.special | pieces.blank | plan.has_templates).nonzero()[:, 0]

    def bans(self, leaves: Leaves, rows: Tensor, words: Tensor, length: int) -> Tensor:
        """[N, K], True where these rows of the leaves may not have `words` [N or 1, K].

        Args:
            length: the leaves that come before them.
        """
        made, is_free = leaves.move, (self._given[leaves.sentence[rows]] <= length).unsqueeze(1)
        is_banned = self._pieces.ban(words, made.has_sibling[rows] | ~is_free[:, 0])
        if not self._plan.has_templates:
            return is_banned
        label, tag = made.label[rows].unsqueeze(1), made.tag[rows].unsqueeze(1)
        if self._plan.has_tag_holes:
            lacks_tag = self._lacks_tag(leaves.features[rows], tag)
            is_banned |= lacks_tag.take_along_dim(words, dim=1) & is_free
        is_banned |= self._pieces.spaced[words] & (tag == CONTINUES)
        return torch.where(label == ANY, is_banned, words != label)

    def _lacks_tag(self, features: Tensor, tag: Tensor) -> Tensor:
        """[N, words]. A tag hole takes the words that the model would more likely give its `tag`.

        If there are none, it takes the one that comes closest.
        """
        decoder, pieces = self._decoder, self._pieces
        words = decoder.embed_words.table()
        shares = decoder.head.tag_of_each_word(features, words, tag[:, 0].clamp(min=0))
        is_unfit = pieces.special | pieces.unknown | pieces.blank
        is_unfit = is_unfit | (pieces.spaced & (tag == CONTINUES))
        shares = shares.masked_fill(is_unfit, -1)
        return (tag != ANY) & (shares < shares.amax(dim=1, keepdim=True).clamp(0, 0.5))
