"""EVALB's summary of a whole test set."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fairseq_syntax.metrics.evalb import (
    BracketCounts,
    count_brackets,
    count_by_label,
    with_gold_tags,
)
from fairseq_syntax.metrics.tree_files import TreePair

CUT_OFF = 40

_BRACKETS = ("precision", "recall", "f1", "matched", "gold", "test")
_REASONS = ("skipped", "word_errors", "tag_errors", "malformed")
_SUMMARY = (
    *_BRACKETS,
    *("exact_match", "sentences", "scored", "errors", *_REASONS, "tagging_accuracy"),
    *("crossing", "average_crossing", "no_crossing", "two_or_fewer_crossing"),
)
_MALFORMED = BracketCounts(sentences=1, errors=1, malformed=1)


def report(pairs: Iterable[TreePair], gold_tags: bool = False) -> dict[str, Any]:
    """Labelled scores, and under `unlabelled` the rest; both again under `up_to_40_words`.

    `labels` has each label's scores, commonest first, and `left_out` each sentence not scored.
    """
    everything, short, left_out = [], [], []
    labels: dict[str, BracketCounts] = defaultdict(BracketCounts)
    for number, (gold, test, line) in enumerate(pairs, 1):
        labelled = unlabelled = _MALFORMED
        if test is not None:
            test = with_gold_tags(gold, test) if gold_tags else test
            labelled, unlabelled = count_brackets(gold, test), count_brackets(gold, test, False)
        if test is not None and labelled.scored:
            for label, counts in count_by_label(gold, test).items():
                labels[label] += counts
        else:
            reason = next(reason for reason in _REASONS if getattr(labelled, reason))
            left_out.append({"sentence": number, "line": line, "counted_in": reason})
        everything.append((labelled, unlabelled))
        if len(gold.words) <= CUT_OFF:
            short.append((labelled, unlabelled))
    commonest = sorted(labels, key=lambda label: (-labels[label].gold, label))
    return _summarise(everything) | {
        f"up_to_{CUT_OFF}_words": _summarise(short),
        "labels": {label: _pick(labels[label], _BRACKETS) for label in commonest},
        "left_out": left_out,
    }


def _summarise(sentences: list[tuple[BracketCounts, BracketCounts]]) -> dict[str, Any]:
    labelled, unlabelled = (sum((s[side] for s in sentences), BracketCounts()) for side in (0, 1))
    return _pick(labelled, _SUMMARY) | {
        "unlabelled": _pick(unlabelled, (*_BRACKETS, "exact_match"))
    }


def _pick(counts: BracketCounts, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(counts, name) for name in names}
