"""Which words a leaf may have."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.compat.ngrams import ban_repeats
from fairseq_syntax.data.tree_vocabulary import CONTINUES, TreeVocabulary
from fairseq_syntax.generation.decoder import Decoder
from fairseq_syntax.generation.hypotheses import Slot
from fairseq_syntax.generation.plan import Move, Plan
from fairseq_syntax.generation.steering import ANY, Steering


class Bans(NamedTuple):
    """What holds for every sentence."""

    words: Tensor  # [M], the few that have a bias
    bias: Tensor  # [2, M], added to a leaf without and with a sibling; -inf bans the word
    spaced: Tensor  # [words], True for a piece that begins with a space
    blank: Tensor  # [words], True for a piece that is only a space
    unknown: int

    @classmethod
    def of(cls, vocabulary: TreeVocabulary, size: int, unkpen: float) -> "Bans":
        words, spellings = vocabulary.words, vocabulary.text.spell(range(size))
        blank = torch.tensor([spelling == " " for spelling in spellings])
        bias = torch.zeros(2, size)
        bias[:, words.unk()] = -unkpen
        bias[:, [words.bos(), words.pad(), words.eos()]] = -torch.inf
        bias[0, blank] = -torch.inf  # It needs the rest of its word.
        biased = bias.any(dim=0).nonzero().squeeze(1)
        spaced = torch.tensor([spelling.startswith(" ") for spelling in spellings])
        return cls(biased, bias[:, biased], spaced, blank, words.unk())

    def on(self, device: torch.device) -> "Bans":
        words, bias, spaced, blank = (tensor.to(device) for tensor in self[:4])
        return Bans(words, bias, spaced, blank, self.unknown)

    def add_to(self, log_probs: Tensor, has_sibling: Tensor) -> Tensor:
        """Change the log-probabilities [N, words] in place."""
        return log_probs.index_add_(1, self.words, self.bias.index_select(0, has_sibling))


class WordRules:
    """The rules of one batch. A word that the user gives overrides the others, and has no penalty.

    Args:
        ngram: no run of so many leaves may come twice, if it is above 0.
        sentence: [N], that of each first hypothesis.
    """

    def __init__(
        self,
        decoder: Decoder,
        bans: Bans,
        steering: Sequence[Steering],
        plan: Plan,
        ngram: int,
        sentence: Tensor,
    ) -> None:
        self._decoder, self._bans, self._plan, self._ngram = decoder, bans, plan, ngram
        size, self._longest = len(bans.spaced), max(len(s.leaves) for s in steering)
        known = ([leaf if leaf < size else bans.unknown for leaf in s.leaves] for s in steering)
        self._given = sentence.new_tensor([[*x, *[ANY] * (self._longest - len(x))] for x in known])
        self._history = sentence.new_empty(len(sentence), 0)

    def log_probs(self, at: Slot, made: Move, features: Tensor, length: int) -> Tensor:
        """[N, words] for the leaves that N moves have made, after `length` others."""
        log_probs = self._decoder.labels(features, made.has_sibling, of_leaves=True)
        if length >= self._longest and not self._plan.has_templates:
            return self._restrict(log_probs, at, made, features, length)
        given = made.label
        if length < self._longest:
            given = given.maximum(self._given[at.sentence, length])
        word, is_given = given.clamp(min=0).unsqueeze(1), (given != ANY).unsqueeze(1)
        is_later_piece = ((made.tag == CONTINUES) & (made.label == ANY)).unsqueeze(1)
        kept = log_probs.gather(1, word).masked_fill(
            is_later_piece & self._bans.spaced[word], -torch.inf
        )
        log_probs = self._restrict(log_probs, at, made, features, length)
        kept = torch.where(is_given, kept, log_probs.gather(1, word))
        return log_probs.masked_fill_(is_given, -torch.inf).scatter_(1, word, kept)

    def advance(self, at: Slot, word: Tensor) -> None:
        """The next beam is these N hypotheses with one more `word`."""
        if self._ngram:
            self._history = torch.cat([self._history[at.beam], word.unsqueeze(1)], dim=1)

    def _restrict(
        self, log_probs: Tensor, at: Slot, made: Move, features: Tensor, length: int
    ) -> Tensor:
        log_probs = self._bans.add_to(log_probs, made.has_sibling)
        if 0 < self._ngram <= length:
            ban_repeats(log_probs, self._history[at.beam], self._ngram)
        if self._plan.has_tag_holes:
            log_probs.masked_fill_(self._lacks_tag(log_probs, made, features), -torch.inf)
        return log_probs

    def _lacks_tag(self, log_probs: Tensor, made: Move, features: Tensor) -> Tensor:
        """[N, words]. A tag hole takes the words that the model would more likely give that tag.

        If there are none, it takes the one that comes closest.
        """
        tag = made.tag.unsqueeze(1)
        shares = self._decoder.tag_of_each_word(features, made.tag.clamp(min=0))
        is_unfit = (
            log_probs.isneginf() | self._bans.blank | (self._bans.spaced & (tag == CONTINUES))
        )
        shares = shares.masked_fill(is_unfit, -1)
        return (tag != ANY) & (shares < shares.amax(dim=1, keepdim=True).clamp(0, 0.5))
