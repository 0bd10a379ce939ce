"""Tests of whether a difference in scores is more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

MIN_SENTENCES = 10
LEVEL = 0.05


@dataclass
class PairedTest:
    """A paired t-test on `count` sentences. Where none was possible, `untested` says why."""

    count: int
    baseline_mean: float | None = None
    system_mean: float | None = None
    gain: float | None = None
    gain_sd: float | None = None
    margin: float | None = None  # Half the width of the gain's 95% interval.
    t: float | None = None
    p: float | None = None
    p_corrected: float | None = None
    untested: str | None = None


def paired_t_test(baseline: np.ndarray, system: np.ndarray) -> PairedTest:
    """Two-sided. The gain is the mean of the system's score less the baseline's."""
    gains = system - baseline
    test = PairedTest(len(gains))
    if test.count:
        test.baseline_mean, test.system_mean = float(baseline.mean()), float(system.mean())
        test.gain = float(gains.mean())
    if test.count < MIN_SENTENCES:
        test.untested = f"fewer than {MIN_SENTENCES} sentences"
    elif _is_constant(gains):
        test.untested = f"the same {'gain' if gains.any() else 'score'} on every sentence"
    else:
        test.gain_sd = float(gains.std(ddof=1))
        test.margin = float(stats.t.isf(LEVEL / 2, test.count - 1) * test.gain_sd / test.count**0.5)
        test.t, test.p = map(float, stats.ttest_rel(system, baseline))
    return test


def contrast_p(inside: np.ndarray, outside: np.ndarray) -> float | None:
    """Welch's test of whether a group's gains differ from those of the other sentences."""
    if any(len(gains) < MIN_SENTENCES or _is_constant(gains) for gains in (inside, outside)):
        return None
    return float(stats.ttest_ind(inside, outside, equal_var=False).pvalue)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction, which holds however the tests overlap. None is a test not made."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        corrected[index] = highest = max(highest, min(1.0, p * (len(ranked) - rank)))
    return corrected


def correct(tests: Sequence[PairedTest]) -> None:
    """Fill in `p_corrected` for a family of tests."""
    for test, p in zip(tests, holm([test.p for test in tests])):
        test.p_corrected = p


def is_significant(p: float | None) -> bool:
    return p is not None and p < LEVEL


def _is_constant(gains: np.ndarray) -> bool:
    """Up to rounding, which would otherwise pass for a tiny variance and give a huge t."""
    return bool(np.ptp(gains) <= 1e-9 * np.abs(gains).max())
