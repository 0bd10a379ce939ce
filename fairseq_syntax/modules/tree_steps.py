"""A tree decoder, one node at a time, as a search runs it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.modules.store import Store, mix
from fairseq_syntax.modules.tree_decoder import NodeFeatures, TreeDecoder
from fairseq_syntax.modules.word_context import EncoderOut, Prefix

SHARING_DEVICES = ("cpu",)
_WORTH_SHARING = 48  # Rows.


class _State(NamedTuple):
    """The columns of a slot's state. The last three are rows of the three recurrences' Stores."""

    sentence: Tensor
    words_before: Tensor  # Counted only for a model with a word context.
    ancestral: Tensor
    fraternal: Tensor  # Row 0 is the start state.
    words: Tensor


class TreeSteps:
    """The recurrences of one batch. `roots` are the states [B, ·] of ROOT's first children.

    Args:
        room: about how many slots the search will reach.
        has_beam: whether hypotheses may often need the same state.
    """

    def __init__(
        self, decoder: TreeDecoder, encoder_out: EncoderOut, eos: int, room: int, has_beam: bool
    ) -> None:
        self._decoder = decoder
        self._memory, below_root = decoder.begin(encoder_out)
        self._shares = has_beam and below_root.device.type in SHARING_DEVICES
        self._ancestral = Store(below_root, room, decoder.ancestral.hidden_dim)
        self._fraternal = Store(
            torch.zeros_like(below_root[:1]), room, decoder.fraternal.hidden_dim
        )
        sentence = torch.arange(len(below_root), device=below_root.device)
        zero = torch.zeros_like(sentence)
        self._words = _WordStates(decoder, encoder_out, room) if decoder.word_context else None
        words = self._words.read(sentence, zero, zero + eos, 0) if self._words else zero
        self.roots = torch.stack(_State(sentence, zero, sentence, zero, words), dim=1)

    def first_children(self, states: Tensor, phrase: Tensor, has_sibling: Tensor) -> Tensor:
        at, decoder = _State(*states.unbind(1)), self._decoder
        ancestral = self._step(
            decoder.below, self._ancestral, at, at.ancestral, phrase, has_sibling
        )
        fraternal = at.fraternal if decoder.syntactic_connection else torch.zeros_like(phrase)
        return torch.stack(at._replace(ancestral=ancestral, fraternal=fraternal), dim=1)

    def next_siblings(self, states: Tensor, label: Tensor, is_leaf: Tensor) -> Tensor:
        at, step = _State(*states.unbind(1)), self._decoder.next_sibling
        fraternal = self._step(step, self._fraternal, at, at.fraternal, label, is_leaf)
        return torch.stack(at._replace(fraternal=fraternal), dim=1)

    def after_words(self, states: Tensor, leaves: Tensor, word: Tensor, length: int) -> Tensor:
        if not self._words:
            return states
        at, leaf = _State(*states.unbind(1)), _State(*leaves.unbind(1))
        read, columns = partial(self._words.read, length=length), (at.sentence, leaf.words, word)
        words = _shared(read, *columns) if self._shares else read(*columns)
        return torch.stack(at._replace(words=words, words_before=leaf.words_before + 1), dim=1)

    def features(self, states: Tensor) -> NodeFeatures:
        decoder, at = self._decoder, _State(*states.unbind(1))
        return decoder.combine(
            self._ancestral.outputs(at.ancestral),
            self._fraternal.outputs(at.fraternal),
            self._words.outputs(at.words) if self._words else None,
            at.sentence,
            self._memory,
            at.words_before,
        )

    def _step(
        self, recur: Callable[..., Tensor], store: Store, at: _State, *columns: Tensor
    ) -> Tensor:
        """The rows that follow in a tree recurrence. The columns are a row, a label and a bit."""
        words = self._words if self._decoder.is_residual else None
        context = words.outputs(at.words) if words else None

        def step(row: Tensor, label: Tensor, bit: Tensor) -> Tensor:
            return store.add(recur(store.take(row), label, bit, context))

        return _shared(step, *columns) if self._shares and not words else step(*columns)


def _shared(step: Callable[..., Tensor], *columns: Tensor) -> Tensor:
    """`step(*columns)`, computed once for the hypotheses whose columns [N] are all equal.

    That spares a beam a third of its steps. A GPU would lose more by waiting to learn which.
    """
    if columns[0].size(0) < _WORTH_SHARING:
        return step(*columns)
    key = columns[0]
    for column in columns[1:]:
        key = mix(key, column)
    distinct, inverse = key.unique(return_inverse=True)
    first = distinct.scatter_(0, inverse, torch.arange(key.shape[0]))
    return step(*(column.index_select(0, first) for column in columns)).index_select(0, inverse)


class _WordStates:
    """The word context's state after each prefix. Row 0 is zeros, and comes before them all.

    For a Transformer this is the key-value cache: a row holds the keys and values of one word, and
    a prefix attends to the rows on its path.
    """

    def __init__(self, decoder: TreeDecoder, encoder_out: EncoderOut, room: int) -> None:
        assert decoder.word_context
        self._context, self._embed = decoder.word_context, decoder.embed_words
        self._source = self._context.prepare(encoder_out)
        nothing = encoder_out["encoder_out"][0].new_zeros(1, self._context.state_dim)
        self._states = Store(nothing, room, self._context.output_dim)
        # The paths [N, length] of the latest prefixes, whose rows begin at `_latest`.
        self._paths, self._latest = nothing.new_zeros(1, 1, dtype=torch.long), 0

    def outputs(self, rows: Tensor) -> Tensor:
        return self._states.outputs(rows)

    def read(self, sentence: Tensor, before: Tensor, word: Tensor, length: int) -> Tensor:
        """The rows [N] after one more `word`. The rows `before` are from the call before."""
        path = before.unsqueeze(1)
        if self._context.reads_all_earlier:
            path = self._paths.index_select(0, before - self._latest)
        earlier = self._states.take(path.flatten()).unflatten(0, path.shape)
        prefix = Prefix(sentence, torch.full_like(word, length), self._embed(word), earlier)
        self._latest = self._states.size
        rows = self._states.add(self._context.read(prefix, self._source))
        if self._context.reads_all_earlier:
            self._paths = torch.cat([rows.unsqueeze(1), path[:, :length]], dim=1)
        return rows
