"""Tests of whether a difference in scores is more than chance.

Runs and sentences are crossed random effects, as readers and cases are in the method of Dorfman,
Berbaum and Metz. Scores are [R, S], for R runs and S sentences. Runs are not paired across systems.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sacrebleu import significance
from sacrebleu.metrics.base import Metric
from scipy import optimize, special

MIN_SENTENCES = 10
LEVEL = 0.05

# The logarithms of what an estimated variance may be, as a share of the true one.
_LOG_SHARES = np.linspace(-20, 4, 161)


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
    """Each sentence's gain [S]. What a mean's rounding leaves is no gain."""
    old, new = baseline.mean(0), system.mean(0)
    return np.where(np.isclose(old, new, rtol=1e-14, atol=0), 0, new - old)


def paired_t_test(baseline: np.ndarray, system: np.ndarray) -> PairedTest:
    """Two-sided."""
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
    gains = sentence_gains(baseline, system)
    inside, outside = gains[members], gains[~members]
    if any(len(part) < MIN_SENTENCES or _is_constant(part) for part in (inside, outside)):
        return None
    return gain_noise(baseline, system, members).p(inside.mean() - outside.mean())


def bootstrap(metric: Metric, baseline: list[str], system: list[str]) -> tuple[float | None, str]:
    """The p-value of sacrebleu's paired bootstrap of corpus scores, and the test's signature."""
    named: list[tuple[str, Sequence[str]]] = [("baseline", baseline), ("system", system)]
    signatures, results = significance.PairedTest(named, {"metric": metric}, None, "bs")()
    ((title, signature),) = signatures.items()
    return getattr(results[title][1], "p_value", None), str(signature)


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


@dataclass(frozen=True)
class Noise:
    """The standard errors that a gain may have, each with its probability.

    A few runs tell their variance only roughly, so the p-value is averaged over all that it may be.
    Satterthwaite's shortcut claims too much when the runs happen to agree.
    """

    estimate: float
    errors: np.ndarray
    weights: np.ndarray
    df: float  # Those of the sentences.

    def p(self, gain: float) -> float:
        """Two-sided."""
        return min(1.0, float(2 * self.weights @ special.stdtr(self.df, -abs(gain) / self.errors)))

    def margin(self, level: float) -> float:
        """The gain whose p-value is `level`."""
        ratio = optimize.brentq(lambda x: self.p(x * self.estimate) - level, 0, 1000)
        return float(ratio * self.estimate)


def gain_noise(baseline: np.ndarray, system: np.ndarray, inside: np.ndarray | None = None) -> Noise:
    """That of the mean gain or, given a mask [S], of the gain inside it less the gain outside.

    With one run a side, it gives the paired t-test, or Welch's.
    """
    parts = [np.ones(baseline.shape[1], bool)] if inside is None else [inside, ~inside]
    gains = system.mean(0) - baseline.mean(0)
    sentences, df = _add([(gains[p].var(ddof=1) / p.sum(), p.sum() - 1) for p in parts])
    if len(baseline) == len(system) == 1:
        return Noise(sentences**0.5, np.array([sentences**0.5]), np.ones(1), df)
    runs, luck, run_df = _run_variance([baseline, system], parts)
    shares = np.exp(_LOG_SHARES)
    weights = special.softmax(run_df / 2 * (_LOG_SHARES - shares))  # Those of chi-squared.
    # A run's luck on single sentences is in both variances, and is to count once.
    errors = np.sqrt(sentences + np.maximum(runs / shares - luck, 0))
    return Noise((sentences + max(runs - luck, 0)) ** 0.5, errors, weights, df)


def _run_variance(
    sides: Sequence[np.ndarray], parts: Sequence[np.ndarray]
) -> tuple[float, float, float]:
    """What runs add to the gain's variance, how much of that is luck, and the degrees of freedom.

    Few runs can agree by chance, and one run shows no variation at all. So the side with fewer is
    taken to vary at least as much as the other.
    """
    few, many = sorted(sides, key=len)
    (own, own_luck), (other, other_luck) = (_spread(side, parts) for side in (few, many))
    terms = [(own / len(few), len(few) - 1), (other / len(many), len(many) - 1)]
    if len(few) < len(many) and own <= other:
        terms = [(other / len(few) + other / len(many), len(few) + len(many) - 2)]
    variance, df = _add(terms)
    luck = (own_luck if len(few) > 1 else other_luck) / len(few) + other_luck / len(many)
    return variance, luck, df


def _spread(scores: np.ndarray, parts: Sequence[np.ndarray]) -> tuple[float, float]:
    """The variance between one system's runs, and what luck on single sentences would give."""
    if len(scores) == 1:
        return 0.0, 0.0
    own = scores - scores.mean(0)
    means = sum(sign * own[:, part].mean(1) for sign, part in zip((1, -1), parts))
    luck = sum(own[:, part].var(1, ddof=1).sum() / part.sum() for part in parts)
    return float(np.var(means, ddof=1)), float(luck / (len(scores) - 1))


def _add(terms: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The sum of variances that each come with their degrees of freedom, and Welch's for it."""
    if not (total := float(sum(variance for variance, _ in terms))):
        return 0.0, float(sum(df for _, df in terms))
    return total, float(1 / sum((variance / total) ** 2 / df for variance, df in terms))


def _is_constant(gains: np.ndarray) -> bool:
    """Up to rounding, which would otherwise pass for a tiny variance and give a huge t."""
    return bool(np.ptp(gains) <= 1e-9 * np.abs(gains).max())
