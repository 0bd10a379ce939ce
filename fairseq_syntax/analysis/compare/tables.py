"""A comparison's tables, which the terminal and the report share, and the terminal's text."""

import math
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from fairseq_syntax.analysis.compare.answer import answer, limits
from fairseq_syntax.analysis.compare.comparison import Comparison, SystemResult, metric_title
from fairseq_syntax.analysis.compare.groups import Group
from fairseq_syntax.analysis.compare.significance import MIN_SENTENCES, PairedTest, is_significant
from fairseq_syntax.analysis.report.tables import MISSING, format_cell, format_table, visible

SELECTIONS = ("all", "baseline_worst", "system_worst")


class Cell(NamedTuple):
    """`tone` is gain or loss where that is significant."""

    text: str
    tone: str = ""


@dataclass
class Table:
    """`sections` gives the headings of the columns, under titles. The untitled ones hold names."""

    sections: dict[str, list[str]]
    rows: list[list[Cell]]

    def text(self) -> str:
        """Each section's title goes on a line above, from the start of its first column."""
        headers = [header for section in self.sections.values() for header in section]
        rows = [[cell.text for cell in row] for row in self.rows]
        text = format_table(headers, rows, text_columns=len(self.sections[""]))
        widths = (len(rule) + 2 for rule in text.split("\n")[1].split())
        titles = (t.ljust(sum(next(widths) for _ in own)) for t, own in self.sections.items())
        return f"{''.join(titles).rstrip()}\n{text}"


def format_comparison(comparison: Comparison) -> str:
    """For the terminal. The answers come last, where they stay on the screen."""
    parts, spec = [], score_format(comparison)
    for view in comparison.views():
        for name, system in view.systems.items():
            title = f"{name} against {view.baseline}: sentence {metric_title(view.metric)}"
            parts += [visible(title), group_table(view, system).text()]
            for change, examples in ("Gained", system.gained_most), ("Lost", system.lost_most):
                lines = ", ".join(f"line {x.line} ({x.gain:+{spec}})" for x in examples)
                parts[-1] += "\n" + _wrap(f"{change} most: {lines or 'none'}")
    for view in comparison.views():
        parts += [visible(f"Against {view.baseline}"), overall_table(view).text()]
    parts += map(_wrap, comparison.notes + limits(comparison))
    for name in comparison.systems:
        said = answer(comparison, name)
        parts.append(_wrap(f"{name}: {said.headline} {said.where}"))
    return "\n\n".join(parts)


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
    """Each metric's scores, tests and verdicts."""
    rows = []
    for metric, scores in comparison.run_scores.items():
        spec = score_format(comparison, metric)
        for name in comparison.baseline, *comparison.systems:
            own, system = scores[name], comparison.systems.get(name)
            texts = ["" if system else metric_title(metric), name, str(len(own.runs))]
            cells = [*map(Cell, texts), _number(own.mean, spec), _number(own.sd, spec)]
            if system:
                found, test = system.differences[metric], system.differences[metric].t_test
                cells += [
                    _number(found.corpus_gain, f"+{spec}"),
                    _p_cell(found.corpus_p_corrected, found.corpus_gain),
                    _number(test.gain, f"+{spec}"),
                    _number(test.gain_sd, spec),
                    _number(test.t, ".2f"),
                    _p_cell(test.p_corrected, test.gain),
                    Cell(comparison.verdict(name, metric)),
                ]
            rows.append(cells if system else cells + [Cell("")] * 7)
    sections = {
        "": ["metric", "system"],
        "Corpus": ["runs", "mean", "SD", "gain", "Holm p"],
        "Sentences": ["gain", "SD", "t", "Holm p"],
        "Both": ["verdict"],
    }
    return Table(sections, rows)


def group_table(comparison: Comparison, system: SystemResult, with_worst: bool = False) -> Table:
    """One system by length and by relation: on all sentences, and perhaps on each side's worst."""
    spec = score_format(comparison)
    has_probe = any(group.probe_f1 is not None for group in system.relations)
    everything, *worst = selection_titles(comparison)
    sections = {"": ["group"], everything: ["n", "gain", "Holm p", "vs rest"]}
    if with_worst:
        sections |= {title: ["n", "baseline", "system", "gain", "Holm p"] for title in worst}
    if has_probe:
        sections["Probe"] = ["F1"]

    def outcome(test: PairedTest, is_fair: bool) -> list[Cell]:
        gain = _number(test.gain, f"+{spec}")
        if test.count < MIN_SENTENCES:
            return [gain, Cell("too few")]
        return [gain, _p_cell(test.p_corrected, test.gain if is_fair else None)]

    def row(group: Group) -> list[Cell]:
        contrast = (group.all.gain or 0.0) - (group.gain_elsewhere or 0.0)
        cells = [Cell(group.name), Cell(str(group.all.count)), *outcome(group.all, is_fair=True)]
        cells.append(_p_cell(group.contrast_p_corrected, contrast))
        if with_worst:
            for test in group.baseline_worst, group.system_worst:
                means = (_number(mean, spec) for mean in (test.baseline_mean, test.system_mean))
                cells += [Cell(str(test.count)), *means, *outcome(test, is_fair=False)]
        return [*cells, _number(group.probe_f1, ".1f")] if has_probe else cells

    return Table(sections, [*map(row, [system.overall, *system.lengths, *system.relations])])


def _number(value: float | None, spec: str) -> Cell:
    return Cell(format_cell(value, spec))


def _p_cell(p: float | None, gain: float | None) -> Cell:
    if not (gain and is_significant(p)):
        return Cell(format_p(p))
    return Cell(format_p(p), "gain" if gain > 0 else "loss")


def _wrap(text: str) -> str:
    return textwrap.fill(visible(text), 98, break_long_words=False, break_on_hyphens=False)
