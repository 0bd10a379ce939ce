"""How far a mean gain would move with other sentences and other training runs.

Runs and sentences are crossed random effects, as readers and cases are in the method of Dorfman,
Berbaum and Metz. Scores are [R, S], for R runs and S sentences. Runs are not paired across systems.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

# The logarithms of what an estimated variance may be, as a share of the true one.
_LOG_SHARES = np.linspace(-20, 4, 161)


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
