"""Named tuples of tensors that share their first axis, treated as tables."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Table = TypeVar("Table", bound=tuple[Tensor, ...])


def take(table: Table, rows: Tensor) -> Table:
    """The rows with these indices."""
    make: Any = type(table)
    return make(*(column.index_select(0, rows) for column in table))


def concat(tables: Sequence[Table]) -> Table:
    make: Any = type(tables[0])
    return tables[0] if len(tables) == 1 else make(*map(torch.cat, zip(*tables)))


def join(parts: Sequence[Tensor]) -> Tensor:
    """Tensors [N, ·], side by side."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)


def where(mask: Tensor) -> Tensor:
    """The indices at which a mask [N] is True."""
    return mask.nonzero().squeeze(1)


def rank_in_group(groups: Tensor) -> Tensor:
    """0, 1, 2... within each run of a sorted tensor [N]."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)
