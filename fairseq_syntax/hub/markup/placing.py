"""Puts a line's tags around the words that translate their content."""

from dataclasses import dataclass, field

import numpy as np

from fairseq_syntax.hub.links.projection import Projection
from fairseq_syntax.hub.markup.reading import Line
from fairseq_syntax.hub.offsets import Span


@dataclass(eq=False)
class _Element:
    """A pair of tags, or a lone one. `words` and `run` are ranges of words, before and after."""

    opening: str
    words: Span
    follows_word: bool = False
    closing: str = ""
    run: Span = (0, 0)
    children: list["_Element"] = field(default_factory=list, repr=False)


def place_tags(line: Line, projection: Projection, size: int) -> list[tuple[int, str]]:
    """Each tag after its offset in the translation, which has `size` characters. They nest."""
    root, target = _elements(line, projection), projection.target
    root.run = 0, len(target.texts)
    starts, ends = [*target.starts.tolist(), size], [0, *target.ends.tolist()]
    placed, offset = [], 0
    stack: list[tuple[_Element | str, int]] = [(root, size)]  # With the end of the room for each.
    while stack:
        element, limit = stack.pop()
        if isinstance(element, str):
            placed.append((offset := limit, element))
            continue
        first, stop = element.run
        start = ends[first] if first == stop and element.follows_word else starts[first]
        offset = 0 if element is root else min(max(start, offset), limit)
        placed.append((offset, element.opening))
        end = size if element is root else max(offset, ends[stop])
        _share_out(element, projection)
        children = sorted(element.children, key=lambda child: child.run)
        stack.append((element.closing, end))
        stack += [(child, end) for child in reversed(children)]
    return placed


def _elements(line: Line, projection: Projection) -> _Element:
    source = projection.source
    path = [(_Element("", (0, len(source.texts))), 0)]
    for offset, tag in line.tags:
        written = line.given[tag.start : tag.end]
        if tag.closes:
            element, start = path.pop()
            element.closing = written
            element.words = source.within(start, offset) if start < offset else element.words
            continue
        gap = int(source.starts.searchsorted(offset))
        element = _Element(written, (gap, gap), bool(line.text[offset - 1 : offset].strip()))
        path[-1][0].children.append(element)
        if tag.opens:
            path.append((element, offset))
    return path[0][0]


def _share_out(parent: _Element, projection: Projection) -> None:
    """Give each child its run. The shortest choose first, and those without words keep in order."""
    low, high = parent.run
    is_taken, is_within = np.zeros(high - low, bool), np.zeros(high - low + 1, bool)
    served = set()
    for child in sorted(parent.children, key=lambda child: child.words[1] - child.words[0]):
        if child.words[0] == child.words[1] or is_taken.all():
            continue
        if child.words == parent.words and not is_taken.any():
            child.run = parent.run
        else:
            child.run = projection.best_run(child.words, parent.run, is_taken)
        first, stop = child.run[0] - low, child.run[1] - low
        is_taken[first:stop] = is_within[first + 1 : stop] = True
        served.add(child)
    gap = 0
    for child in (child for child in parent.children if child not in served):
        if child.words[0] >= parent.words[1]:
            gap = high - low
        elif child.words[0] > parent.words[0]:
            scores = projection.cuts((parent.words[0], child.words[0]), parent.run)
            gap += int(np.where(is_within, -np.inf, scores)[gap:].argmax())
        child.run = low + gap, low + gap
