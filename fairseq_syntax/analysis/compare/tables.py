"""A comparison's tables, for the terminal and the report alike."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fairseq_syntax.analysis.compare.comparison import (
    Comparison,
    Difference,
    SystemResult,
    metric_title,
)
from fairseq_syntax.analysis.compare.groups import Group
from fairseq_syntax.analysis.compare.significance import MIN_SENTENCES, PairedTest, is_significant
from fairseq_syntax.analysis.report.tables import MISSING, format_cell

SELECTIONS = ("all", "baseline_worst", "system_worst")


class Cell(NamedTuple):
    """`tone` is gain or loss where that is significant."""

    text: str
    tone: str = ""


@dataclass
class Table:
    """`sections` gives the headings of the columns, under titles. The first ones hold names."""

    sections: dict[str, list[str]]
    rows: list[list[Cell]]

    @property
    def name_columns(self) -> int:
        return len(self.sections[""])


def score_format(comparison: Comparison, metric: str | None = None) -> str:
    """Two decimals for scores up to 100, four for scores up to 1, and so on."""
    scores = comparison.scores[metric or comparison.metric].values()
    largest = max(abs(score) for system in scores for score in system.sentences) or 100
    return f".{max(0, 4 - math.ceil(math.log10(largest / 1.5)))}f"


def format_p(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if round(p, 4) < 0.001 else f"{p:.3f}"


def selection_titles(comparison: Comparison) -> list[str]:
    worst = f"worst {comparison.worst_percent}%"
    return ["All sentences", f"Baseline's {worst}", f"Mirror: system's {worst}"]


def overall_table(comparison: Comparison) -> Table:
    """Each metric's scores and tests."""
    rows = []
    for metric, scores in comparison.run_scores.items():
        spec = score_format(comparison, metric)
        for name in comparison.baseline, *comparison.systems:
            own, system = scores[name], comparison.systems.get(name)
            cells = ["" if system else metric_title(metric), name]
            cells += [str(len(own.runs))] * comparison.has_runs + [f"{own.mean:{spec}}"]
            cells += [format_cell(own.sd, spec)] * comparison.has_runs
            tests = _test_cells(system.differences[metric], spec) if system else [Cell("")] * 8
            rows.append([*map(Cell, cells), *tests])
    corpus, sentences = ["gain", "p", "Holm p"], ["gain", "SD", "t", "p", "Holm p"]
    sections = {"": ["metric", "system"]}
    if comparison.has_runs:
        sections |= {"Over runs": ["runs", "mean", "SD"], "Corpus": corpus, "Sentences": sentences}
    else:
        sections["Corpus, paired bootstrap"] = ["score", *corpus]
        sections["Sentences, paired t-test"] = sentences
    return Table(sections, rows)


def _test_cells(difference: Difference, spec: str) -> list[Cell]:
    test, gain = difference.t_test, difference.corpus_gain
    return [
        Cell(f"{gain:+{spec}}"),
        Cell(format_p(difference.corpus_p)),
        _p_cell(difference.corpus_p_corrected, gain),
        Cell(format_cell(test.gain, f"+{spec}")),
        Cell(format_cell(test.gain_sd, spec)),
        Cell(format_cell(test.t)),
        Cell(format_p(test.p)),
        _p_cell(test.p_corrected, test.gain),
    ]


def group_table(comparison: Comparison, system: SystemResult, with_worst: bool = True) -> Table:
    """One system by length and by relation: on all sentences, and then on either side's worst."""
    spec = score_format(comparison)
    has_probe = any(group.probe_f1 is not None for group in system.relations)

    def gain(test: PairedTest) -> Cell:
        return Cell(format_cell(test.gain, f"+{spec}"))

    def p(test: PairedTest, is_fair: bool = False) -> Cell:
        if test.count < MIN_SENTENCES:
            return Cell("too few")
        corrected = test.p_corrected
        return _p_cell(corrected, test.gain) if is_fair else Cell(format_p(corrected))

    def row(group: Group) -> list[Cell]:
        contrast = (group.all.gain or 0.0) - (group.gain_elsewhere or 0.0)
        cells = [Cell(group.name), Cell(str(group.all.count)), gain(group.all), p(group.all, True)]
        cells.append(_p_cell(group.contrast_p_corrected, contrast))
        for test in (group.baseline_worst, group.system_worst) * with_worst:
            means = [Cell(format_cell(x, spec)) for x in (test.baseline_mean, test.system_mean)]
            cells += [Cell(str(test.count)), *means, gain(test), p(test)]
        return cells + [Cell(format_cell(group.probe_f1, ".1f"))] * has_probe

    everything, *worst = selection_titles(comparison)
    sections = {"": ["group"], everything: ["n", "gain", "Holm p", "vs rest"]}
    sections |= {t: ["n", "baseline", "system", "gain", "Holm p"] for t in worst if with_worst}
    sections |= {"Probe": ["F1"]} if has_probe else {}
    return Table(sections, [*map(row, [system.overall, *system.lengths, *system.relations])])


def _p_cell(p: float | None, gain: float | None) -> Cell:
    return Cell(format_p(p), ("gain" if (gain or 0.0) > 0 else "loss") * is_significant(p))
