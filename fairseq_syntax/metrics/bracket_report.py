"""EVALB's summary of a whole test set."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fairseq_syntax.metrics.evalb import (
    BracketCounts,
    count_brackets,
    count_by_label,
    percent,
    with_gold_tags,
)
from fairseq_syntax.metrics.tree_files import TreePair

CUT_OFF = 40

_REASONS = ("skipped", "word_errors", "tag_errors", "malformed")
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
        "labels": {label: _brackets(labels[label]) for label in commonest},
        "left_out": left_out,
    }


def _summarise(sentences: list[tuple[BracketCounts, BracketCounts]]) -> dict[str, Any]:
    counts, bare = (sum((s[side] for s in sentences), BracketCounts()) for side in (0, 1))
    return _brackets(counts) | {
        "exact_match": percent(counts.exact, counts.scored),
        **{name: getattr(counts, name) for name in ("sentences", "scored", "errors", *_REASONS)},
        "tagging_accuracy": percent(counts.right_tags, counts.words),
        "crossing": counts.crossing,
        "average_crossing": counts.crossing / max(counts.scored, 1),
        "no_crossing": percent(counts.uncrossed, counts.scored),
        "two_or_fewer_crossing": percent(counts.barely_crossed, counts.scored),
        "unlabelled": _brackets(bare) | {"exact_match": percent(bare.exact, bare.scored)},
    }


def _brackets(counts: BracketCounts) -> dict[str, Any]:
    matched, gold, test = counts.matched, counts.gold, counts.test
    scores = {"precision": percent(matched, test), "recall": percent(matched, gold)}
    return scores | {"f1": counts.f1, "matched": matched, "gold": gold, "test": test}
