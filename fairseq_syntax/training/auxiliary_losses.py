"""The losses of a taught Transformer: their weights, their sums and their entries in the log."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from fairseq import metrics
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.modules.tagging.auxiliary_heads import (
    LESSONS,
    TARGET_TAG,
    Lessons,
    SourceTeacher,
    TargetTeacher,
)


def choose_weights(
    given: Mapping[str, float | None], default: float, models: Iterable[nn.Module]
) -> dict[str, float]:
    """Each lesson's weight. One that was asked for by name must be a lesson that the models get."""
    present = {type(module) for model in models for module in model.modules()}
    for lesson, weight in given.items():
        flag = flag_name(f"{lesson}_weight")
        if weight and not 0 < weight < math.inf:
            raise InputError(f"{flag} must be 0 or more, not {weight}")
        if weight and TargetTeacher not in present:
            raise InputError(
                f"{flag} needs a syntax_transformer that has not been frozen since its run began"
            )
        if weight and lesson != TARGET_TAG and SourceTeacher not in present:
            raise InputError(
                f"{flag} needs the source's parses from the start of the run: "
                "make the data with fairseq-syntax preprocess --source-dependencies"
            )
    return {lesson: default if weight is None else weight for lesson, weight in given.items()}


def sum_lessons(lessons: Lessons, zero: Tensor) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The summed loss of each lesson that was given, and what to log of all of them."""
    losses: dict[str, Tensor] = {}
    log: dict[str, Any] = {f"{x}_loss": zero for x in LESSONS} | {f"{x}_count": 0 for x in LESSONS}
    for lesson, questions in lessons.items():
        parts = [F.cross_entropy(x.float(), y, reduction="sum") for x, y in questions]
        losses[lesson] = torch.stack(parts).sum()
        log[f"{lesson}_loss"] = losses[lesson].detach()
        log[f"{lesson}_count"] = len(questions[0].answers)
    return losses, log


def log_lessons(logging_outputs: list[dict[str, Any]]) -> None:
    """In bits for each token that was asked."""
    for lesson in LESSONS:
        keys = f"{lesson}_loss", f"{lesson}_count"
        total, count = (float(sum(log.get(key, 0) for log in logging_outputs)) for key in keys)
        if count:
            metrics.log_scalar(keys[0], total / count / math.log(2), count, round=3)
