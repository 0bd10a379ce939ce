"""The slots that partial trees have yet to fill, as stacks that share their lower parts."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.modules.tree.store import Store, Table

NO_SLOT = 0  # The bottom of every stack. A tree that has come down to it is complete.


class Slot(NamedTuple):
    depth: Tensor
    step: Tensor  # in the Plan
    later: Tensor  # the slot that is to be filled after this one and all that it leads to


class Slots:
    """Each Slot, and the decoder's state for it, under one number. `like` is any state [N, ·]."""

    def __init__(self, like: Tensor) -> None:
        zero = torch.zeros(1, dtype=torch.long, device=like.device)
        self._slots, self.states = Table(Slot(zero, zero, zero)), Store(torch.zeros_like(like[:1]))
        self._needed = len(like)

    def add(self, slots: Slot, states: Tensor) -> Tensor:
        self.states.add(states)
        return self._slots.add(slots)

    def __getitem__(self, numbers: Tensor) -> Slot:
        return self._slots[numbers]

    def stacks(self, tops: Tensor) -> Tensor:
        """[N, levels]: the slots from each of `tops` [N] down, and then NO_SLOT at least once."""
        levels = [tops]
        while levels[-1].any():
            levels.append(self[levels[-1]].later)
        return torch.stack(levels, dim=1)

    def keep(self, tops: Tensor) -> Tensor:
        """Forget, now and then, all but the stacks that begin at `tops` [N], and renumber those.

        So the memory follows the trees that are alive, and not all that were ever tried.
        """
        if self.states.size < 4 * self._needed:
            return tops
        kept = F.pad(self.stacks(tops).ravel(), (1, 0), value=NO_SLOT).unique()
        slots, self._needed = self[kept], len(kept)
        self._slots = Table(slots._replace(later=torch.searchsorted(kept, slots.later.clone())))
        self.states = Store(self.states[kept])
        return torch.searchsorted(kept, tops)
