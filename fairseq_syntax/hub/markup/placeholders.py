"""Numbers stand in for placeholders while the model translates."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count

import numpy as np
import regex

from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.hub.links.projection import CERTAIN, Links, Projection, Words
from fairseq_syntax.hub.markup.reading import Line
from fairseq_syntax.hub.offsets import Span
from fairseq_syntax.hub.translation import Translation

NUMBER = re.compile(r"\d+")
_SPARE = re.compile(r"(\d+)(?:(?:st|nd|rd|th)\b)?|<unk>")
_GLUED = regex.compile(r"[\p{LC}\d<>]")
_LINKED = 0.1  # The least weight of the links from a stand-in to what it has become.
_BY_POSITION = re.compile(r"%(?!\d+\$|[({%])|\{[:!}]|</?\d")
_REORDERED = "the placeholders keep their order, against the translation's; number them, as %1$s"


def rank_stand_ins(vocabularies: Vocabularies) -> list[str]:
    """Numbers that are seldom written as words, with the fewest pieces first."""
    numbers = [str(number) for number in range(21, 100) if number % 10]
    codecs = vocabularies.source, vocabularies.target
    return sorted(numbers, key=lambda number: sum(len(codec.line(number)) for codec in codecs))


def free_stand_ins(ranked: list[str], texts: list[str]) -> Iterator[str]:
    """Those that none of the texts has, whether or not a tag parts its digits."""
    text = " ".join(texts)
    used = {*NUMBER.findall(f"{text} {re.sub('<[^<>]*>', '', text)}")}
    yield from (number for number in chain(ranked, map(str, count(101))) if number not in used)


def settle(result: Translation, source: str, line: Line, is_given: bool) -> Translation:
    """A sentence's translation with each stand-in of its `source` once, and linked to that.

    A translation that the user gave keeps its words.
    """
    own = {x[0]: x.start() for x in NUMBER.finditer(source) if x[0] in line.placeholders}
    if not is_given:
        result = _with_each_once(result, source, own, line)
    assert result.links
    places = [(own[x[0]], x.start()) for x in NUMBER.finditer(result.text) if x[0] in own]
    if source.endswith(".") and result.text.endswith("."):  # It may be ours, and have no link.
        places.append((len(source) - 1, len(result.text) - 1))
    sources, targets = np.array(places, int).reshape(-1, 2).T
    links, known = result.links, (sources, targets, np.full(len(places), CERTAIN))
    links = links._replace(weight=links.weight / np.where(np.isin(links.source, sources), 1e3, 1))
    return replace(result, links=Links(*map(np.append, links, known)))


def _with_each_once(
    result: Translation, source: str, own: dict[str, int], line: Line
) -> Translation:
    """`own` has the offset in the `source` of each of its stand-ins."""
    text, links, characters = result.text, result.links, [*result.text.ljust(1)]
    assert links

    def write(new: str, start: int, end: int) -> None:
        before = " " if new and _GLUED.match(text[start - 1 : start]) else ""
        after = " " if _GLUED.match(text, end) else ""
        characters[start:end] = [before + new + after, *[""] * (end - start - 1)]

    # A stand-in that was not copied has mostly become another number, or <unk>.
    numbers = {*NUMBER.findall(source)} - own.keys()
    spare = {x.span(): x[1] for x in _SPARE.finditer(text) if x[1] not in numbers}
    slots: dict[str, Span] = {}
    for number in sorted(own, key=lambda number: number not in spare.values()):
        is_from = links.source == own[number]
        sums = np.bincount(links.target[is_from] + 1, links.weight[is_from], len(text) + 1).cumsum()
        linked = {(start, end): sums[end] - sums[start] for start, end in spare}
        spans = [span for span in spare if spare[span] == number]
        if spans := spans or [span for span in spare if linked[span] > _LINKED]:
            slots[number] = max(spans, key=linked.__getitem__)
            del spare[slots[number]]
    ordered = [number for number in own if _BY_POSITION.match(line.placeholders[number])]
    copied = [slots[x] for x in ordered if x in slots and text[slice(*slots[x])] == x]
    if lost := [number for number in own if number not in slots]:
        projection = Projection(links, Words(source), words := Words(text))
        for number in lost:
            before = projection.source.within(0, own[number])
            gap = projection.cuts(before, (0, len(words.texts))).argmax()
            slots[number] = (offset := int(words.ends[gap - 1]) if gap else 0, offset)
    slots |= zip(ordered, sorted(slots[number] for number in ordered))

    # Nothing else that the model wrote may pass for a placeholder, or for a part of one.
    strays = {*line.placeholders.values(), *(mark for mark in "%{}" if mark not in source)}
    for stray in sorted(filter(text.__contains__, strays), key=len):
        for found in re.finditer(re.escape(stray), text):
            write("", *found.span())
    for span in (span for span in spare if spare[span] in line.placeholders):
        write("", *span)
    for number, (start, end) in slots.items():
        if start < end:
            write(number, start, end)
    for number in own:
        if 0 < (offset := slots[number][0]) == slots[number][1]:
            characters[offset - 1] += f" {number}{' ' if _GLUED.match(text, offset) else ''}"
    characters[0] = " ".join([*(x for x in own if slots[x] == (0, 0)), characters[0]])
    if source.endswith(tuple(f"{number}." for number in own)) and text[-1:].isdigit():
        characters[-1] += "."  # The model took it for an ordinal's.
    result = replace(result, text=text or " ").respelt(_tidy(characters))
    return result.marked(_REORDERED if copied != sorted(copied) else None)


def _tidy(characters: list[str]) -> list[str]:
    """Without the outer and the doubled spaces that deletions and insertions have left."""
    tidy, is_spaced = [], True
    last = max((offset for offset, own in enumerate(characters) if own.strip()), default=0)
    for offset, own in enumerate(characters):
        own = re.sub(" +", " ", own.lstrip(" ") if is_spaced else own)
        tidy.append(own.rstrip(" ") if offset >= last else own)
        is_spaced = own.endswith(" ") if own else is_spaced
    return tidy
