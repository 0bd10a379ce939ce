"""The house style of figures, and how they are saved. A user's text is never markup here."""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from fairseq_syntax.analysis.report.fonts import HOUSE_FONT, families_for
from fairseq_syntax.errors import InputError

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
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@contextmanager
def new_figure(width: float = 6.4, height: float = 3.6, **options: Any) -> Iterator[Figure]:
    """A figure of that size in inches. Draw on it inside the block, where the style holds."""
    options.setdefault("layout", "constrained")
    with _house_style():
        yield Figure(figsize=(width, height), **options)


def add_legend(
    owner: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str], **options: Any
) -> None:
    """A legend that keeps every label: matplotlib's own drops those that begin with `_`."""
    legend = owner.legend(handles, ["label"] * len(labels), **options)
    for text, label in zip(legend.get_texts(), labels):
        text.set_text(label)


def figure_format(path: Path) -> str:
    """The format that a file's suffix asks for."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _METADATA:
        raise InputError(f"cannot save a figure as {path}: end its name in .pdf, .svg or .png")
    return kind


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PDF, SVG or PNG file, as the suffix says."""
    kind = figure_format(path)
    content = to_svg(figure).encode() if kind == "svg" else _render(figure, kind)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def to_svg(figure: Figure) -> str:
    """The figure as one `<svg>` element, which needs no other file."""
    document = _render(figure, "svg").decode()
    return _NOT_XML.sub("", document[document.index("<svg") :])


def _render(figure: Figure, kind: str) -> bytes:
    with _house_style():
        for axes in figure.axes:  # Tick labels get their text only when they are asked for.
            axes.get_xticklabels(which="both")
            axes.get_yticklabels(which="both")
        texts = figure.findobj(Text)
        families = families_for("".join(text.get_text() for text in texts))
        for text in texts:
            text.set_fontfamily(families)
        content = io.BytesIO()
        figure.savefig(content, format=kind, metadata=_METADATA[kind])
    return content.getvalue()


@contextmanager
def _house_style() -> Iterator[None]:
    logging.getLogger("fontTools").setLevel(logging.ERROR)  # It logs each table of a PDF's font.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # `families_for` gives one warning in place of these, which come for each character.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield
