"""Compares systems with a baseline: over the test set, by group, and sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean, stdev

import numpy as np

from fairseq_syntax.analysis.compare.examples import Example, find_examples
from fairseq_syntax.analysis.compare.groups import (
    Group,
    Lengths,
    correct_groups,
    measure_group,
    measure_groups,
)
from fairseq_syntax.analysis.compare.inputs import Experiment, Run
from fairseq_syntax.analysis.compare.significance import (
    MIN_SENTENCES,
    PairedTest,
    bootstrap,
    correct,
    holm,
    is_significant,
    paired_t_test,
    pseudovalues,
)
from fairseq_syntax.analysis.edge_relations import relation_members
from fairseq_syntax.metrics.scorer import TITLES, Scorer, Scores


@dataclass
class Difference:
    """A system against the baseline, by one metric. P-values are corrected over the systems."""

    corpus_gain: float
    t_test: PairedTest
    bootstrap_p: float | None = None
    bootstrap_p_corrected: float | None = None
    corpus_test: PairedTest | None = None  # With several runs, it takes the bootstrap's place.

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

    @property
    def has_single_pair(self) -> bool:
        """Whether any test has one run a side."""
        return not all(view.spans_runs(name) for view in self.views() for name in view.systems)

    def run_count(self, name: str) -> int:
        return len(self.run_scores[self.metric][name].runs)

    def spans_runs(self, name: str) -> bool:
        """Whether this system's tests against the baseline count the variation between runs."""
        return self.run_count(name) > 1 or self.run_count(self.baseline) > 1

    def verdict(self, name: str, metric: str | None = None) -> str:
        """Where both corpus and sentence scores are tested, the two tests must agree."""
        system = self.systems[name]
        found = system.differences[metric or self.metric]
        if found.t_test.untested:
            return "identical" if system.same_translations == self.sentences else "untested"
        tests = [(found.t_test.p_corrected, found.t_test.gain or 0.0)]
        if found.corpus_p_corrected is not None:
            tests.append((found.corpus_p_corrected, found.corpus_gain))
        verdicts = {
            ("better" if gain > 0 else "worse") if is_significant(p) else "tie" for p, gain in tests
        }
        return verdicts.pop() if len(verdicts) == 1 else "mixed"

    def views(self) -> list["Comparison"]:
        """This comparison and, if there is a control, that with the control as the baseline."""
        if self.control in (None, self.baseline):
            return [self]
        return [self, replace(self, baseline=str(self.control), systems=self.over_control)]


def metric_title(metric: str) -> str:
    return TITLES.get(metric, "score")


def compare(
    experiment: Experiment,
    scorer: Scorer,
    metrics: Sequence[str],
    control: str | None = None,
    worst_percent: int = 30,
    length_bounds: tuple[int, int] | None = None,
    examples: int = 5,
) -> Comparison:
    """Score and test every system. The first metric leads: groups and examples are by it."""
    baseline, *others = experiment.systems
    length = Lengths.of(experiment.sources, length_bounds) if experiment.sources else None
    size = len(experiment.runs[0].translations)
    result = Comparison(baseline, size, metrics[0], worst_percent, length)
    result.notes, result.control = experiment.notes, control
    for metric in metrics:
        runs = {
            name: RunScores.of([_score(run, scorer, metric) for run in own])
            for name, own in experiment.systems.items()
        }
        result.run_scores[metric] = runs
        result.scores[metric] = {name: own.mean_run() for name, own in runs.items()}
    for view in result.views():  # The second one's `systems` is `result.over_control` itself.
        for name in others:
            if name != view.baseline:
                view.systems[name] = _measure(view, experiment, name, examples)
        correct_groups([system.overall for system in view.systems.values()])
        for metric in metrics:
            correct([system.differences[metric].t_test for system in view.systems.values()])
    for metric in metrics:
        if metric in ("bleu", "chrf", "ribes") and size >= MIN_SENTENCES:
            _test_corpus_scores(result, experiment, scorer, metric)
    return result


def _score(run: Run, scorer: Scorer, metric: str) -> Scores:
    if metric == "scores" and run.scores:
        return run.scores
    return scorer.score(metric, run.translations)


def _measure(view: Comparison, experiment: Experiment, name: str, examples: int) -> SystemResult:
    """One system against the baseline: by each metric, by group, and sentence by sentence."""
    differences = {}
    for metric, runs in view.run_scores.items():
        test = paired_t_test(runs[view.baseline].matrix(), runs[name].matrix())
        differences[metric] = Difference(runs[name].mean - runs[view.baseline].mean, test)
    scores = {side: view.run_scores[view.metric][side].matrix() for side in (view.baseline, name)}
    old, new = scores.values()
    lengths = view.length.members(experiment.sources) if view.length else {}
    members = lengths | relation_members(experiment.source_graphs)
    groups = measure_groups(members, old, new, view.worst_percent)
    for group in groups:
        group.probe_f1 = experiment.probe_f1.get(group.name)
    everything = np.ones(view.sentences, bool)
    theirs, ours = (zip(*(r.translations for r in experiment.systems[side])) for side in scores)
    return SystemResult(
        same_translations=sum({*a} == {*b} for a, b in zip(theirs, ours)),
        differences=differences,
        overall=measure_group("all sentences", everything, old, new, view.worst_percent),
        lengths=groups[: len(lengths)],
        relations=groups[len(lengths) :],
        gained_most=find_examples(experiment, scores, 1, examples),
        lost_most=find_examples(experiment, scores, -1, examples),
    )


def _test_corpus_scores(
    result: Comparison, experiment: Experiment, scorer: Scorer, metric: str
) -> None:
    """These are not means: one run a side takes the bootstrap, and more take the jackknife."""
    measure, runs = scorer.metric(metric), experiment.systems

    @cache
    def jackknife(name: str) -> np.ndarray:
        return np.array([pseudovalues(measure, run.translations) for run in runs[name]])

    for view in result.views():
        differences = {name: system.differences[metric] for name, system in view.systems.items()}
        for name, found in differences.items():
            if not found.corpus_gain and found.t_test.untested:
                continue  # For a tie in every resample, sacrebleu would give p = 0.001.
            if view.spans_runs(name):
                found.corpus_test = paired_t_test(jackknife(view.baseline), jackknife(name))
            else:
                old, new = (runs[side][0].translations for side in (view.baseline, name))
                found.bootstrap_p, view.bootstrap_signatures[metric] = bootstrap(measure, old, new)
        raw = [d.corpus_test.p if d.corpus_test else d.bootstrap_p for d in differences.values()]
        for found, p in zip(differences.values(), holm(raw)):
            if found.corpus_test:
                found.corpus_test.p_corrected = p
            else:
                found.bootstrap_p_corrected = p
