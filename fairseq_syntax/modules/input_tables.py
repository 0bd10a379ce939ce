"""What each label adds to the gates of a tree decoder's first layers, worked out once.

A search then looks up what it would otherwise embed and multiply at every step.
"""

from itertools import chain
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from fairseq_syntax.modules.recurrence import Recurrence
from fairseq_syntax.modules.tree_decoder import TreeDecoder

_LARGEST = 2**24  # The numbers in a table of words.


class InputTables:
    """The steps of one decoder's recurrences, from states [N, state_dim] and labels [N]."""

    def __init__(self, decoder: TreeDecoder) -> None:
        self.sources = [source.clone() for source in _sources(decoder)]
        words, phrases = (
            embed(torch.arange(embed.num_embeddings, device=embed.weight.device))
            for embed in (decoder.embed_words, decoder.embed_phrases)
        )
        self._phrases = len(phrases)
        self._ancestral = _Table(decoder.ancestral, phrases, phrases + decoder.promise)
        self._fraternal = _Table(decoder.fraternal, phrases, words)
        if isinstance(decoder.words, Recurrence):
            self._words = _Table(decoder.words, words)

    def below(self, ancestral: Tensor, phrase: Tensor, has_sibling: Tensor) -> Tensor:
        return self._ancestral.step(phrase.add(has_sibling, alpha=self._phrases), ancestral)

    def next_sibling(self, fraternal: Tensor, label: Tensor, is_leaf: Tensor) -> Tensor:
        return self._fraternal.step(label.add(is_leaf, alpha=self._phrases), fraternal)

    def after_word(self, words: Tensor, word: Tensor) -> Tensor:
        return self._words.step(word, words)


class _Table:
    def __init__(self, recurrence: Recurrence, *inputs: Tensor) -> None:
        self._recurrence = recurrence
        with torch.autocast(inputs[0].device.type, enabled=False):  # It outlives any autocast.
            self._gates = recurrence.project(torch.cat(inputs))

    def step(self, rows: Tensor, state: Tensor) -> Tensor:
        return self._recurrence.advance(self._gates.index_select(0, rows), state)


_kept: WeakKeyDictionary[TreeDecoder, InputTables] = WeakKeyDictionary()


def input_tables(decoder: TreeDecoder) -> InputTables | None:
    """The tables for the decoder's weights as they are now.

    There are none where inputs are more than labels, for a large vocabulary, or with gradients on.
    """
    size = decoder.embed_words.num_embeddings * 4 * decoder.fraternal.hidden_dim
    if decoder.is_residual or size > _LARGEST or torch.is_grad_enabled():
        return None
    tables = _kept.get(decoder)
    # Optimisers write through `.data`, which leaves no mark, so only the values show a change.
    if not (tables and all(map(_are_equal, tables.sources, _sources(decoder)))):
        tables = _kept[decoder] = InputTables(decoder)
    return tables


def _sources(decoder: TreeDecoder) -> list[Tensor]:
    recurrences = (part for part in decoder.children() if isinstance(part, Recurrence))
    layers = chain.from_iterable((r.lstm.weight_ih_l0, r.lstm.bias_ih_l0) for r in recurrences)
    return [decoder.embed_words.weight, decoder.embed_phrases.weight, decoder.promise, *layers]


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return (one.dtype, one.device) == (other.dtype, other.device) and one.equal(other)
