"""Tables for other programs: LaTeX and CSV. A user's text is never a command or a formula here."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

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


def latex_text(text: str) -> str:
    """LaTeX that prints the text as it is."""
    return _LIGATURE.sub(r"\1{}", visible(text).translate(_LATEX)).replace("–", "--")


def to_latex(
    sections: Sequence[tuple[str, Sequence[str]]],
    blocks: Sequence[Sequence[Sequence[str]]],
    text_columns: int,
    notes: Sequence[str] = (),
) -> str:
    """A `tabular` with the rules of booktabs. Every string is LaTeX already.

    Args:
        sections: the headings of the columns, under titles that may be empty.
        blocks: lists of rows, with a rule between lists.
        text_columns: how many leading columns go to the left.
        notes: lines below the table.
    """
    titles, rules, width = [], [], 0
    for title, headings in sections:
        titles.append(rf"\multicolumn{{{len(headings)}}}{{c}}{{{title}}}")
        rules += [rf"\cmidrule(lr){{{width + 1}-{width + len(headings)}}}"] * bool(title)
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


def to_csv(records: Sequence[Mapping[str, object]]) -> str:
    """The records under their keys. The byte-order mark tells a spreadsheet that this is UTF-8."""
    text = io.StringIO()
    writer = csv.DictWriter(text, [*records[0]], quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in records)
    return "\ufeff" + text.getvalue()


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _csv_cell(value: object) -> object:
    """Text that begins with no letter could pass for a formula, a number or a date."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return text if text[:1].isalpha() else f"'{text}"
