"""The terms that a translation must hold, for --constraints."""

import torch
from fairseq.token_generation_constraints import unpack_constraints
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.generation.hypotheses import Slot
from fairseq_syntax.generation.steering import ANY

NEEDS_TERMS = "--constraints needs terms: see fairseq-interactive, or translate"


class Terms:
    """Follows how many tokens of each term the hypotheses of a beam have just written.

    Args:
        packed: fairseq's tensor of each sentence's terms.
        sentence: [N], that of each first hypothesis.

    Attributes:
        sizes: [B], the tokens in all of a sentence's terms.
    """

    def __init__(self, packed: Tensor, in_order: bool, sentence: Tensor) -> None:
        lists = [[term.tolist() for term in unpack_constraints(row)] for row in packed.cpu()]
        count = max(1, *map(len, lists))
        longest = max((len(term) for terms in lists for term in terms), default=0)
        lists = [terms + [[]] * (count - len(terms)) for terms in lists]
        padded = [[term + [ANY] * (longest + 1 - len(term)) for term in terms] for terms in lists]
        self._tokens = sentence.new_tensor(padded)  # [B, terms, tokens], each ending with ANY
        self._lengths = (self._tokens != ANY).sum(dim=2)
        self._in_order = in_order
        self._written = torch.zeros_like(self._lengths[sentence])
        self.sizes = self._lengths.sum(dim=1)

    def missing(self, at: Slot, words: Tensor | None = None) -> Tensor:
        """[N]: the tokens that each still needs. Or [N, K]: those after each of `words` [N, K]."""
        lengths, written = self._lengths[at.sentence], self._written[at.beam]
        if words is not None:
            lengths, written = lengths.unsqueeze(1), self._after(at, words)
        is_open = written < lengths  # Only one of the terms that are begun can be finished.
        return (lengths * is_open).sum(dim=-1) - (written * is_open).amax(dim=-1)

    def wanted(self, at: Slot) -> Tensor:
        """[N, terms]: the token that would go on with each term, or ANY."""
        written = self._written[at.beam]
        tokens = self._tokens[at.sentence].gather(2, written.unsqueeze(2)).squeeze(2)
        return tokens.masked_fill(~self._is_due(at), ANY)

    def advance(self, at: Slot, word: Tensor) -> None:
        """The next beam is these N hypotheses with one more `word`."""
        self._written = self._after(at, word.unsqueeze(1)).squeeze(1)

    def _after(self, at: Slot, words: Tensor) -> Tensor:
        words, written = words.unsqueeze(2), self._written[at.beam].unsqueeze(1)
        begins = words == self._tokens[at.sentence, None, :, 0]
        after = torch.where(words == self.wanted(at).unsqueeze(1), written + 1, begins.long())
        return torch.where(self._is_due(at).unsqueeze(1), after, written)

    def _is_due(self, at: Slot) -> Tensor:
        is_open = self._written[at.beam] < self._lengths[at.sentence]
        return is_open & (F.pad(is_open.cumsum(1), (1, -1)) == 0) if self._in_order else is_open
