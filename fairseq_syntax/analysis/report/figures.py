"""The house style of figures, and their file formats. A user's text is never markup here."""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from fairseq_syntax.analysis.report.fonts import HOUSE_FONT, families_for

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
GREY = "#7A7F87"
INK = "#22262B"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # So a log axis needs a formatter that writes plain numbers.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.family": [HOUSE_FONT],
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#E4E6E9",
    "legend.frameon": False,
    "image.cmap": "viridis",
    "savefig.dpi": 150,
    "savefig.bbox": "tight",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "path",  # Outlines, so that the reader needs no font.
    "svg.hashsalt": "fairseq-syntax",
}
# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_NOT_XML = re.compile(b"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")


@contextmanager
def new_figure(width: float = 6.4, height: float = 3.6, **options: Any) -> Iterator[Figure]:
    """A figure of that size in inches. Draw on it inside the block, where the style holds."""
    options.setdefault("layout", "constrained")
    with _house_style():
        yield Figure(figsize=(width, height), **options)


def draw_relation_grid(
    rows: Mapping[str, Sequence[float]], columns: Sequence[str], title: str, decimals: int
) -> Figure:
    """Each cell shows its value; darker is higher. NaN stays blank."""
    values = np.ma.masked_invalid([*rows.values()]).round(decimals)  # Float noise gets no colour.
    dark = 0.4 * values.min() + 0.6 * values.max()
    with new_figure(1.8 + 0.55 * len(columns), 0.9 + 0.18 * len(rows)) as figure:
        axes = figure.subplots()
        axes.pcolormesh(values, cmap="Blues", edgecolor="white", lw=0.5)
        for (row, column), value in np.ma.ndenumerate(values):
            text, colour = f"{value:.{decimals}f}", "white" if value > dark else INK
            axes.text(column + 0.5, row + 0.55, text, c=colour, size=7, ha="center", va="center")
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
        axes.set_yticks(np.arange(len(rows)) + 0.5, [*rows])
        axes.invert_yaxis()
        axes.xaxis.tick_top()
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
        axes.set_title(title)
    return figure


def to_svg(figure: Figure) -> str:
    """The figure as one `<svg>` element, which needs no other file."""
    return render(figure, "svg").decode()


def render(figure: Figure, kind: str) -> bytes:
    """The contents of a pdf, svg or png file."""
    content = io.BytesIO()
    with _house_style():
        for axes in figure.axes:  # Tick labels get their text only when they are asked for.
            axes.get_xticklabels(which="both")
            axes.get_yticklabels(which="both")
        texts = figure.findobj(Text)
        families = families_for("".join(text.get_text() for text in texts))
        for text in texts:
            text.set_fontfamily(families)
        figure.savefig(content, format=kind, metadata=_METADATA[kind])
    data = content.getvalue()
    return _NOT_XML.sub(b"", data[data.index(b"<svg") :]) if kind == "svg" else data


@contextmanager
def _house_style() -> Iterator[None]:
    logging.getLogger("fontTools").setLevel(logging.ERROR)  # It logs each table of a PDF's font.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # `families_for` gives one warning in place of these, which come for each character.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield
