"""The mean of several checkpoints of one model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.errors import InputError


def average_checkpoints(paths: Sequence[Path]) -> dict[str, Any]:
    """The first checkpoint, with the mean of all their weights. One is read at a time."""
    first, *others = paths
    state = read_checkpoint(first)
    if not others:
        return state
    weights = state["model"]
    sums = {name: w.float().clone() for name, w in weights.items() if w.is_floating_point()}
    for path in others:
        other = read_checkpoint(path)
        if problem := _difference(state, other):
            raise InputError(f"cannot average {first} and {path}: they differ in {problem}")
        for name, total in sums.items():
            total += other["model"][name]
    for name, total in sums.items():
        # In place, so that tied weights stay one tensor.
        weights[name].copy_(total / len(paths))
    return state


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    a, b = ((state.get("task_state") or {}).get("fingerprints") for state in (ours, theirs))
    if a and b and a != b:
        return "their dictionaries"
    for name in sorted(ours["model"].keys() | theirs["model"].keys()):
        if not _can_average(ours["model"].get(name), theirs["model"].get(name)):
            return name
    return None


def _can_average(a: Tensor | None, b: Tensor | None) -> bool:
    """Whole numbers, such as the vocabularies' fingerprints, must be the same."""
    if a is None or b is None or a.shape != b.shape:
        return False
    return a.is_floating_point() or torch.equal(a, b)
