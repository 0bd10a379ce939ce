"""Partial trees, which grow from left to right in tables that all a batch's hypotheses share."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.decoder import Steps
from fairseq_syntax.generation.plan import Move, Plan
from fairseq_syntax.generation.trace import START
from fairseq_syntax.modules.store import Store, Table, mix
from fairseq_syntax.syntax.template import TOP_LEVELS

NO_PROMISE = 0  # As a `resume`. Row 0 is a root, so no node leads to it.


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


class Reached(NamedTuple):
    """N new hypotheses."""

    rows: Tensor
    slots: Slot
    features: Tensor
    score: Tensor  # [N, 1]


class Hypotheses:
    """Row by row: each Slot, its decoder's state, its features and its score.

    A hypothesis needs no stack, since `resume` links its promised siblings into a list.

    Args:
        sentence: [N], that of each of the `roots`.
        reward: [B], for each leaf that a hypothesis is committed to.
        knows_tops: whether to keep each Slot's `top` up to date.
    """

    def __init__(
        self,
        steps: Steps,
        plan: Plan,
        sentence: Tensor,
        reward: Tensor,
        room: int,
        knows_tops: bool,
    ) -> None:
        self.plan, self._steps, self._knows_tops = plan, steps, knows_tops
        zero, rows = torch.zeros_like(sentence), torch.arange(len(sentence), device=sentence.device)
        step, fewest, loose = plan.roots[sentence], plan.fewest[sentence], plan.loose[sentence]
        one, no_node = zero + 1, (zero + START, zero, zero)
        slots = Slot(*no_node, sentence, one, step, zero, fewest, loose, one, one, rows)
        states, score = steps.roots[sentence], (reward[sentence] * fewest).unsqueeze(1)
        features, attention = steps.features(states)
        self.roots = Reached(rows, slots, features, score)
        self.slots, self._states = Table(slots, room), Store(states, room)
        self.features, self.attention = Store(features, room), Store(attention, room)
        self.scores = Store(score, room)

    def open_phrases(
        self, rows: Tensor, at: Slot, move: Tensor, phrase: Tensor, score: Tensor
    ) -> Reached:
        """Fill N slots with phrases, and go on to their first children."""
        made = self.plan[move]
        states = self._steps.first_children(self._states.take(rows), phrase, made.has_sibling)
        new = self._states.add(states)
        slots = _after(rows, at, made, move, phrase)._replace(
            depth=at.depth + 1,
            step=made.child,
            resume=torch.where(made.has_sibling > 0, new, at.resume),
            top=top_with(at.top, at.depth, phrase) if self._knows_tops else at.top,
        )
        return self._record(new, slots, states, score)

    def add_leaves(
        self, rows: Tensor, at: Slot, move: Tensor, word: Tensor, score: Tensor, length: int
    ) -> Reached:
        """Fill N slots with leaf number `length` of trees that go on, and go to the next slots."""
        made, promised = self.plan[move], self.slots[at.resume]
        # The next slot is to the right of the leaf itself, or of the phrase that it closes.
        is_leaf = made.has_sibling > 0
        elder = torch.where(is_leaf, rows, promised.previous)
        label = torch.where(is_leaf, word, promised.label)
        states = self._steps.next_siblings(self._states.take(elder), label, is_leaf)
        states = self._steps.after_words(states, self._states.take(rows), word, length)
        beside = self.slots[elder]
        slots = _after(rows, at, made, move, word)._replace(
            depth=beside.depth,
            step=self.plan[torch.where(is_leaf, move, promised.move)].sibling,
            resume=beside.resume,
            text=mix(at.text, word),
            beam=torch.arange(word.size(0), device=word.device),
        )
        return self._record(self._states.add(states), slots, states, score)

    def close(
        self, rows: Tensor, move: Tensor, word: Tensor, score: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Record the last leaves of N trees, once the search is over.

        Returns:
            The `previous` of every row, and the rows [N] after those leaves.
        """
        self.slots.append(_after(rows, self.slots[rows], self.plan[move], move, word))
        ends = self.scores.add(score)
        return self.slots[torch.arange(self.scores.size, device=ends.device)].previous, ends

    def _record(self, rows: Tensor, slots: Slot, states: Tensor, score: Tensor) -> Reached:
        features, attention = self._steps.features(states)
        self.slots.append(slots)
        self.features.append(features)
        self.attention.append(attention)
        self.scores.append(score)
        return Reached(rows, slots, features, score)


def ends_tree(at: Slot, made: Move) -> Tensor:
    """Whether these leaves complete their trees."""
    return (made.has_sibling == 0) & (at.resume == NO_PROMISE)


def top_with(top: Tensor, depth: Tensor, phrase: Tensor) -> Tensor:
    """The hash of the top phrases, once these are opened."""
    return torch.where(depth > TOP_LEVELS, top, mix(mix(top, depth), phrase))


def _after(rows: Tensor, at: Slot, made: Move, move: Tensor, label: Tensor) -> Slot:
    committed, loose = at.committed + made.leaves, at.loose + made.loose
    return at._replace(previous=rows, move=move, label=label, committed=committed, loose=loose)
