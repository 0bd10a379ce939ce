"""The templates of a batch as one table of moves. A search with no template uses its first row.

Each slot is at a *step* of its template. A *move* fills the slot, but for the node's label: it says
which step the node stands for, whether it has a sibling, and whether it is a leaf. There is a
choice of step only where a wildcard may be skipped.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.steering.steering import ANY, WILDCARD, Steering, Step

FREE = 0  # The step of a slot that the model may fill as it likes.
_NEVER = 2**40  # More leaves or levels than any limit allows.


class Move(NamedTuple):
    step: Tensor
    has_sibling: Tensor
    is_leaf: Tensor
    label: Tensor  # the one that the node must have, or ANY
    tag: Tensor  # likewise
    is_free: Tensor  # the template does not ask for this node
    deepest: Tensor  # the deepest slot that it may fill
    child: Tensor  # the step of the slot below
    sibling: Tensor  # the step of the slot to the right
    leaves: Tensor  # what it adds to the fewest leaves that the tree can end with
    loose: Tensor  # what it adds to the number of slots that could still grow


class Plan:
    """A slot has `width` moves, in the order [steps to choose from, has a sibling, is a leaf].

    Args:
        has_beam: only a beam of trees can find out whether a tag hole's word needs more pieces.
        is_late: for a LateSibling. Every node then gets a slot to its right, which may stay empty.

    Attributes:
        is_owed, is_loose: [steps]: the template needs more from this step on; it could take more.
        closed: the step of a late slot that must stay empty.
        roots: [B], the step of each sentence's first slot.
        fewest, loose: [B], the leaves that its template needs, and 1 if it could take more.
        clashes: [steps, L + 2], True if the step's fixed words contradict the given leaves from
            that place on. It is None unless a sentence has both.
    """

    def __init__(
        self,
        steering: Sequence[Steering],
        max_depth: int,
        has_beam: bool,
        is_late: bool,
        device: torch.device,
    ) -> None:
        steps, firsts = [WILDCARD], {}
        clashes: list[set[int]] = [set()]
        for sentence in dict.fromkeys(steering):
            first = len(steps)
            firsts[sentence] = first if sentence.steps else FREE
            steps += (step.shifted(first) for step in sentence.steps)
            clashes += sentence.clashes
        self.has_templates = len(steps) > 1
        self.has_tag_holes = any(sentence.has_tag_holes for sentence in steering)
        grammar = _Grammar(steps if has_beam else _without_pieces(steps), max_depth, is_late)
        moves = [[*grammar.moves(step)] for step in range(len(steps))] + [[]]
        self.closed, every = len(steps), [*range(len(steps)), ANY]
        self.is_owed = torch.tensor([grammar.needs[step] > 0 for step in every], device=device)
        self.is_loose = torch.tensor([grammar.is_loose[step] for step in every], device=device)
        self.width = max(map(len, moves))
        unused = (*moves[FREE][0][:-2], _NEVER, 0)
        padded = [row + [unused] * (self.width - len(row)) for row in moves]
        self._by_step = torch.tensor(padded, device=device)
        self._by_move = self._by_step.flatten(0, 1)
        roots = [firsts[sentence] for sentence in steering]
        columns = [(root, grammar.fewest(root), grammar.is_loose[root]) for root in roots]
        self.roots, self.fewest, self.loose = torch.tensor(columns, device=device).unbind(1)
        self.clashes = None
        if any(sentence.steps and sentence.leaves for sentence in steering):
            places = range(max(len(sentence.leaves) for sentence in steering) + 2)
            rows = [[place in own for place in places] for own in (*clashes, set())]
            self.clashes = torch.tensor(rows, device=device)

    def moves(self, step: Tensor) -> Move:
        """Columns [N, width] for slots at these steps [N]."""
        return Move(*self._by_step.index_select(0, step).unbind(2))

    def __getitem__(self, move: Tensor) -> Move:
        """Columns [N]. A move's number is its slot's step × `width`, plus its place in that row."""
        return Move(*self._by_move.index_select(0, move).unbind(1))


class _Grammar:
    """What a template needs from each step to the end of its phrase. Links only point forward."""

    def __init__(self, steps: Sequence[Step], max_depth: int, is_late: bool) -> None:
        self.steps, self.max_depth, self.is_late = steps, max_depth, is_late
        self.needs, self.is_loose = {ANY: 0, FREE: 0}, {ANY: False, FREE: True}
        for index, step in reversed([*enumerate(steps)]):
            own = 0 if step.repeats else 1 if step.is_leaf else self.fewest(_below(step))
            self.needs[index] = own + self.needs[step.sibling]
            is_loose = not step.is_leaf and self.is_loose[_below(step)]
            self.is_loose[index] = is_loose or self.is_loose[step.sibling]

    def fewest(self, step: int) -> int:
        """The leaves that a slot at this step owes."""
        return max(self.needs[step], 1)

    def moves(self, at: int) -> Iterator[tuple[int, ...]]:
        """The rows of a Move. Later steps come first, so that a tie goes on with the template."""
        choices = [at]
        while self.steps[choices[0]].repeats and self.steps[choices[0]].sibling != ANY:
            choices.insert(0, self.steps[choices[0]].sibling)
        for index, has_sibling, is_leaf in product(choices, (0, 1), (0, 1)):
            step = self.steps[index]
            child, sibling = _below(step), index if step.repeats else step.sibling
            is_free = step.repeats and not step.is_leaf
            is_allowed = sibling != ANY if has_sibling else not self.needs[step.sibling]
            is_allowed = bool(has_sibling) if self.is_late else is_allowed
            is_allowed &= is_free or is_leaf == step.is_leaf
            opened = ([] if is_leaf else [child]) + ([sibling] if has_sibling else [])
            leaves = is_leaf + sum(map(self.fewest, opened)) - self.fewest(at)
            leaves -= self.is_late and not self.needs[sibling]
            loose = sum(self.is_loose[slot] for slot in opened) - self.is_loose[at]
            deepest = self.max_depth - 1 if is_free and not is_leaf else _NEVER
            beside = len(self.steps) if sibling == ANY else sibling
            yield (
                *(index, has_sibling, is_leaf, step.label, step.tag, is_free, deepest),
                *(child, beside, leaves if is_allowed else _NEVER, loose),
            )


def _without_pieces(steps: Sequence[Step]) -> list[Step]:
    """With each tag hole linked past the step for its later pieces."""
    is_hole = [step.is_leaf and step.label == ANY and not step.repeats for step in steps]
    return [
        s._replace(sibling=steps[s.sibling].sibling) if x else s for s, x in zip(steps, is_hole)
    ]


def _below(step: Step) -> int:
    return FREE if step.child == ANY else step.child
