"""Which moves keep a tree within its limits, its template and its given words.

Each slot owes at least one leaf, so a hypothesis is committed to some number of them. Refusing the
moves that break a limit means no tree is ever cut.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fairseq_syntax.generation.hypotheses import NO_PROMISE, Hypotheses, Slot
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.plan import Move, Plan
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.generation.terms import Terms


class Constraints:
    """The limits of one batch. What the user gives overrides the flags.

    They follow each sentence's own length, so that its batch does not change its output.

    Attributes:
        fewest, most: [B], in leaves.
    """

    def __init__(
        self,
        options: SearchOptions,
        source_lengths: Tensor,
        steering: Sequence[Steering],
        plan: Plan,
        terms: Terms | None,
    ) -> None:
        self.plan, self.terms = plan, terms
        fewest, most = options.leaf_limits(source_lengths)
        rows = [(len(s.leaves), s.is_complete, bool(s.steps)) for s in steering]
        given, is_complete, has_template = most.new_tensor(rows).unbind(1)
        asked = given + plan.fewest * has_template + (terms.sizes if terms else 0)
        self.fewest = torch.where(is_complete > 0, given.clamp(min=1), fewest.maximum(given))
        most = most.maximum(self.fewest).maximum(asked)
        self.most, self._given = torch.where(is_complete > 0, self.fewest, most), given
        self._may_be_short = bool(terms or (self.fewest > 1).any())

        self._joins = None
        if any(any(s.joins) for s in steering):
            width = max(len(s.joins) for s in steering) + 2
            joins = most.new_tensor([[*s.joins, *[0] * (width - len(s.joins))] for s in steering])
            self._joins = joins, joins.sum(dim=1, keepdim=True) - joins.cumsum(dim=1)

    def forbidden(self, hypotheses: Hypotheses, at: Slot, moves: Move, length: int) -> Tensor:
        """[N, moves], True where a hypothesis that has `length` leaves may not make the move."""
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
            if self.terms:
                is_short |= self.terms.missing(at).unsqueeze(1) > moves.is_free * moves.is_leaf
            closes_last_loose_slot = at.loose.unsqueeze(1) * moves.loose == -1
            forbidden |= is_short & closes_last_loose_slot
        if (clashes := self.plan.clashes) is not None and length + 1 < clashes.size(1):
            promised = self.plan[hypotheses.slots[at.resume].move].sibling.unsqueeze(1)
            following = torch.where(moves.has_sibling > 0, moves.sibling, promised)
            forbidden |= clashes[moves.step, length]
            forbidden |= clashes[following, length + 1] & (moves.is_leaf > 0)
            is_last = (moves.is_leaf > moves.has_sibling) & (at.resume == NO_PROMISE).unsqueeze(1)
            forbidden |= is_last & (length + 1 < self._given[sentence])
        return forbidden

    def room(self, at: Slot, made: Move) -> Tensor:
        """[N]: the most words that the model may still choose after these leaves."""
        loose = at.loose + made.loose
        return (self.most[at.sentence] - at.committed - made.leaves + loose) * (loose > 0)
