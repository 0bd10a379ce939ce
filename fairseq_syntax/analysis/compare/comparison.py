"""Compares systems with a baseline: over the test set, by group, and sentence by sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from sacrebleu import significance as sacrebleu_tests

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


@dataclass
class Example:
    line: int
    gain: float
    source: str | None
    reference: str | None
    baseline: str
    system: str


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
    (baseline, baseline_lines), *others = experiment.translations.items()
    length = Lengths.of(experiment.sources, length_bounds) if experiment.sources else None
    result = Comparison(baseline, len(baseline_lines), metrics[0], worst_percent, length)
    result.notes = list(experiment.notes)
    for metric in metrics:
        result.scores[metric] = _score(experiment, scorer, metric, lower_is_better)
    differences = {metric: _t_tests(scores) for metric, scores in result.scores.items()}
    for metric in metrics:
        if metric in REFERENCE_METRICS and result.sentences >= MIN_SENTENCES:
            signature = _bootstrap(experiment, scorer, metric, differences[metric])
            result.bootstrap_signatures[metric] = signature

    kinds = length.members(experiment.sources) if length else {}
    members = [kinds, relation_members(experiment.relations)]
    everything = np.ones(result.sentences, bool)
    for name, lines in others:
        old, new = (np.array(result.scores[result.metric][n].sentences) for n in (baseline, name))
        lengths, relations = measure_groups(members, old, new, worst_percent)
        for group in relations:
            group.probe_f1 = experiment.probe_f1.get(group.name)
        result.systems[name] = SystemResult(
            same_translations=sum(map(str.__eq__, baseline_lines, lines)),
            differences={metric: differences[metric][name] for metric in metrics},
            overall=measure_group("all sentences", everything, old, new, worst_percent),
            lengths=lengths,
            relations=relations,
            gained_most=_examples(experiment, name, new - old, 1, examples),
            lost_most=_examples(experiment, name, new - old, -1, examples),
        )
    correct_groups([system.overall for system in result.systems.values()])
    return result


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


def _t_tests(scores: Mapping[str, Scores]) -> dict[str, Difference]:
    (_, old), *others = scores.items()
    differences = {
        name: Difference(
            new.corpus - old.corpus,
            paired_t_test(np.array(old.sentences), np.array(new.sentences)),
        )
        for name, new in others
    }
    correct([difference.t_test for difference in differences.values()])
    return differences


def _bootstrap(
    experiment: Experiment, scorer: Scorer, metric: str, differences: Mapping[str, Difference]
) -> str:
    """Fill in the p-values of sacrebleu's paired bootstrap, and return its signature."""
    # For a system that ties with the baseline in every resample, sacrebleu gives p = 0.001.
    tested = {n: d for n, d in differences.items() if d.corpus_gain or d.t_test.p is not None}
    baseline = next(iter(experiment.translations))
    systems = [(name, experiment.translations[name]) for name in (baseline, *tested)]
    test = sacrebleu_tests.PairedTest([*systems], {metric: scorer.metric(metric)}, None, "bs")
    signatures, results = test()
    ((title, signature),) = signatures.items()
    p_values = [getattr(outcome, "p_value", None) for outcome in results[title][1:]]
    for difference, p, corrected in zip(tested.values(), p_values, holm(p_values)):
        difference.bootstrap_p, difference.bootstrap_p_corrected = p, corrected
    return str(signature)


def _examples(
    experiment: Experiment, name: str, gains: np.ndarray, sign: int, count: int
) -> list[Example]:
    """The largest gains of that sign."""
    baseline = next(iter(experiment.translations.values()))
    return [
        Example(
            line=index + 1,
            gain=float(gains[index]),
            source=experiment.sources[index] if experiment.sources else None,
            reference=experiment.references[0][index] if experiment.references else None,
            baseline=baseline[index],
            system=experiment.translations[name][index],
        )
        for index in np.argsort(-sign * gains, kind="stable")[:count].tolist()
        if sign * gains[index] > 0
    ]
