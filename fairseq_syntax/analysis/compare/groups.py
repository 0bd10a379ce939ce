"""Where a system gains: by source length and by dependency relation, overall and at its worst."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from fairseq_syntax.analysis.compare.significance import (
    PairedTest,
    correct,
    group_contrast_p,
    holm,
    paired_t_test,
)
from fairseq_syntax.metrics.scorer import guess_language

# The longest short and the longest medium sentence, from Dai, Sharoff and de Kamps (2023).
WORD_BOUNDS, CHARACTER_BOUNDS = (14, 24), (25, 45)

_CHARACTER = regex.compile(r"\S")


@dataclass
class Group:
    """A paired test on all of a group's sentences, and on those among either system's worst."""

    name: str
    all: PairedTest
    baseline_worst: PairedTest
    system_worst: PairedTest
    gain_elsewhere: float | None = None  # On the sentences outside the group.
    contrast_p_corrected: float | None = None  # Whether `all.gain` differs from that.
    probe_f1: float | None = None


@dataclass
class Lengths:
    """How source sentences are measured, and the inclusive ends of short and medium."""

    unit: str
    bounds: tuple[int, int]

    @classmethod
    def of(cls, sources: Sequence[str], bounds: tuple[int, int] | None = None) -> "Lengths":
        """Text without spaces is measured in characters, and other text in words."""
        if guess_language(sources) in ("zh", "ja", "th"):
            return cls("characters", bounds or CHARACTER_BOUNDS)
        return cls("words", bounds or WORD_BOUNDS)

    def members(self, sources: Sequence[str]) -> dict[str, np.ndarray]:
        """For short, medium and long: whether each sentence is so."""
        split = str.split if self.unit == "words" else _CHARACTER.findall
        bands = np.searchsorted(self.bounds, [len(split(source)) for source in sources])
        short, medium = self.bounds
        names = f"short (≤{short})", f"medium ({short + 1}–{medium})", f"long (≥{medium + 1})"
        return {name: bands == band for band, name in enumerate(names)}


def measure_group(
    name: str, members: np.ndarray, baseline: np.ndarray, system: np.ndarray, percent: int
) -> Group:
    """`members` [sentences] is true inside the group, and scores are [runs, sentences].

    The worst are picked from the whole test set, by the mean run. Of equal scores, the earlier is.
    """
    old, new = baseline.mean(0), system.mean(0)
    count = max(1, round(len(members) * percent / 100))
    worst = (scores.argsort(kind="stable").argsort() < count for scores in (old, new))
    selections = [members, *(members & is_worst for is_worst in worst)]
    overall, ours, mirror = (paired_t_test(baseline[:, m], system[:, m]) for m in selections)
    elsewhere = None if members.all() else float((new - old)[~members].mean())
    return Group(name, overall, ours, mirror, elsewhere)


def correct_groups(groups: Sequence[Group]) -> None:
    """Correct the p-values over these groups, for each selection of sentences apart."""
    for tests in zip(*((group.all, group.baseline_worst, group.system_worst) for group in groups)):
        correct(tests)


def measure_groups(
    members: Mapping[str, np.ndarray], baseline: np.ndarray, system: np.ndarray, percent: int
) -> list[Group]:
    """Each column of p-values is corrected over all the groups."""
    groups = [measure_group(*item, baseline, system, percent) for item in members.items()]
    correct_groups(groups)
    contrasts = [group_contrast_p(baseline, system, inside) for inside in members.values()]
    for group, p in zip(groups, holm(contrasts)):
        group.contrast_p_corrected = p
    return groups
