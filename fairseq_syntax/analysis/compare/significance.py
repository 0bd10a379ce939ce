"""Tests of whether a difference in scores is more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_syntax.analysis.compare.variance import gain_noise

MIN_SENTENCES = 10
LEVEL = 0.05


@dataclass
class PairedTest:
    """A paired t-test on `count` sentences. Where none was possible, `untested` says why.

    With several runs, the means and `gain_sd` are of each sentence's mean over them. The margin,
    `t` and `p` also count the variation between runs.
    """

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


def sentence_gains(baseline: np.ndarray, system: np.ndarray) -> np.ndarray:
    """From scores that are [runs, sentences]. What a mean's rounding leaves is no gain."""
    old, new = baseline.mean(0), system.mean(0)
    return np.where(np.isclose(old, new, rtol=1e-14, atol=0), 0, new - old)


def paired_t_test(baseline: np.ndarray, system: np.ndarray) -> PairedTest:
    """Two-sided. Each side's scores are [sentences], or [runs, sentences]."""
    baseline, system = np.atleast_2d(baseline, system)
    gains = sentence_gains(baseline, system)
    test = PairedTest(len(gains))
    if test.count:
        test.baseline_mean, test.system_mean = float(baseline.mean()), float(system.mean())
        test.gain = float(gains.mean())
    if test.count < MIN_SENTENCES:
        test.untested = f"fewer than {MIN_SENTENCES} sentences"
    elif _is_constant(gains):
        test.untested = f"the same {'gain' if gains.any() else 'score'} on every sentence"
    else:
        noise, gain = gain_noise(baseline, system), float(gains.mean())
        test.gain_sd, test.margin = float(gains.std(ddof=1)), noise.margin(LEVEL)
        test.t, test.p = gain / noise.estimate, noise.p(gain)
    return test


def group_contrast_p(baseline: np.ndarray, system: np.ndarray, members: np.ndarray) -> float | None:
    """Whether a group's gains differ from the other sentences'. For one run a side, by Welch."""
    baseline, system = np.atleast_2d(baseline, system)
    gains = sentence_gains(baseline, system)
    inside, outside = gains[members], gains[~members]
    if any(len(part) < MIN_SENTENCES or _is_constant(part) for part in (inside, outside)):
        return None
    return gain_noise(baseline, system, members).p(inside.mean() - outside.mean())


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
