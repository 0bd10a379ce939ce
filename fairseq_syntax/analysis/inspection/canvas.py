"""A sheet that grows with what is drawn on it, so that type keeps its size in a long sentence."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from fairseq_syntax.analysis.report.figures import new_figure
from fairseq_syntax.analysis.report.tables import visible
from fairseq_syntax.syntax.drawing import cells

WORD_SIZE, SMALL_SIZE = 10.0, 7.0
_LONGEST_LABEL = 40
_MARGIN, _BETWEEN_PANELS = 6, 22

Point = tuple[float, float]


class Canvas:
    """Lengths are in points. y runs downwards, and `top` is where the next panel may begin."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.top = self.width = 0.0

    def text(self, x: float, y: float, text: str, size: float = WORD_SIZE, **style: Any) -> None:
        """One line, centred on the point unless `ha` says otherwise."""
        style = {"ha": "center", "va": "baseline"} | style
        self.axes.text(x, y + 0.35 * size, shorten(text), size=size, **style)

    def path(self, start: Point, steps: Iterable[Sequence[Point]], **style: Any) -> None:
        """Each step is a line, or a Bézier curve if it has control points before its end."""
        points, codes = [start], [Path.MOVETO]
        for step in steps:
            points += step
            codes += [(Path.LINETO, Path.CURVE3, Path.CURVE4)[len(step) - 1]] * len(step)
        self.axes.add_artist(PathPatch(Path(points, codes), **{"fill": False} | style))

    def end_panel(self, right: float, bottom: float) -> None:
        self.width, self.top = max(self.width, right), bottom + _BETWEEN_PANELS


def draw_panels(panels: Iterable[Callable[[Canvas], None]], caption: str | None) -> Figure:
    """One figure, with each panel under the one before."""
    with new_figure(layout="none") as figure:
        canvas = Canvas(figure.add_axes((0, 0, 1, 1)))
        for draw in panels:
            draw(canvas)
        if caption:
            canvas.text(0, canvas.top, caption, ha="left")
            canvas.end_panel(text_width(caption), canvas.top + WORD_SIZE)
        right, bottom = canvas.width + _MARGIN, canvas.top - _BETWEEN_PANELS + _MARGIN
        canvas.axes.set(xlim=(-_MARGIN, right), ylim=(bottom, -_MARGIN), xticks=[], yticks=[])
        canvas.axes.set_axis_off()
        figure.set_size_inches((right + _MARGIN) / 72, (bottom + _MARGIN) / 72)
    return figure


def shorten(text: str) -> str:
    text = visible(text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def text_width(text: str, size: float = WORD_SIZE) -> float:
    """A wide character, which a fallback font will draw, is measured as an em dash."""
    text = "".join("—" if cells(c) == 2 else c for c in shorten(text))
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0]
