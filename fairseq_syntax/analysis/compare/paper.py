"""A comparison's tables as files: LaTeX for a paper, and CSV with the numbers unrounded.

A user's text is never a command or a formula here.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence

from fairseq_syntax.analysis.compare.comparison import Comparison, Difference, metric_title
from fairseq_syntax.analysis.compare.groups import Group
from fairseq_syntax.analysis.compare.significance import LEVEL, is_significant
from fairseq_syntax.analysis.compare.tables import format_p, score_format
from fairseq_syntax.analysis.report.tables import visible

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}  # At the start of a row, `\\` would take them.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",  # LaTeX's default text font has none.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)
_LIGATURE = re.compile(r"([-,])(?=\1)")
_DAGGER = r"$^\dagger$"


def table_files(comparison: Comparison) -> dict[str, str]:
    """The content of each file, by its name."""
    return {
        "table-scores.tex": _scores_latex(comparison),
        "table-scores.csv": to_csv([*_score_records(comparison)]),
        "table-groups.tex": _groups_latex(comparison),
        "table-groups.csv": to_csv([*_group_records(comparison)]),
    }


def latex_text(text: str) -> str:
    """LaTeX that prints the text as it is."""
    return _LIGATURE.sub(r"\1{}", visible(text).translate(_LATEX)).replace("–", "--")


def to_csv(records: Sequence[Mapping[str, object]]) -> str:
    """The records under their keys. The byte-order mark tells a spreadsheet that this is UTF-8."""
    text = io.StringIO()
    writer = csv.DictWriter(text, [*records[0]], quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in records)
    return "\ufeff" + text.getvalue()


def _scores_latex(comparison: Comparison) -> str:
    """A block for each metric, with each system's corpus score and its gains."""
    views = comparison.views()
    blocks = []
    for metric, by_system in comparison.run_scores.items():
        spec = score_format(comparison, metric)
        rows: list[list[str]] = []
        for name, scores in by_system.items():
            spread = "" if scores.sd is None else rf" \pm {scores.sd:{spec}}"
            row = ["" if rows else metric_title(metric), latex_text(name)]
            if name == comparison.control != "control":
                row[1] += " (control)"
            row += [str(len(scores.runs)), f"${scores.mean:{spec}}{spread}$"]
            for view in views:
                if name not in view.systems:
                    row += ["", ""]
                    continue
                difference = view.systems[name].differences[metric]
                p = _corrected_p(difference)
                p_text = "--" if p is None else f"${format_p(p)}${_mark(view, name)}"
                row += [f"${difference.corpus_gain:+{spec}}$", p_text]
            rows.append(row)
        blocks.append(rows)
    sections = [("", ["Metric", "System", "Runs", "Score"])]
    sections += [(f"Over {latex_text(view.baseline)}", ["Gain", "$p$"]) for view in views]
    note = "Holm's correction is applied to $p$."
    if comparison.has_runs:
        note = rf"Mean $\pm$ standard deviation over runs. {note}"
    return _tabular(comparison, sections, blocks, 2, [note])


def _groups_latex(comparison: Comparison) -> str:
    """A row for each length and relation, and a column of gains for each pair of systems."""
    spec, sections = score_format(comparison), [("", ["Sentences", "$n$"])]
    columns = []
    for view in comparison.views():
        names = [latex_text(name) + _mark(view, name) for name in view.systems]
        sections.append((f"Over {latex_text(view.baseline)}", names))
        columns += [([s.overall], s.lengths, s.relations) for s in view.systems.values()]

    def gain(group: Group) -> str:
        star = "^*" if is_significant(group.all.p_corrected) else r"\phantom{^*}"
        return "--" if group.all.gain is None else f"${group.all.gain:+{spec}}{star}$"

    blocks = [
        [[latex_text(row[0].name), str(row[0].all.count), *map(gain, row)] for row in zip(*kind)]
        for kind in zip(*columns)
    ]
    notes = [
        f"Gains in mean sentence {metric_title(comparison.metric)}.",
        f"$^*p < {LEVEL}$, after Holm's correction.",
    ]
    return _tabular(comparison, sections, [*filter(None, blocks)], 1, notes)


def _tabular(
    comparison: Comparison,
    sections: list[tuple[str, list[str]]],
    blocks: list[list[list[str]]],
    text_columns: int,
    notes: list[str],
) -> str:
    """A `tabular` with the rules of booktabs. Every string is LaTeX already.

    Args:
        sections: the headings of the columns, under titles that may be empty.
        blocks: lists of rows, with a rule between lists.
        text_columns: how many leading columns go to the left.
        notes: lines below the table.
    """
    if comparison.has_single_pair:
        notes = [*notes, f"{_DAGGER}One run a side: a test of two outputs, not of two systems."]
    titles, rules, width = [], [], 0
    for title, headings in sections:
        titles.append(rf"\multicolumn{{{len(headings)}}}{{c}}{{{title}}}")
        if title:
            rules.append(rf"\cmidrule(lr){{{width + 1}-{width + len(headings)}}}")
        width += len(headings)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{('l' * text_columns).ljust(width, 'r')}}}",
        r"\toprule",
        _row(titles),
        " ".join(rules),
        _row([heading for _, headings in sections for heading in headings]),
    ]
    for rows in blocks:
        lines += [r"\midrule", *map(_row, rows)]
    lines.append(r"\bottomrule")
    lines += [_row([rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {note}}}"]) for note in notes]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _score_records(comparison: Comparison) -> Iterator[dict[str, object]]:
    roles = {comparison.baseline: "baseline", comparison.control: "control"}
    for metric, by_system in comparison.run_scores.items():
        for name, scores in by_system.items():
            record = {"metric": metric, "system": name, "role": roles.get(name, "system")}
            numbers = {"runs": len(scores.runs), "mean": scores.mean, "sd": scores.sd}
            for view, role in zip(comparison.views(), roles.values()):
                found = view.systems[name].differences[metric] if name in view.systems else None
                numbers[f"gain_over_{role}"] = found.corpus_gain if found else None
                numbers[f"p_corrected_over_{role}"] = _corrected_p(found) if found else None
            yield {**record, **numbers}


def _group_records(comparison: Comparison) -> Iterator[dict[str, object]]:
    numbers = "count", "baseline_mean", "system_mean", "gain", "margin", "p", "p_corrected"
    for view in comparison.views():
        for name, system in view.systems.items():
            for group in system.overall, *system.lengths, *system.relations:
                yield {
                    "metric": comparison.metric,
                    "system": name,
                    "baseline": view.baseline,
                    "scope": "systems" if view.spans_runs(name) else "outputs",
                    "group": group.name,
                    **{key: getattr(group.all, key) for key in numbers},
                    "contrast_p_corrected": group.contrast_p_corrected,
                }


def _corrected_p(difference: Difference) -> float | None:
    """That of the corpus score. A metric with no test for it is a mean of sentence scores."""
    p = difference.corpus_p_corrected
    return difference.t_test.p_corrected if p is None else p


def _mark(view: Comparison, name: str) -> str:
    return "" if view.spans_runs(name) else _DAGGER


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _csv_cell(value: object) -> object:
    """Text that begins with no letter could pass for a formula, a number or a date."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return text if text[:1].isalpha() else f"'{text}"
