"""One or more tree models, seen by the search as one."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.data.tree_batch import TreeBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.prefixes import Prefixes
from fairseq_syntax.generation.rows import join, split
from fairseq_syntax.modules.attention import Memory
from fairseq_syntax.modules.fixed_steps import FixedSteps, fixed_steps
from fairseq_syntax.modules.tree_decoder import NodeFeatures, TreeDecoder
from fairseq_syntax.modules.word_context import EncoderOut, LSTMContext


class TreeNetwork(Protocol):
    """What the search needs of a model."""

    decoder: TreeDecoder

    def encode(self, net_input: Mapping[str, Any]) -> EncoderOut: ...

    def eval(self) -> object: ...


class Ensemble:
    """The members' states and features lie side by side in one row.

    Each decision's probability is the mean of the members'. All log-probabilities are float32.
    """

    def __init__(self, models: Sequence[TreeNetwork], temperature: float) -> None:
        self.models = models
        self.temperature = temperature
        self.decoders = [model.decoder for model in models]
        self._state_dims = [decoder.ancestral.state_dim for decoder in self.decoders]
        contexts = [decoder.word_context for decoder in self.decoders]
        self._context_dims = [c.output_dim if c else 0 for c in contexts]
        self._context_state_dims = [c.state_dim if c else 0 for c in contexts]
        self._feature_dims = [decoder.join.out_features for decoder in self.decoders]
        self._fixed: list[FixedSteps | None] = [None] * len(models)

    @property
    def reads_words(self) -> bool:
        return any(self._context_dims)

    def teacher_force(self, net_input: Mapping[str, Any], trees: TreeBatch) -> NodeFeatures:
        self._fixed = [None] * len(self.models)  # The weights may have changed since a search.
        return _merge([model.decoder(trees, model.encode(net_input)) for model in self.models])

    def begin(self, net_input: Mapping[str, Any], eos: int) -> tuple[list[Memory], Tensor, Tensor]:
        """As `start`, with the word states [B, ·] themselves, for a search that keeps its own."""
        memories, ancestral, _ = self.start(net_input, eos)
        context = ancestral.new_zeros(len(ancestral), sum(self._context_state_dims))
        first = torch.full((len(context),), eos, device=context.device)
        return memories, ancestral, self.after_word(context, first)

    def after_word(self, context: Tensor, word: Tensor) -> Tensor:
        """Such word states after one more leaf. Only an LSTM's need no earlier ones."""
        states = list(split(context, self._context_state_dims))
        for index, decoder in enumerate(self.decoders):
            if isinstance(decoder.word_context, LSTMContext):
                states[index] = decoder.word_context.step(decoder.embed_words(word), states[index])
            elif decoder.word_context:
                raise InputError("this model's word context needs the Prefixes of Ensemble.start")
        return join(states)

    def start(
        self, net_input: Mapping[str, Any], eos: int
    ) -> tuple[list[Memory], Tensor, Prefixes]:
        """Each member's memory, the ancestral state [B, ·] of ROOT's first child, and no words."""
        encoded = [model.encode(net_input) for model in self.models]
        memories, states = zip(*(d.begin(out) for d, out in zip(self.decoders, encoded)))
        self._fixed = [*map(fixed_steps, self.decoders)]
        return list(memories), join(states), Prefixes(self.decoders, encoded, eos, self._fixed)

    def features(
        self,
        ancestral: Tensor,
        fraternal: Tensor,
        context: Tensor,
        sentence: Tensor,
        memories: list[Memory],
    ) -> NodeFeatures:
        """The features of N slots, from their states and their word contexts' outputs or states."""
        are_outputs = context.size(1) == sum(self._context_dims)
        members = zip(
            self.decoders,
            split(ancestral, self._state_dims),
            split(fraternal, self._state_dims),
            split(context, self._context_dims if are_outputs else self._context_state_dims),
            memories,
        )
        return _merge([d.features(a, f, c, sentence, m) for d, a, f, c, m in members])

    look = features  # Its name in release 0.1.

    def topology(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities [N, 2] of (phrase, leaf), and of (no sibling, sibling)."""

        def bits(decoder: TreeDecoder, part: Tensor) -> Tensor:
            return F.pad(decoder.head.topology(part).unsqueeze(2), (1, 0))

        leaf, sibling = self._mean(bits, features).unbind(dim=1)
        return leaf, sibling

    def labels(self, features: Tensor, has_sibling: Tensor, of_leaves: bool) -> Tensor:
        """Log-probabilities of words if all N nodes are leaves, or of phrase labels if none is."""

        def logits(decoder: TreeDecoder, part: Tensor) -> Tensor:
            if of_leaves and (fixed := self._fixed[self.decoders.index(decoder)]):
                return fixed.word_logits(part, has_sibling)
            return decoder.head.labels(part, has_sibling, of_leaves)

        return self._mean(logits, features)

    def tags(self, features: Tensor, word: Tensor) -> Tensor:
        """Log-probabilities [N, tags] for leaves with these words."""
        return self._mean(lambda d, part: d.head.tag(part, d.embed_words(word)), features)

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
        return self.below(ancestral, phrase, has_sibling, context), self.inherit(fraternal)

    def below(
        self, ancestral: Tensor, phrase: Tensor, has_sibling: Tensor, context: Tensor | None
    ) -> Tensor:
        """The first of those two."""
        return join(
            [
                fixed.below(state, phrase, has_sibling)
                if fixed
                else decoder.below(state, phrase, has_sibling, context)
                for decoder, fixed, state, context in self._members(ancestral, context)
            ]
        )

    def inherit(self, fraternal: Tensor) -> Tensor:
        """The second."""
        return join([f * d.syntactic_connection for d, _, f, _ in self._members(fraternal, None)])

    def next_sibling(
        self, fraternal: Tensor, label: Tensor, is_leaf: Tensor, context: Tensor | None = None
    ) -> Tensor:
        """The fraternal states of the right siblings of N nodes."""
        return join(
            [
                fixed.next_sibling(state, label, is_leaf)
                if fixed
                else decoder.next_sibling(state, label, is_leaf, context)
                for decoder, fixed, state, context in self._members(fraternal, context)
            ]
        )

    def _members(
        self, states: Tensor, context: Tensor | None
    ) -> Iterator[tuple[TreeDecoder, FixedSteps | None, Tensor, Tensor | None]]:
        """Only a residual decoder needs the outputs of its word context here."""
        contexts = repeat(None) if context is None else split(context, self._context_dims)
        return zip(self.decoders, self._fixed, split(states, self._state_dims), contexts)

    def _mean(self, logits: Callable[[TreeDecoder, Tensor], Tensor], features: Tensor) -> Tensor:
        members = []
        for decoder, part in zip(self.decoders, split(features, self._feature_dims)):
            scores = logits(decoder, part).float()
            if self.temperature != 1:
                scores /= self.temperature
            members.append(scores.log_softmax(dim=-1))
        if len(members) == 1:
            return members[0]
        return torch.stack(members).logsumexp(dim=0) - math.log(len(members))


def _merge(members: list[NodeFeatures]) -> NodeFeatures:
    if len(members) == 1:
        return members[0]
    features, attention = zip(*members)
    return NodeFeatures(join(features), torch.stack(attention).mean(dim=0))
