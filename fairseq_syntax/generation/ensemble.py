"""A Decoder's steps on plain states, for searches of users' own. Ours use `Decoder.steps`."""

from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.decoder import Decoder, join, merge, split
from fairseq_syntax.modules.attention import Memory
from fairseq_syntax.modules.tree_decoder import NodeFeatures, TreeDecoder
from fairseq_syntax.modules.word_context import LSTMContext


class Ensemble(Decoder):
    """Each recurrence's state is a row, with the members' side by side. Word contexts are LSTMs."""

    def begin(self, net_input: Mapping[str, Any], eos: int) -> tuple[list[Memory], Tensor, Tensor]:
        """Each member's memory, and the ancestral and word states [B, ·] of ROOT's first child."""
        memories, states = zip(*(m.decoder.begin(m.encode(net_input)) for m in self.models))
        ancestral = join(states)
        context = ancestral.new_zeros(len(ancestral), sum(self._context_widths))
        first = torch.full((len(context),), eos, device=context.device)
        return [*memories], ancestral, self.after_word(context, first)

    def after_word(self, context: Tensor, word: Tensor) -> Tensor:
        """The word states after one more leaf."""
        states = [*split(context, self._context_widths)]
        for index, decoder in enumerate(self.decoders):
            if isinstance(decoder.word_context, LSTMContext):
                states[index] = decoder.word_context.step(decoder.embed_words(word), states[index])
            elif decoder.word_context:
                raise InputError("this model's word context needs Decoder.steps")
        return join(states)

    def features(
        self,
        ancestral: Tensor,
        fraternal: Tensor,
        context: Tensor,
        sentence: Tensor,
        memories: list[Memory],
    ) -> NodeFeatures:
        """The features of N slots."""
        contexts = split(context, self._context_widths)
        members = zip(self._members(ancestral), self._members(fraternal), contexts, memories)
        return merge([d.features(a, f, c, sentence, m) for (d, a, _), (_, f, _), c, m in members])

    look = features

    def first_child(
        self,
        ancestral: Tensor,
        fraternal: Tensor,
        phrase: Tensor,
        context: Tensor | None = None,
        has_sibling: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The ancestral and fraternal states of the first children of N phrases."""
        if has_sibling is None:
            if any(decoder.promise.any() for decoder in self.decoders):
                raise InputError("a model with the promise context needs has_sibling")
            has_sibling = torch.zeros_like(phrase)
        below = [
            d.below(a, phrase, has_sibling, c) for d, a, c in self._members(ancestral, context)
        ]
        inherited = [f * d.syntactic_connection for d, f, _ in self._members(fraternal)]
        return join(below), join(inherited)

    def next_sibling(
        self, fraternal: Tensor, label: Tensor, is_leaf: Tensor, context: Tensor | None = None
    ) -> Tensor:
        """The fraternal states of the right siblings of N nodes."""
        members = self._members(fraternal, context)
        return join([d.next_sibling(f, label, is_leaf, c) for d, f, c in members])

    @property
    def _context_widths(self) -> list[int]:
        return [d.word_context.state_dim if d.word_context else 0 for d in self.decoders]

    def _members(
        self, states: Tensor, context: Tensor | None = None
    ) -> Iterator[tuple[TreeDecoder, Tensor, Tensor | None]]:
        """Only a residual decoder needs the outputs of its word context here."""
        widths = [d.word_context.output_dim if d.word_context else 0 for d in self.decoders]
        contexts = repeat(None) if context is None else split(context, widths)
        parts = split(states, [decoder.ancestral.state_dim for decoder in self.decoders])
        return zip(self.decoders, parts, contexts)
