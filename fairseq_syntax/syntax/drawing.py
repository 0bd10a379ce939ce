"""Draws a tree as SVG, with no library. The type is monospaced, so its width is known."""

import html
import re
import unicodedata
from collections.abc import Sequence

_CELL, _ROW, _GAP = 8, 36, 14  # In pixels: a character, a level, and the room between neighbours.
_PHRASE, _TAG, _WORD, _BRANCH = "#B35900", "#6B7078", "#0072B2", "#A9AEB5"
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def cells(text: str) -> int:
    """The columns that text takes in monospaced type: two for 猫, none for a combining accent."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def parents_of(depths: Sequence[int]) -> list[int]:
    """Each node's parent, given the depths in written order. A node that has none gets -1."""
    latest: dict[int, int] = {}
    parents = []
    for index, depth in enumerate(depths):
        parents.append(latest.get(depth - 1, -1))
        latest[depth] = index
    return parents


def draw_svg(nodes: Sequence[tuple[int, str, str | None]]) -> str:
    """An `<svg>` element of (depth, label, word) nodes in written order, from a root at depth 0."""
    parents = parents_of([depth for depth, _, _ in nodes])
    places, width = _place(nodes, parents)
    tag_row = max(depth for depth, _, _ in nodes) * _ROW + 20
    parts = []
    for (depth, label, word), parent, x in zip(nodes, parents, places):
        y = depth * _ROW + 20
        if parent >= 0:
            stem = "" if word is None else f"V{tag_row - 14}"
            branch = f"M{places[parent]:.1f} {y - _ROW + 5}L{x:.1f} {y - 14}{stem}"
            parts.append(f'<path d="{branch}" fill="none" stroke="{_BRANCH}"/>')
        if word is None:
            parts.append(_text(label, x, y, _PHRASE))
        else:
            parts += [_text(label, x, tag_row, _TAG), _text(word, x, tag_row + 19, _WORD)]
    size = f'width="{width}" height="{tag_row + 30}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {tag_row + 30}" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13" '
        f'text-anchor="middle"><rect {size} fill="white"/>{"".join(parts)}</svg>'
    )


def _place(
    nodes: Sequence[tuple[int, str, str | None]], parents: list[int]
) -> tuple[list[float], int]:
    """Each node's centre, and the whole width. A label stays within the room of its subtree."""
    own = [_CELL * max(cells(label), cells(word or "")) + _GAP for _, label, word in nodes]
    below = [0] * len(nodes)
    for index in range(len(nodes) - 1, 0, -1):
        below[parents[index]] += max(own[index], below[index])
    room = [*map(max, own, below)]

    lefts, free = [0.0], [(room[0] - below[0]) / 2]  # `free` is where a node's next child begins.
    for index, parent in enumerate(parents[1:], 1):
        lefts.append(free[parent])
        free.append(free[parent] + (room[index] - below[index]) / 2)
        free[parent] += room[index]

    places = [0.0] * len(nodes)
    children: list[list[float]] = [[] for _ in nodes]
    for index in reversed(range(len(nodes))):
        first, last = lefts[index] + own[index] / 2, lefts[index] + room[index] - own[index] / 2
        ends = children[index] or [first]
        places[index] = min(max((ends[0] + ends[-1]) / 2, first), last)
        children[parents[index]].append(places[index])
    return places, room[0]


def _text(text: str, x: float, y: int, colour: str) -> str:
    content = html.escape(_NOT_XML.sub("\ufffd", text))
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}">{content}</text>'
