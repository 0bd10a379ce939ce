"""Which moves keep a tree within its limits, its template and its given words.

Each slot owes at least one leaf, so a partial tree is committed to some number of them. Refusing
the moves that break a limit means no tree is ever cut.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.plan import Move, Plan
from fairseq_syntax.generation.steering.steering import Steering


class Place(NamedTuple):
    """Where N partial trees stand."""

    sentence: Tensor
    depth: Tensor  # of the next slot
    committed: Tensor  # the fewest leaves that the tree can end with
    loose: Tensor  # how many of its slots could take more leaves than they owe
    promised: Tensor  # the step of the slot after the next
    is_last: Tensor  # there is no such slot


class Constraints:
    """The limits of one batch. What the user gives overrides the flags.

    They follow each sentence's own length, so that its batch does not change its output.

    Args:
        terms: [B], the tokens in all of a sentence's terms.

    Attributes:
        fewest, most: [B], in leaves.
    """

    def __init__(
        self,
        options: SearchOptions,
        source_lengths: Tensor,
        steering: Sequence[Steering],
        plan: Plan,
        terms: Tensor,
    ) -> None:
        self.plan = plan
        fewest, most = options.leaf_limits(source_lengths)
        rows = [(len(s.leaves), s.is_complete, bool(s.steps)) for s in steering]
        given, is_complete, has_template = most.new_tensor(rows).unbind(1)
        asked = given + plan.fewest * has_template + terms
        fewest = fewest.maximum(given + (terms + plan.fewest - 1) * (terms > 0))
        self.fewest = torch.where(is_complete > 0, given.clamp(min=1), fewest)
        most = most.maximum(self.fewest).maximum(asked)
        self.most, self._given = torch.where(is_complete > 0, self.fewest, most), given
        self._may_be_short = bool((self.fewest > 1).any())

        self._joins = None
        if any(any(s.joins) for s in steering):
            width = max(len(s.joins) for s in steering) + 2
            joins = most.new_tensor([[*s.joins, *[0] * (width - len(s.joins))] for s in steering])
            self._joins = joins, joins.sum(dim=1, keepdim=True) - joins.cumsum(dim=1)

    def forbidden(self, at: Place, moves: Move, length: int) -> Tensor:
        """[N, moves], True where a tree that has `length` leaves may not make the move."""
        sentence = at.sentence.unsqueeze(1)
        committed = at.committed.unsqueeze(1) + moves.leaves
        forbidden = at.depth.unsqueeze(1) > moves.deepest
        if self._joins and length + 1 < self._joins[0].size(1):
            # A later piece of a given word will need a promise of its own, so it counts already.
            joins, later = self._joins
            this, following = joins[sentence, length], joins[sentence, length + 1] * moves.is_leaf
            forbidden |= (this > moves.is_leaf) | (following > moves.has_sibling)
            committed = committed + later[sentence, length] - following
        forbidden |= committed > self.most[sentence]
        if self._may_be_short:
            is_short = committed < self.fewest[sentence]
            closes_last_loose_slot = at.loose.unsqueeze(1) * moves.loose == -1
            forbidden |= is_short & closes_last_loose_slot
        if (clashes := self.plan.clashes) is not None and length + 1 < clashes.size(1):
            following = torch.where(moves.has_sibling > 0, moves.sibling, at.promised.unsqueeze(1))
            forbidden |= clashes[moves.step, length]
            forbidden |= clashes[following, length + 1] & (moves.is_leaf > 0)
            is_last = (moves.is_leaf > moves.has_sibling) & at.is_last.unsqueeze(1)
            forbidden |= is_last & (length + 1 < self._given[sentence])
        return forbidden

    def is_stuck(
        self, sentence: Tensor, step: Tensor, committed: Tensor, loose: Tensor, length: int
    ) -> Tensor:
        """[N, levels], True where a tree may not go on at this level of its stack of late slots.

        The first argument is [N], and the next three are what the tree would then have.
        """
        sentence = sentence.unsqueeze(1)
        is_stuck = (step == self.plan.closed) | (committed > self.most[sentence])
        is_stuck |= (committed < self.fewest[sentence]) & (loose == 0)
        if self._joins and length < self._joins[0].size(1):
            is_stuck[:, 1:] |= self._joins[0][sentence, length] > 0
        if (clashes := self.plan.clashes) is not None and length < clashes.size(1):
            is_stuck |= clashes[step, length]
        return is_stuck
