"""How often `compare` is wrong on simulated systems. With `-s`, it prints the manual's table."""

import numpy as np
import pytest
from sacrebleu import BLEU
from scipy import stats

from fairseq_syntax.analysis.compare.groups import Lengths
from fairseq_syntax.analysis.compare.significance import (
    LEVEL,
    gain_noise,
    group_contrast_p,
    holm,
    paired_t_test,
    pseudovalues,
)

SENTENCES, TRIALS = 200, 2000


def simulate(rng, runs, sd=1.0, luck=0.3, taste=0.3):
    """One system's scores, as [runs, sentences]. A run's mean has the standard deviation `sd`.

    `luck` is the share of that variance which comes from single sentences. The system also suits
    some sentences in every run, which moves its mean by `taste` from one test set to another.
    """
    quality = rng.normal(0, sd * (1 - luck) ** 0.5, (runs, 1))
    chance = rng.normal(0, sd * (luck * SENTENCES) ** 0.5, (runs, SENTENCES))
    return quality + chance + rng.normal(0, taste * SENTENCES**0.5, SENTENCES)


@pytest.mark.parametrize(
    ("title", "baseline", "system", "power"),
    [
        ("3 against 3", (3,), (3,), 0.5),
        ("3 against 3, with a run's luck on sentences as its only variation", (3, 1, 1), None, 0.5),
        ("3 against 3, with no such luck", (3, 1, 0), None, 0.5),
        ("3 against 3, and one side varies thrice as much", (3, 0.447), (3, 1.342), 0.5),
        ("5 against 5", (5,), None, 0.9),
        ("2 against 5", (2,), (5,), 0.4),
        ("2 against 2", (2,), None, 0.1),
        ("1 against 3", (1,), (3,), 0.2),
    ],
)
def test_false_claims_are_rare_and_a_true_gain_is_found(title, baseline, system, power):
    rng, claims, finds = np.random.default_rng(0), 0, 0
    for _ in range(TRIALS):
        old, new = simulate(rng, *baseline), simulate(rng, *(system or baseline))
        noise, gain = gain_noise(old, new), new.mean() - old.mean()
        claims += noise.p(gain) < LEVEL
        finds += gain + 3 > 0 and noise.p(gain + 3) < LEVEL
    print(f"| {title} | {claims / TRIALS:.1%} | {finds / TRIALS:.0%} |")
    assert claims / TRIALS <= 0.07 and finds / TRIALS >= power


def test_a_group_in_which_only_runs_differ_is_not_singled_out():
    """Each run is better or worse on the group, as one seed may cut long sentences short."""
    rng, group, trials = np.random.default_rng(0), np.arange(SENTENCES) < 60, 400
    found = []
    for _ in range(trials):
        old, new = (simulate(rng, 3) + group * rng.normal(0, 6, (3, 1)) for _ in range(2))
        found.append(
            [
                group_contrast_p(old, new, group),
                paired_t_test(old[:, group], new[:, group]).p,
                group_contrast_p(old.mean(0)[None], new.mean(0)[None], group),
                group_contrast_p(old, new + 20 * group, group),
            ]
        )
    contrast, inside, blind_to_runs, true_gain = np.mean(np.array(found) < LEVEL, 0)
    assert max(contrast, inside) <= 0.07 and blind_to_runs > 0.3 and true_gain > 0.5


def test_where_runs_alone_vary_the_test_is_welchs_on_their_means():
    """Nearly: the sentences' degrees of freedom make the tails a little heavier."""
    rng = np.random.default_rng(0)
    old, new = (simulate(rng, 4, sd, luck=0, taste=1e-4) for sd in (1, 2))
    test = paired_t_test(old, new)
    welch = stats.ttest_ind(new.mean(1), old.mean(1), equal_var=False)
    assert (test.t, test.p) == pytest.approx(tuple(welch), rel=0.02)
    assert test.gain + test.margin == pytest.approx(welch.confidence_interval().high, rel=0.02)
    lone = stats.ttest_ind(new[:1].mean(1), old.mean(1))
    assert paired_t_test(old, new[:1]).p == pytest.approx(lone.pvalue, rel=0.02)


def test_with_one_run_a_side_a_group_is_tested_as_by_welch():
    rng, group = np.random.default_rng(0), np.arange(SENTENCES) < 30
    old, new = simulate(rng, 1), simulate(rng, 1) * (1 + group)
    welch = stats.ttest_ind((new - old)[0, group], (new - old)[0, ~group], equal_var=False)
    assert group_contrast_p(old, new, group) == pytest.approx(welch.pvalue)


@pytest.mark.parametrize(("unit", "ends"), [("слово ", (14, 24)), ("字", (25, 45))])
def test_the_bounds_are_the_papers_and_inclusive(unit, ends):
    sources = [unit * (end + more) for end in ends for more in (0, 1)]
    members = Lengths.of(sources).members(sources)
    assert [np.flatnonzero(band).tolist() for band in members.values()] == [[0], [1, 2], [3]]


def test_holms_correction():
    assert holm([0.04, None, 0.01, 0.03, 0.9]) == pytest.approx([0.09, None, 0.04, 0.09, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]


def test_a_constant_gain_is_not_tested():
    old = simulate(np.random.default_rng(0), 1)
    assert paired_t_test(old, old + 0.1).untested == "the same gain on every sentence"


def test_the_jackknife_gives_the_error_that_a_bootstrap_does():
    words = np.random.default_rng(0).choice([*"abc"], (2, SENTENCES, 15))
    references, texts = ([*map(" ".join, side)] for side in words)
    values = pseudovalues(metric := BLEU(references=[references]), texts)
    score = metric.corpus_score(texts, None, n_bootstrap=1000)
    assert values.mean() == pytest.approx(score.score)
    assert 1.96 * values.std(ddof=1) / SENTENCES**0.5 == pytest.approx(score._ci, rel=0.1)
