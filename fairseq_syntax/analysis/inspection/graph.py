"""A dependency graph, drawn once for each layer of GAT with that layer's attention."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from fairseq_syntax.analysis.inspection.canvas import SMALL_SIZE, Canvas, text_width
from fairseq_syntax.analysis.report.figures import GREY, PALETTE
from fairseq_syntax.analysis.report.tables import format_table

_BAR, _BAR_HEIGHT, _LEVEL, _NARROWEST = 26, 4, 17, 42
_ITSELF, _HEAD, _DEPENDENTS = "#B4B9C0", PALETTE[1], PALETTE[0]
_KEY = {"itself": _ITSELF, "its head": _HEAD, "its dependents": _DEPENDENTS}


@dataclass(frozen=True)
class GraphWeights:
    """The graph that GAT read. Heads count from 1, and 0 is the root.

    Attributes:
        edges: "parse", or the control that replaced it, which has no relations.
        weights: [layers, W, W], the mean over GAT's heads. Row i is word i's, and sums to 1.
    """

    edges: str
    words: list[str]
    heads: list[int]
    relations: list[str]
    weights: np.ndarray

    def table(self) -> str:
        headers = ["Word", "Head", "Relation"]
        for layer in range(1, len(self.weights) + 1):
            headers += [f"Layer {layer}: itself", "head", "dependents"]
        rows = []
        for word, head in enumerate(self.heads):
            rows.append([self.words[word], self.words[head - 1] if head else None])
            rows[-1].append(self.relations[word])
            dependents = np.equal(self.heads, word + 1)
            for row in self.weights[:, word]:
                to_dependents = row[dependents].sum() if dependents.any() else None
                rows[-1] += [row[word], row[head - 1] if head else None, to_dependents]
        return format_table(headers, rows)

    def draw(self, canvas: Canvas) -> None:
        """Over each word lies a bar, its attention, which is shared out among its edges."""
        widths = (
            max(text_width(word) + 10, text_width(relation, SMALL_SIZE) + 28, _NARROWEST)
            for word, relation in zip(self.words, self.relations)
        )
        sides = [*accumulate(widths, initial=0.0)]
        centres = [(a + b) / 2 for a, b in pairwise(sides)]
        levels = self._levels()
        control = "" if self.edges == "parse" else f", over {self.edges} edges"
        for number, weights in enumerate(self.weights, 1):
            canvas.text(0, canvas.top + 4, f"GAT layer {number}{control}", 9, ha="left", color=GREY)
            base = canvas.top + 20 + _LEVEL * max(levels.values(), default=0)
            shares = [
                self._draw_word(canvas, i, x, base, weights[i]) for i, x in enumerate(centres)
            ]
            for word, level in levels.items():
                head = self.heads[word] - 1
                ends, height = (shares[word][head], shares[head][word]), _LEVEL * level
                _draw_ribbon(canvas, *ends, base, height)
                if relation := self.relations[word]:
                    label = f"← {relation}" if word < head else f"{relation} →"
                    canvas.text(float(np.mean(ends)), base - height - 6, label, SMALL_SIZE)
            right = _draw_key(canvas, base + 34) if number == len(self.weights) else 0
            canvas.end_panel(max(sides[-1], right), base + (38 if right else 12))

    def _levels(self) -> dict[int, int]:
        """For each word that has a head, a height that clears the arcs under its own."""
        spans = {i: sorted((i, head - 1)) for i, head in enumerate(self.heads) if head}
        reached, levels = np.zeros(len(self.words), dtype=int), {}
        for word, (first, last) in sorted(spans.items(), key=lambda arc: arc[1][1] - arc[1][0]):
            levels[word] = reached[first:last] = int(reached[first:last].max()) + 1
        return levels

    def _draw_word(
        self, canvas: Canvas, word: int, x: float, y: float, weights: np.ndarray
    ) -> dict[int, tuple[float, float]]:
        """Returns the part of the bar that each neighbour gets. The farthest lie innermost."""
        canvas.text(x, y + _BAR_HEIGHT + 9, self.words[word])
        colours = {i: _DEPENDENTS for i, head in enumerate(self.heads) if head == word + 1}
        colours |= {word: _ITSELF} | ({self.heads[word] - 1: _HEAD} if self.heads[word] else {})
        order = sorted(colours, key=lambda other: (np.sign(other - word), -other))
        shares = dict(zip(order, pairwise(accumulate(_BAR * weights[order], initial=x - _BAR / 2))))
        for other, (left, right) in shares.items():
            corners = [[(right, y)], [(right, y + _BAR_HEIGHT)], [(left, y + _BAR_HEIGHT)]]
            canvas.path((left, y), corners, fill=True, color=colours[other], linewidth=0)
        return shares


def _draw_ribbon(
    canvas: Canvas,
    at_word: tuple[float, float],
    at_head: tuple[float, float],
    y: float,
    rise: float,
) -> None:
    """An arch in two halves, each as wide at its foot as the attention of the word there."""
    middle, top = float(np.mean([at_word, at_head])), y - rise
    for foot, colour in ((at_word, _HEAD), (at_head, _DEPENDENTS)):
        inner, outer = sorted(foot, key=lambda x: abs(x - middle))
        up = [(outer, top - 1), (outer, top - 1), (middle, top - 1)]
        down = [(inner, top + 1), (inner, top + 1), (inner, y)]
        style = {"fill": True, "facecolor": colour, "edgecolor": "none", "alpha": 0.55}
        canvas.path((outer, y), [up, [(middle, top + 1)], down], **style)


def _draw_key(canvas: Canvas, y: float) -> float:
    """Returns where it ends."""
    lead = "share of a word's attention that goes to"
    canvas.text(0, y, lead, SMALL_SIZE, ha="left", color=GREY)
    x = text_width(lead, SMALL_SIZE) + 10
    for name, colour in _KEY.items():
        canvas.path((x, y), [[(x + 10, y)]], color=colour, linewidth=_BAR_HEIGHT)
        canvas.text(x + 14, y, name, SMALL_SIZE, ha="left", color=GREY)
        x += text_width(name, SMALL_SIZE) + 26
    return x
