"""The templates of a batch as one table. Each slot of a hypothesis points to one of its rows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.generation.steering import ANY, Steering

FREE = 0  # The row of a slot that the model may fill as it likes.


class Plan(NamedTuple):
    """One row for each node of each template, after the FREE row."""

    is_leaf: Tensor
    label: Tensor  # ANY in the FREE row
    tag: Tensor
    child: Tensor  # the row of the slot below; FREE below a hole
    sibling: Tensor  # the row of the slot to the right; FREE if the template has none there


def make_plan(steering: Sequence[Steering], device: torch.device) -> tuple[Plan, Tensor]:
    """The table, and the row [B] of each sentence's first slot."""
    rows, firsts = [(0, ANY, ANY, FREE, FREE)], []
    for sentence in steering:
        first = len(rows)
        firsts.append(first if sentence.steps else FREE)
        for is_leaf, label, tag, *links in sentence.steps:
            child, sibling = (FREE if link == ANY else first + link for link in links)
            rows.append((is_leaf, label, tag, child, sibling))
    is_leaf_column, *columns = torch.tensor(rows, device=device).unbind(dim=1)
    return Plan(is_leaf_column.bool(), *columns), torch.tensor(firsts, device=device)
