"""A comparison as one HTML page, which runs no script and needs no other file."""

import base64
from collections.abc import Mapping
from difflib import SequenceMatcher

import jinja2
import regex
from matplotlib.figure import Figure

from fairseq_syntax.analysis.compare import tables
from fairseq_syntax.analysis.compare.answer import answer, limits
from fairseq_syntax.analysis.compare.comparison import Comparison, metric_title
from fairseq_syntax.analysis.compare.significance import LEVEL, MIN_SENTENCES
from fairseq_syntax.analysis.report.figures import to_svg
from fairseq_syntax.analysis.report.tables import visible
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.text.languages import UNSPACED

# A word, or one character of anything else, Chinese included.
_PIECE = regex.compile(rf"[\w--[{UNSPACED}]]+|\X", regex.DOTALL | regex.VERSION1)


def render_report(comparison: Comparison, figures: Mapping[str, Figure]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"visible": visible, "marked_against": _mark_changes}
    environment.filters |= {"metric_title": metric_title, "formatted": format, "drawn": _draw}
    return environment.get_template("report.html").render(
        comparison=comparison,
        answers={name: answer(comparison, name) for name in comparison.systems},
        notes=limits(comparison) + comparison.notes,
        tables=tables,
        images={name: _data_url(to_svg(figure)) for name, figure in figures.items()},
        level=LEVEL,
        min_sentences=MIN_SENTENCES,
    )


def _draw(tree: str) -> str:
    return _data_url(parse_tree(tree, keep_labels=True)._repr_svg_())


def _data_url(svg: str) -> str:
    """As an image, a figure shares no ids or styles with the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _mark_changes(text: str, other: str) -> list[tuple[str, bool]]:
    """The text in runs, and whether each is missing from the other text."""
    ours, theirs = _PIECE.findall(text), _PIECE.findall(other)
    matcher = SequenceMatcher(str.isspace, theirs, ours)
    runs = [("".join(ours[start:end]), tag) for tag, _, _, start, end in matcher.get_opcodes()]
    return [(run, tag != "equal") for run, tag in runs if run]
