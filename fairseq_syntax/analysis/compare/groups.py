"""Where a system gains: by source length and by dependency relation, overall and at its worst."""

from collections import Counter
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


def relation_members(relations: Sequence[set[str]]) -> dict[str, np.ndarray]:
    """For each relation, the commonest first: whether each sentence has it."""
    counts = Counter(relation for sentence in relations for relation in sentence)
    names = sorted(counts, key=lambda name: (-counts[name], name))
    return {name: np.array([name in sentence for sentence in relations]) for name in names}


def worst_members(scores: np.ndarray, percent: int) -> np.ndarray:
    """Whether each sentence is among the lowest scored. Of equal scores, the earlier is."""
    count = max(1, round(len(scores) * percent / 100))
    return np.isin(np.arange(len(scores)), np.argsort(scores, kind="stable")[:count])


def measure_group(
    name: str, members: np.ndarray, baseline: np.ndarray, system: np.ndarray, percent: int
) -> Group:
    """The worst are picked from the whole test set, and then divided among the groups.

    Scores are [sentences], or [runs, sentences]; the worst are then those of the mean run.
    """
    baseline, system = np.atleast_2d(baseline, system)
    old, new = baseline.mean(0), system.mean(0)
    selections = [members, *(members & worst_members(scores, percent) for scores in (old, new))]
    overall, ours, mirror = (paired_t_test(baseline[:, m], system[:, m]) for m in selections)
    elsewhere = None if members.all() else float((new - old)[~members].mean())
    return Group(name, overall, ours, mirror, elsewhere)


def correct_groups(groups: Sequence[Group]) -> None:
    """Correct the p-values over these groups, for each selection of sentences apart."""
    for tests in zip(*((group.all, group.baseline_worst, group.system_worst) for group in groups)):
        correct(tests)


def measure_groups(
    kinds: Sequence[Mapping[str, np.ndarray]],
    baseline: np.ndarray,
    system: np.ndarray,
    percent: int,
) -> list[list[Group]]:
    """The groups of each kind. Each column of p-values is corrected over all the kinds."""
    by_kind = [[measure_group(*g, baseline, system, percent) for g in k.items()] for k in kinds]
    groups = [group for kind in by_kind for group in kind]
    correct_groups(groups)
    contrasts = [group_contrast_p(baseline, system, m) for kind in kinds for m in kind.values()]
    for group, p in zip(groups, holm(contrasts)):
        group.contrast_p_corrected = p
    return by_kind
