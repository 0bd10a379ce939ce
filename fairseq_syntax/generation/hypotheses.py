"""Partial trees, which grow from left to right in tables that all a batch's hypotheses share."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.decoder import Steps
from fairseq_syntax.generation.plan import Move, Plan
from fairseq_syntax.generation.trace import START
from fairseq_syntax.modules.store import Store, Table, mix
from fairseq_syntax.syntax.template import TOP_LEVELS

_NONE = 0  # As a `resume`. Row 0 is a root, so no node leads to it.


class Slot(NamedTuple):
    """A hypothesis, known by the slot that it will fill next."""

    # The node that led here: the row of its slot, its move in the Plan, and its label.
    previous: Tensor
    move: Tensor
    label: Tensor
    sentence: Tensor
    depth: Tensor
    step: Tensor
    resume: Tensor  # the slot below the nearest open phrase that has promised a sibling
    committed: Tensor  # the fewest leaves that the tree can end with
    loose: Tensor  # how many of its open slots could take more leaves than they owe
    text: Tensor  # a hash of its leaves
    top: Tensor  # a hash of its top phrases
    beam: Tensor  # its place among the hypotheses that went on after the latest leaf


class Hypotheses:
    """Row by row: each Slot, its decoder's state, and its features. Nothing is overwritten.

    A hypothesis needs no stack, since `resume` links its promised siblings into a list.

    Args:
        sentence: [N], that of each first hypothesis. These take the rows 0 to N - 1.
    """

    def __init__(self, steps: Steps, plan: Plan, sentence: Tensor, room: int) -> None:
        self.steps, self.plan, self.room = steps, plan, room
        zero, beam = torch.zeros_like(sentence), torch.arange(len(sentence), device=sentence.device)
        step, fewest, loose = plan.roots[sentence], plan.fewest[sentence], plan.loose[sentence]
        one, no_node = zero + 1, (zero + START, zero, zero)
        self.roots = Slot(*no_node, sentence, one, step, zero, fewest, loose, one, one, beam)
        self.slots = Table(self.roots, room)
        self._states = Store(steps.roots[sentence], room)
        features, attention = steps.features(steps.roots[sentence])
        self.features, self.attention = Store(features, room), Store(attention, room)

    def open_phrases(
        self, rows: Tensor, at: Slot, move: Tensor, phrase: Tensor
    ) -> tuple[Tensor, Slot, Tensor]:
        """Fill N slots with phrases. Gives the rows, Slots and features of their first children."""
        made = self.plan[move]
        states = self.steps.first_children(self._states.take(rows), phrase, made.has_sibling)
        new = self._states.add(states)
        slots = self._after(rows, at, made, move, phrase)._replace(
            depth=at.depth + 1,
            step=made.child,
            resume=torch.where(made.has_sibling > 0, new, at.resume),
            top=self.top_with(at, phrase),
        )
        return new, slots, self._record(slots, states)

    def add_leaves(
        self, rows: Tensor, at: Slot, move: Tensor, word: Tensor, length: int
    ) -> tuple[Tensor, Slot, Tensor]:
        """Likewise, with leaf number `length` of N trees that go on. Gives the next slots."""
        made, promised = self.plan[move], self.slots[at.resume]
        # The next slot is to the right of the leaf itself, or of the phrase that it closes.
        is_leaf = made.has_sibling > 0
        elder = torch.where(is_leaf, rows, promised.previous)
        label = torch.where(is_leaf, word, promised.label)
        states = self.steps.next_siblings(self._states.take(elder), label, is_leaf)
        states = self.steps.after_words(states, self._states.take(rows), word, length)
        beside = self.slots[elder]
        slots = self._after(rows, at, made, move, word)._replace(
            depth=beside.depth,
            step=self.plan[torch.where(is_leaf, move, promised.move)].sibling,
            resume=beside.resume,
            text=mix(at.text, word),
            beam=torch.arange(word.shape[0], device=word.device),
        )
        return self._states.add(states), slots, self._record(slots, states)

    @staticmethod
    def ends(at: Slot, made: Move) -> Tensor:
        """Whether these leaves complete their trees."""
        return (made.has_sibling == 0) & (at.resume == _NONE)

    @staticmethod
    def top_with(at: Slot, phrase: Tensor) -> Tensor:
        """The hash of the top phrases once these are opened."""
        return torch.where(at.depth > TOP_LEVELS, at.top, mix(mix(at.top, at.depth), phrase))

    @staticmethod
    def _after(rows: Tensor, at: Slot, made: Move, move: Tensor, label: Tensor) -> Slot:
        committed, loose = at.committed + made.leaves, at.loose + made.loose
        return at._replace(previous=rows, move=move, label=label, committed=committed, loose=loose)

    def _record(self, slots: Slot, states: Tensor) -> Tensor:
        features, attention = self.steps.features(states)
        self.slots.append(slots)
        self.features.append(features)
        self.attention.append(attention)
        return features
