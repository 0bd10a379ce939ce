"""Bracket F1, or UAS and LAS, in fairseq's log. Their counts add up over batches and workers."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from fairseq import metrics

from fairseq_syntax.metrics.attachment import AttachmentCounts, count_attachments
from fairseq_syntax.metrics.evalb import BracketCounts, count_brackets, with_gold_tags
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_graph
from fairseq_syntax.syntax.tree import Tree

_BRACKETS, _ARCS = "_brackets_", "_arcs_"  # fairseq does not print a name that begins with _.


def count_for_log(
    gold: Iterable[Tree | Graph], found: Iterable[Tree], are_headed: bool
) -> dict[str, int]:
    brackets, arcs = BracketCounts(), AttachmentCounts()
    for theirs, ours in zip(gold, found, strict=True):
        if isinstance(theirs, Graph) or are_headed:
            arcs += count_attachments(_as_graph(theirs), _as_graph(ours))
        else:
            brackets += count_brackets(theirs, with_gold_tags(theirs, ours))
    prefix, counts = (_ARCS, vars(arcs)) if are_headed else (_BRACKETS, vars(brackets))
    return {prefix + name: count for name, count in counts.items()}


def log_parse_scores(logging_outputs: list[dict[str, Any]]) -> None:
    """Logs `f1`, or `uas` and `las`; and as `left_out`, the sentences whose words were wrong."""
    keys = sorted({k for log in logging_outputs for k in log if k.startswith((_BRACKETS, _ARCS))})
    for key in keys:
        metrics.log_scalar(key, float(sum(log.get(key, 0) for log in logging_outputs)))

    def score(name: str, meters: Any) -> float:
        counts = {key.split("_", 2)[2]: int(meters[key].sum) for key in keys}
        if name == "left_out":
            return counts["errors"]
        if name == "f1":
            return round(BracketCounts(**counts).f1, 2)
        return round(AttachmentCounts(**counts).scores()[name], 2)

    if keys:
        for name in (*(("uas", "las") if keys[0].startswith(_ARCS) else ("f1",)), "left_out"):
            metrics.log_derived(name, partial(score, name))


def _as_graph(parse: Tree | Graph) -> Graph:
    return parse if isinstance(parse, Graph) else to_graph(parse, " ".join(parse.words))
