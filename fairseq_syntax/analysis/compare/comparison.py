"""Compares systems with a baseline: over the test set, by group, and sentence by sentence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean, stdev

import numpy as np

from fairseq_syntax.analysis.compare.corpus import bootstrap, pseudovalues
from fairseq_syntax.analysis.compare.examples import Example, find_examples
from fairseq_syntax.analysis.compare.groups import (
    Group,
    Lengths,
    correct_groups,
    measure_group,
    measure_groups,
    relation_members,
)
from fairseq_syntax.analysis.compare.inputs import Experiment
from fairseq_syntax.analysis.compare.significance import (
    MIN_SENTENCES,
    PairedTest,
    correct,
    holm,
    paired_t_test,
)
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.scorer import TITLES, Scorer, Scores

FILE_METRIC = "scores"
REFERENCE_METRICS = ("chrf", "bleu", "ribes")  # chrF leads: on one sentence it is the steadiest.


@dataclass
class Difference:
    """A system against the baseline, by one metric. P-values are corrected over the systems."""

    corpus_gain: float
    t_test: PairedTest
    bootstrap_p: float | None = None
    bootstrap_p_corrected: float | None = None
    corpus_test: PairedTest | None = None  # With several runs, it takes the bootstrap's place.

    @property
    def corpus_p(self) -> float | None:
        return self.corpus_test.p if self.corpus_test else self.bootstrap_p

    @property
    def corpus_p_corrected(self) -> float | None:
        return self.corpus_test.p_corrected if self.corpus_test else self.bootstrap_p_corrected


@dataclass
class RunScores:
    """One system's runs, with the mean and the sample standard deviation of their corpus scores."""

    mean: float
    sd: float | None
    runs: list[Scores]

    @classmethod
    def of(cls, runs: list[Scores]) -> "RunScores":
        corpus = [run.corpus for run in runs]
        return cls(fmean(corpus), stdev(corpus) if runs[1:] else None, runs)

    def matrix(self) -> np.ndarray:
        """The sentence scores, as [runs, sentences]."""
        return np.array([run.sentences for run in self.runs])

    def mean_run(self) -> Scores:
        return replace(self.runs[0], corpus=self.mean, sentences=self.matrix().mean(0).tolist())


@dataclass
class SystemResult:
    """A system against the baseline. All but `differences` is by the leading metric."""

    same_translations: int
    differences: dict[str, Difference]
    overall: Group
    lengths: list[Group]
    relations: list[Group]
    gained_most: list[Example]
    lost_most: list[Example]


@dataclass
class Comparison:
    """All that `compare` finds. The fields are the keys of its JSON."""

    baseline: str
    sentences: int
    metric: str  # The leading one.
    worst_percent: int
    length: Lengths | None
    systems: dict[str, SystemResult] = field(default_factory=dict)
    bootstrap_signatures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    scores: dict[str, dict[str, Scores]] = field(default_factory=dict)  # By metric and system.
    run_scores: dict[str, dict[str, RunScores]] = field(default_factory=dict)  # Before the mean.
    control: str | None = None
    over_control: dict[str, SystemResult] = field(default_factory=dict)

    @property
    def has_runs(self) -> bool:
        return any(map(self.spans_runs, self.systems))

    def run_count(self, name: str) -> int:
        return len(self.run_scores[self.metric][name].runs)

    def spans_runs(self, name: str) -> bool:
        """Whether this system's tests against the baseline count the variation between runs."""
        return self.run_count(name) > 1 or self.run_count(self.baseline) > 1

    def scope(self, name: str) -> str:
        """What those tests speak of."""
        return "systems" if self.spans_runs(name) else "outputs"

    def views(self) -> list["Comparison"]:
        """This comparison and, if there is a control, that with the control as the baseline."""
        if self.control in (None, self.baseline):
            return [self]
        return [self, replace(self, baseline=str(self.control), systems=self.over_control)]


def metric_title(metric: str) -> str:
    return TITLES.get(metric, "score")


def choose_metrics(asked: Sequence[str], experiment: Experiment, has_model: bool) -> list[str]:
    """Those asked for, or else all that the inputs allow."""
    missing = {
        FILE_METRIC: "" if experiment.scores else "--scores",
        "qe": "" if has_model and experiment.sources else "--qe-model and --source",
    } | dict.fromkeys(REFERENCE_METRICS, "" if experiment.references else "--ref")
    metrics = asked or [m for m in missing if not missing[m] or (m == "qe" and has_model)]
    if not metrics:
        raise InputError("there is nothing to score with: pass --ref, --qe-model or --scores")
    for metric in metrics:
        if metric not in missing:
            raise InputError(f"unknown metric {metric!r}; choose from {', '.join(missing)}")
        if missing[metric]:
            raise InputError(f"the metric {metric} needs {missing[metric]}")
    return list(dict.fromkeys(metrics))


def compare(
    experiment: Experiment,
    scorer: Scorer,
    metrics: Sequence[str],
    worst_percent: int = 30,
    length_bounds: tuple[int, int] | None = None,
    examples: int = 5,
    lower_is_better: bool = False,
) -> Comparison:
    """Score and test every system. The first metric leads: groups and examples are by it."""
    baseline, *others = experiment.systems
    length = Lengths.of(experiment.sources, length_bounds) if experiment.sources else None
    size = len(next(iter(experiment.translations.values())))
    result = Comparison(baseline, size, metrics[0], worst_percent, length)
    result.notes, result.control = list(experiment.notes), experiment.control
    for metric in metrics:
        scores = _score(experiment, scorer, metric, lower_is_better)
        runs = {n: RunScores.of([scores[o] for o in own]) for n, own in experiment.systems.items()}
        result.run_scores[metric] = runs
        result.scores[metric] = {name: own.mean_run() for name, own in runs.items()}

    @cache
    def jackknife(metric: str, name: str) -> np.ndarray:
        measure = scorer.metric(metric)
        return np.array([pseudovalues(measure, lines) for lines in _outputs(experiment, name)])

    for view in result.views():  # The second one's `systems` is `result.over_control` itself.
        names = [name for name in others if name != view.baseline]
        differences = {m: _t_tests(view.run_scores[m], view.baseline, names) for m in metrics}
        for metric in metrics:
            if metric in REFERENCE_METRICS and size >= MIN_SENTENCES:
                _test_corpus(view, experiment, scorer, metric, differences[metric], jackknife)
        for name in names:
            own = {metric: differences[metric][name] for metric in metrics}
            view.systems[name] = _break_down(view, experiment, name, own, examples)
        correct_groups([system.overall for system in view.systems.values()])
    return result


def _outputs(experiment: Experiment, name: str) -> list[list[str]]:
    return [experiment.translations[output] for output in experiment.systems[name]]


def _score(
    experiment: Experiment, scorer: Scorer, metric: str, lower_is_better: bool
) -> dict[str, Scores]:
    if metric != FILE_METRIC:
        return {name: scorer.score(metric, text) for name, text in experiment.translations.items()}
    sign, signature = (-1, "from files, negated") if lower_is_better else (1, "from files")
    return {
        name: Scores(sign * fmean(scores), [sign * x for x in scores], signature, signature)
        for name, scores in experiment.scores.items()
    }


def _t_tests(
    scores: Mapping[str, RunScores], baseline: str, names: Sequence[str]
) -> dict[str, Difference]:
    old = scores[baseline]
    differences = {
        n: Difference(scores[n].mean - old.mean, paired_t_test(old.matrix(), scores[n].matrix()))
        for n in names
    }
    correct([difference.t_test for difference in differences.values()])
    return differences


def _test_corpus(
    view: Comparison,
    experiment: Experiment,
    scorer: Scorer,
    metric: str,
    differences: Mapping[str, Difference],
    jackknife: Callable[[str, str], np.ndarray],
) -> None:
    """Fill in the corpus scores' tests: the bootstrap for one run a side, or else the jackknife."""
    # For a system that ties with the baseline in every resample, sacrebleu gives p = 0.001.
    tested = {n: d for n, d in differences.items() if d.corpus_gain or d.t_test.p is not None}
    for name in filter(view.spans_runs, tested):
        sides = (jackknife(metric, side) for side in (view.baseline, name))
        tested[name].corpus_test = paired_t_test(*sides)
    if not all(map(view.spans_runs, differences)):
        single = [name for name in tested if not view.spans_runs(name)]
        old, *new = (_outputs(experiment, name)[0] for name in (view.baseline, *single))
        p_values, view.bootstrap_signatures[metric] = bootstrap(scorer.metric(metric), old, new)
        for name, p in zip(single, p_values):
            tested[name].bootstrap_p = p
    for difference, p in zip(tested.values(), holm([d.corpus_p for d in tested.values()])):
        if difference.corpus_test:
            difference.corpus_test.p_corrected = p
        else:
            difference.bootstrap_p_corrected = p


def _break_down(
    view: Comparison,
    experiment: Experiment,
    name: str,
    differences: dict[str, Difference],
    examples: int,
) -> SystemResult:
    """One system against the baseline, by group and sentence by sentence."""
    scores = {side: view.run_scores[view.metric][side].matrix() for side in (view.baseline, name)}
    old, new = scores.values()
    kinds = view.length.members(experiment.sources) if view.length else {}
    members = [kinds, relation_members(experiment.relations)]
    lengths, relations = measure_groups(members, old, new, view.worst_percent)
    for group in relations:
        group.probe_f1 = experiment.probe_f1.get(group.name)
    everything = np.ones(view.sentences, bool)
    theirs, ours = (zip(*_outputs(experiment, side)) for side in scores)
    return SystemResult(
        same_translations=sum({*a} == {*b} for a, b in zip(theirs, ours)),
        differences=differences,
        overall=measure_group("all sentences", everything, old, new, view.worst_percent),
        lengths=lengths,
        relations=relations,
        gained_most=find_examples(experiment, scores, 1, examples),
        lost_most=find_examples(experiment, scores, -1, examples),
    )
