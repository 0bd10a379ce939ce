"""The leaves that hypotheses have made, as a trie that holds the word contexts' states.

Trees that differ but share their words share a row, so each state is computed once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.rows import Store, join
from fairseq_syntax.modules.tree_decoder import TreeDecoder
from fairseq_syntax.modules.word_context import EncoderOut, Prefix

_NOTHING = 0  # The row before every sentence's first. It is its own parent, and its states are 0.


class _Links(NamedTuple):
    parent: Tensor
    sentence: Tensor
    length: Tensor


class Prefixes:
    """The trie of one batch. `empty` [B] is each sentence's row before its first leaf."""

    def __init__(
        self, decoders: Sequence[TreeDecoder], encoder_outs: Sequence[EncoderOut], eos: int
    ) -> None:
        self._members = [
            (decoder.embed_words, decoder.words, decoder.words.prepare(out))
            for decoder, out in zip(decoders, encoder_outs)
            if decoder.words
        ]
        self._words = decoders[0].embed_words.num_embeddings
        self._like = states = encoder_outs[0]["encoder_out"][0]
        self._states = [Store(states.new_zeros(1, c.state_dim)) for _, c, _ in self._members]
        sentence = torch.arange(states.size(1), device=states.device)
        self._links = _Links(*sentence.new_zeros(3, 1))
        zero = torch.zeros_like(sentence)
        self.empty = self._add(_Links(zero + _NOTHING, sentence, zero), zero + eos)

    def outputs(self, rows: Tensor) -> Tensor:
        """The members' outputs, side by side: [N, their widths]."""
        members = zip(self._members, self._states)
        parts = [states.take(rows, c.output_dim) for (_, c, _), states in members]
        return join(parts) if parts else self._like.new_empty(len(rows), 0)

    def extend(self, rows: Tensor, words: Tensor) -> Tensor:
        """The rows after one more leaf. Within one call, equal prefixes get the same row."""
        pairs, places = (rows * self._words + words).unique(return_inverse=True)
        parent, links = pairs // self._words, self._links
        new = _Links(parent, links.sentence[parent], links.length[parent] + 1)
        return self._add(new, pairs % self._words)[places]

    def _add(self, new: _Links, words: Tensor) -> Tensor:
        start, end = len(self._links.parent), len(self._links.parent) + len(words)
        earlier = [new.parent]
        if any(context.reads_all_earlier for _, context, _ in self._members):
            for _ in range(1, int(new.length.max())):
                earlier.append(self._links.parent[earlier[-1]])
        for (embed, context, source), states in zip(self._members, self._states):
            rows = torch.stack(earlier if context.reads_all_earlier else earlier[:1], dim=1)
            before = states.take(rows.flatten()).unflatten(0, rows.shape)
            prefix = Prefix(new.sentence, new.length, embed(words), before)
            states.append(context.read(prefix, source))
        self._links = _Links(*map(torch.cat, zip(self._links, new)))
        return torch.arange(start, end, device=words.device)
