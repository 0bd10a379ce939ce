"""The leaves that hypotheses have made, as a trie that holds the word contexts' states.

Trees that differ but share their words share a row. A row's state is computed when first read.
"""

from collections.abc import Sequence
from itertools import chain, count, repeat
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.rows import Memo, join
from fairseq_syntax.modules.fixed_steps import FixedSteps
from fairseq_syntax.modules.tree_decoder import TreeDecoder
from fairseq_syntax.modules.word_context import EncoderOut, Prefix

_NOTHING = 0  # The row before every sentence's first. It is its own parent, and its states are 0.


class _Link(NamedTuple):
    parent: int
    word: int
    sentence: int
    length: int


class Prefixes:
    """The trie of one batch. `empty` [B] is each sentence's row before its first leaf."""

    def __init__(
        self,
        decoders: Sequence[TreeDecoder],
        encoder_outs: Sequence[EncoderOut],
        eos: int,
        fixed: Sequence[FixedSteps | None] = (),
    ) -> None:
        self._like = states = encoder_outs[0]["encoder_out"][0]
        self._links = [_Link(_NOTHING, eos, 0, 0)]
        self._links += [_Link(_NOTHING, eos, sentence, 0) for sentence in range(states.size(1))]
        self.empty = torch.arange(1, len(self._links), device=states.device)
        self._members = [
            _Reader(decoder, out, steps, self._links)
            for decoder, out, steps in zip(decoders, encoder_outs, fixed or repeat(None))
            if decoder.word_context
        ]

    def outputs(self, rows: Tensor) -> Tensor:
        """The members' outputs, side by side: [N, their widths]."""
        parts = [member.outputs(rows.tolist()) for member in self._members]
        return join(parts) if parts else self._like.new_empty(len(rows), 0)

    def extend(self, rows: Tensor, words: Tensor) -> Tensor:
        """The rows after one more leaf. Within one call, equal prefixes get the same row."""
        parents, links = rows.tolist(), self._links
        for member in self._members:
            member.find(parents)  # Or the first read of a long chain would recurse along it.
        pairs = [*zip(parents, words.tolist())]
        new = dict(zip(dict.fromkeys(pairs), count(len(links))))
        links += [_Link(row, word, links[row].sentence, links[row].length + 1) for row, word in new]
        return rows.new_tensor([new[pair] for pair in pairs])


class _Reader:
    """One word context's states for the rows of a trie."""

    def __init__(
        self, decoder: TreeDecoder, out: EncoderOut, fixed: FixedSteps | None, links: list[_Link]
    ) -> None:
        assert decoder.word_context
        self._embed, self._context, self._fixed = decoder.embed_words, decoder.word_context, fixed
        self._source, self._links = decoder.word_context.prepare(out), links
        nothing = out["encoder_out"][0].new_zeros(1, decoder.word_context.state_dim)
        self._states, self._device = Memo([_NOTHING], nothing), nothing.device

    def outputs(self, rows: list[int]) -> Tensor:
        return self._states.take(self._tensor(self.find(rows)), self._context.output_dim)

    def find(self, rows: list[int]) -> list[int]:
        return self._states.find(rows, self._compute)

    def _compute(self, rows: list[int]) -> Tensor:
        parents, *columns = zip(*(self._links[row] for row in rows))
        earlier = [parents]
        for _ in range(1, max(columns[-1]) * self._context.reads_all_earlier):
            earlier.append(tuple(self._links[row].parent for row in earlier[-1]))
        before = self._states.take(self._tensor(self.find([*chain(*zip(*earlier))])))
        if self._fixed:
            return self._fixed.after_word(before, self._tensor(columns[0]))
        word, sentence, length = self._tensor(columns)
        prefix = Prefix(sentence, length, self._embed(word), before.unflatten(0, (len(rows), -1)))
        return self._context.read(prefix, self._source)

    def _tensor(self, numbers: Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=self._device)
