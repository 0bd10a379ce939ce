"""What a search needs of a tree decoder, and several decoders seen as one."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.data.tree_batch import TreeBatch
from fairseq_syntax.modules.tree_decoder import NodeFeatures, TreeDecoder
from fairseq_syntax.modules.tree_steps import TreeSteps
from fairseq_syntax.modules.word_context import EncoderOut


class TreeNetwork(Protocol):
    decoder: TreeDecoder

    def encode(self, net_input: Mapping[str, Any]) -> EncoderOut: ...

    def eval(self) -> object: ...


class Steps(Protocol):
    """A decoder at work on one batch. A slot's *state* is a row of numbers that only it can read.

    Attributes:
        roots: the states [B, ·] of ROOT's first children.
    """

    roots: Tensor

    def first_children(self, states: Tensor, phrase: Tensor, has_sibling: Tensor) -> Tensor:
        """The states below N slots, which these phrases [N] fill."""

    def next_siblings(self, states: Tensor, label: Tensor, is_leaf: Tensor) -> Tensor:
        """The states to the right of N slots, which these nodes [N] fill."""

    def after_words(self, states: Tensor, leaves: Tensor, word: Tensor, length: int) -> Tensor:
        """`states`, once `word` [N] has filled the slots `leaves` as leaf number `length`."""

    def features(self, states: Tensor) -> NodeFeatures: ...


class EnsembleSteps:
    """The Steps of several decoders, whose states and features lie side by side."""

    def __init__(self, members: Sequence[Steps]) -> None:
        self._members = members
        self._widths = [member.roots.size(1) for member in members]
        self.roots = join([member.roots for member in members])

    def first_children(self, states: Tensor, phrase: Tensor, has_sibling: Tensor) -> Tensor:
        return join([m.first_children(own, phrase, has_sibling) for m, own in self._each(states)])

    def next_siblings(self, states: Tensor, label: Tensor, is_leaf: Tensor) -> Tensor:
        return join([m.next_siblings(own, label, is_leaf) for m, own in self._each(states)])

    def after_words(self, states: Tensor, leaves: Tensor, word: Tensor, length: int) -> Tensor:
        return join([m.after_words(*own, word, length) for m, *own in self._each(states, leaves)])

    def features(self, states: Tensor) -> NodeFeatures:
        return merge([member.features(own) for member, own in self._each(states)])

    def _each(self, *states: Tensor) -> Any:
        return zip(self._members, *(split(joined, self._widths) for joined in states))


class Decoder:
    """One model or an ensemble. Each decision's probability is the mean of the members'.

    The methods that decide take the features [N, ·] of slots, and give float32 log-probabilities.
    """

    def __init__(self, models: Sequence[TreeNetwork], temperature: float) -> None:
        self.models = models
        self.temperature = temperature
        self.decoders = [model.decoder for model in models]
        self.phrase_labels = self.decoders[0].head.phrases.out_features
        self._widths = [decoder.head.topology.in_features for decoder in self.decoders]

    @property
    def reads_words(self) -> bool:
        return any(decoder.word_context for decoder in self.decoders)

    def teacher_force(self, net_input: Mapping[str, Any], trees: TreeBatch) -> NodeFeatures:
        return merge([model.decoder(trees, model.encode(net_input)) for model in self.models])

    def steps(self, net_input: Mapping[str, Any], eos: int, room: int, has_beam: bool) -> Steps:
        members = [
            TreeSteps(m.decoder, m.encode(net_input), eos, room, has_beam) for m in self.models
        ]
        return members[0] if len(members) == 1 else EnsembleSteps(members)

    def topology(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """[N, 2] for (phrase, leaf), and [N, 2] for (no sibling, sibling)."""

        def bits(decoder: TreeDecoder, own: Tensor) -> Tensor:
            return F.pad(decoder.head.topology(own).unsqueeze(2), (1, 0))

        leaf, sibling = self._mean(bits, features).unbind(dim=1)
        return leaf, sibling

    def phrases(self, features: Tensor) -> Tensor:
        """[N, 2, phrase labels], without and with a sibling."""
        return self._mean(lambda decoder, own: decoder.head.phrases.either_way(own), features)

    def labels(self, features: Tensor, has_sibling: Tensor, of_leaves: bool) -> Tensor:
        """[N, words] if all N nodes are leaves, or [N, phrase labels] if none is."""
        return self._mean(lambda d, own: d.head.labels(own, has_sibling, of_leaves), features)

    def tags(self, features: Tensor, word: Tensor) -> Tensor:
        """[N, tags], for leaves with these words."""
        return self._mean(lambda d, own: d.head.tag(own, d.embed_words(word)), features)

    def tag_of_each_word(self, features: Tensor, tag: Tensor) -> Tensor:
        """[N, words]: the plain probability that each word would get the `tag` [N]."""
        pairs = zip(self.decoders, split(features, self._widths))
        shares = [d.head.tag_of_each_word(own, d.embed_words.table(), tag) for d, own in pairs]
        return torch.stack(shares).mean(dim=0)

    def _mean(self, logits: Callable[[TreeDecoder, Tensor], Tensor], features: Tensor) -> Tensor:
        members = []
        for decoder, own in zip(self.decoders, split(features, self._widths)):
            scores = logits(decoder, own)
            if self.temperature != 1:
                scores = scores.float() / self.temperature
            members.append(scores.log_softmax(dim=-1, dtype=torch.float))
        if len(members) == 1:
            return members[0]
        return torch.stack(members).logsumexp(dim=0) - math.log(len(members))


def join(parts: Sequence[Tensor]) -> Tensor:
    """Tensors [N, ·], side by side."""
    return parts[0] if len(parts) == 1 else torch.cat([*parts], dim=1)


def split(joined: Tensor, widths: list[int]) -> Sequence[Tensor]:
    """Undo `join`."""
    return [joined] if len(widths) == 1 else joined.split(widths, dim=1)


def merge(members: list[NodeFeatures]) -> NodeFeatures:
    if len(members) == 1:
        return members[0]
    features, attention = zip(*members)
    return NodeFeatures(join(features), torch.stack(attention).mean(dim=0))
