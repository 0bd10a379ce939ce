"""Labelled bracket F1 in fairseq's log. Its counts add up over batches and workers."""

from collections.abc import Iterable
from typing import Any

from fairseq import metrics

from fairseq_syntax.metrics.evalb import BracketCounts, count_brackets, with_gold_tags
from fairseq_syntax.syntax.tree import Tree

_COUNTS = ("matched", "gold", "test", "errors")


def count_for_log(gold: Iterable[Tree], found: Iterable[Tree]) -> dict[str, int]:
    counts = (count_brackets(a, with_gold_tags(a, b)) for a, b in zip(gold, found, strict=True))
    total = sum(counts, BracketCounts())
    return {f"_brackets_{name}": getattr(total, name) for name in _COUNTS}


def log_f1(logging_outputs: list[dict[str, Any]]) -> None:
    """Logs `f1`, and as `left_out` the number of sentences whose words were wrong."""
    if not any("_brackets_gold" in log for log in logging_outputs):
        return
    for name in _COUNTS:
        total = sum(log.get(f"_brackets_{name}", 0) for log in logging_outputs)
        metrics.log_scalar(f"_brackets_{name}", float(total))

    def counts(meters: Any) -> BracketCounts:
        return BracketCounts(**{n: int(meters[f"_brackets_{n}"].sum) for n in _COUNTS})

    metrics.log_derived("f1", lambda meters: round(counts(meters).f1, 2))
    metrics.log_derived("left_out", lambda meters: counts(meters).errors)
