"""Corpus BLEU and chrF are not means of sentence scores, so they need tests of their own."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import PairedTest


def bootstrap(
    metric: Metric, baseline: Sequence[str], outputs: Sequence[Sequence[str]]
) -> tuple[list[float | None], str]:
    """The p-value of sacrebleu's paired bootstrap for each output, and the test's signature."""
    named = [(str(number), lines) for number, lines in enumerate([baseline, *outputs])]
    signatures, results = PairedTest(named, {"metric": metric}, None, "bs")()
    ((title, signature),) = signatures.items()
    return [getattr(outcome, "p_value", None) for outcome in results[title][1:]], str(signature)


def pseudovalues(metric: Metric, lines: Sequence[str]) -> np.ndarray:
    """The jackknife's: a number for each sentence, whose mean is the corpus score.

    That mean varies with the choice of sentences as the score does, so a test of means applies.
    """
    counts = np.array(metric._extract_corpus_statistics(lines, None))
    total = counts.sum(0)
    whole, *without = (
        metric._compute_score_from_stats(kept.tolist()).score for kept in (total, *(total - counts))
    )
    return whole + (len(lines) - 1) * (np.mean(without) - np.array(without))
