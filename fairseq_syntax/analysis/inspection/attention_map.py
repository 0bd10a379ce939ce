"""The decoder's attention as a heat map, under the output tree if there is one."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from fairseq_syntax.analysis.inspection.canvas import SMALL_SIZE, Canvas, text_width
from fairseq_syntax.analysis.report.figures import GREY
from fairseq_syntax.analysis.report.tables import format_table
from fairseq_syntax.syntax.drawing import parents_of
from fairseq_syntax.syntax.tree import ROOT

_ROW, _LEVEL, _NARROWEST, _PHRASE_SIZE, _BEND = 15, 21, 22, 8.5, 6
_WORDS = LinearSegmentedColormap.from_list("words", ["#F1F5F9", "#56A5D8", "#004C80"])
_PHRASES = LinearSegmentedColormap.from_list("phrases", ["#FBF5EC", "#F0A63C", "#A84A00"])
_BRANCH = {"color": "#9AA0A8", "linewidth": 0.9}


@dataclass(frozen=True)
class Step:
    """A token or node that the decoder wrote. Outside a tree, its depth is 0."""

    label: str
    depth: int = 0
    is_phrase: bool = False
    tag: str = ""  # For a word's first piece.


@dataclass(frozen=True)
class AttentionMap:
    """`weights` [N, S] is the attention of each of the N steps over the S source tokens."""

    source: list[str]
    steps: list[Step]
    weights: np.ndarray

    def table(self) -> str:
        rows = [
            ("| " * (step.depth - 1) + step.label, self.source[row.argmax()], float(row.max()))
            for step, row in zip(self.steps, self.weights)
        ]
        return format_table(["Output", "Attends most to", "Weight"], rows)

    def draw(self, canvas: Canvas) -> None:
        """Each step has a column of its own, in written order."""
        left = max(map(text_width, [*self.source, ROOT])) + 8
        edges = [*accumulate(map(_column_width, self.steps), initial=left)]
        centres = [(a + b) / 2 for a, b in pairwise(edges)]
        top = canvas.top + 15
        if depth := max(step.depth for step in self.steps):
            top += depth * _LEVEL + 12
            self._draw_tree(canvas, centres, left, top)
        for step, x in zip(self.steps, centres):
            if not step.is_phrase:
                canvas.text(x, top - 9, step.label)
                canvas.text(x, top - 21, step.tag, SMALL_SIZE, color=GREY)
        rows = top + _ROW * np.arange(len(self.source) + 1)
        for token, y in zip(self.source, rows):
            canvas.text(left - 6, y + _ROW / 2, token, ha="right")
        for step, weights, sides in zip(self.steps, self.weights, pairwise(edges)):
            colours = _PHRASES if step.is_phrase else _WORDS
            column = canvas.axes.pcolormesh(sides, rows, weights[:, None], cmap=colours)
            column.set(clim=(0, 1), edgecolor="white", linewidth=1)
        right = _draw_scale(canvas, left, rows[-1] + 12, bool(depth))
        canvas.end_panel(max(edges[-1], right), rows[-1] + 18)

    def _draw_tree(self, canvas: Canvas, centres: list[float], left: float, bottom: float) -> None:
        """A branch runs right along its phrase's level, and turns down into the child's column."""
        levels = [canvas.top + 6 + step.depth * _LEVEL for step in self.steps]
        canvas.text(left - 6, canvas.top + 6, ROOT, _PHRASE_SIZE, ha="right", color=GREY)
        parents = parents_of([step.depth for step in self.steps])
        for step, parent, x, y in zip(self.steps, parents, centres, levels):
            above, end = y - _LEVEL, y if step.is_phrase else bottom - (27 if step.tag else 17)
            turn = [[(x - _BEND, above)], [(x, above), (x, above + _BEND)], [(x, end)]]
            canvas.path((centres[parent] if parent >= 0 else left - 3, above), turn, **_BRANCH)
            if step.is_phrase:
                canvas.path((x, y), [[(x, bottom - 1)]], color=_PHRASES(0.5), linestyle=(0, (1, 2)))
                box = {"boxstyle": "round,pad=0.25,rounding_size=0.45", "linewidth": 0.8}
                box |= {"facecolor": _PHRASES(0.1), "edgecolor": _PHRASES(0.55)}
                canvas.text(x, y, step.label, _PHRASE_SIZE, color=_PHRASES(1.0), bbox=box)


def _column_width(step: Step) -> float:
    label = text_width(step.label, _PHRASE_SIZE) if step.is_phrase else text_width(step.label)
    return max(label + 8, text_width(step.tag, SMALL_SIZE) + 8, _NARROWEST)


def _draw_scale(canvas: Canvas, x: float, y: float, has_phrases: bool) -> float:
    """The colour bars, from left to right. Returns where they end."""
    bars = {"attention of words": _WORDS, "of phrases": _PHRASES}
    for name, colours in (bars if has_phrases else {"the decoder's attention": _WORDS}).items():
        canvas.text(x, y, f"{name}   0", SMALL_SIZE, ha="left", color=GREY)
        x += text_width(f"{name}   0", SMALL_SIZE) + 4
        shades = np.linspace(0, 1, 11)[None]
        canvas.axes.pcolormesh(np.linspace(x, x + 55, 12), [y - 3, y + 3], shades, cmap=colours)
        canvas.text(x + 58, y, "1", SMALL_SIZE, ha="left", color=GREY)
        x += 78
    return x
