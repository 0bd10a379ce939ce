"""A comparison for the terminal. The answer comes last, where it stays on the screen."""

import textwrap

from fairseq_syntax.analysis.compare.answer import answer, caveat, limits, notes, question
from fairseq_syntax.analysis.compare.comparison import Comparison, metric_title
from fairseq_syntax.analysis.compare.examples import Example
from fairseq_syntax.analysis.compare.tables import Table, group_table, overall_table, score_format
from fairseq_syntax.analysis.report.tables import format_table, visible


def format_comparison(comparison: Comparison) -> str:
    views = comparison.views()
    parts = [part for view in views for name in view.systems for part in _details(view, name)]
    parts += map(_wrap, [caveat(comparison), *notes(comparison)])
    parts.append(_format(overall_table(comparison)))
    for view in views[1:]:
        parts += ["Against the control", _format(overall_table(view))]
    parts += [*map(_wrap, limits(comparison)), question(comparison)]
    for name in comparison.systems:
        said = answer(comparison, name)
        details = textwrap.indent(f"{_wrap(said.headline)}\n{_wrap(said.where)}".strip(), "  ")
        parts.append(f"{visible(name)}\n{details}")
    return "\n\n".join(parts)


def _details(comparison: Comparison, name: str) -> list[str]:
    system, spec = comparison.systems[name], score_format(comparison)
    title = f"{name} against {comparison.baseline}: sentence {metric_title(comparison.metric)}"
    extremes = {"Gained most": system.gained_most, "Lost most": system.lost_most}
    lists = "\n".join(_list(title, found, spec) for title, found in extremes.items())
    return [visible(title), _format(group_table(comparison, system)), lists]


def _format(table: Table) -> str:
    """Each section's title goes on a line above, from the start of its first column."""
    headers = [header for section in table.sections.values() for header in section]
    rows = [[cell.text for cell in row] for row in table.rows]
    text = format_table(headers, rows, text_columns=table.name_columns)
    widths = iter(len(rule) + 2 for rule in text.split("\n")[1].split())
    titles = (t.ljust(sum(next(widths) for _ in columns)) for t, columns in table.sections.items())
    return f"{''.join(titles).rstrip()}\n{text}"


def _list(title: str, examples: list[Example], spec: str) -> str:
    lines = ", ".join(f"line {example.line} ({example.gain:+{spec}})" for example in examples)
    return _wrap(f"{title}: {lines or 'none'}")


def _wrap(text: str) -> str:
    return textwrap.fill(visible(text), 98, break_long_words=False, break_on_hyphens=False)
