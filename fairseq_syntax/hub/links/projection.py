"""Projects a span of one text onto the other, through the links between their words."""

from typing import NamedTuple

import numpy as np
import regex

from fairseq_syntax.hub.offsets import Span
from fairseq_syntax.text.languages import UNSPACED

CERTAIN = 100.0  # The weight of a link that is known. Others are about 1 at most.

_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\d+|\S", regex.V1)
# The places within a word as it is written, such as A320, 2,600 or well-known.
_JOINT = regex.compile(r"(?<=[\p{LC}\d])(?=[-.,:]?[\p{LC}\d])|(?<=[\p{LC}\d][-.,:'’])(?=\w)")
_THRESHOLD = 0.38  # The share of its links that a word needs in a span, to be worth taking in.
_EDGE_COST = 0.5  # Of an edge that is punctuation, or within a word, on one side only.


class Words:
    """Runs of letters, runs of digits, marks, and the characters of scripts without spaces."""

    def __init__(self, text: str) -> None:
        found = [*_WORD.finditer(text)]
        self.texts: list[str] = [word[0] for word in found]
        self.starts, self.ends = np.array([word.span() for word in found], int).reshape(-1, 2).T
        self.is_mark = np.array([not word[0].isalnum() for word in self.texts], bool)
        joints = (bool(_JOINT.match(text, word.start())) for word in found)
        self.is_joined = np.array([*joints, False])  # To the word before.

    def within(self, start: int, end: int) -> Span:
        """The range of the words that these characters touch."""
        return int(self.ends.searchsorted(start, "right")), int(self.starts.searchsorted(end))

    def span(self, first: int, stop: int) -> Span:
        return int(self.starts[first]), int(self.ends[stop - 1])


class Links(NamedTuple):
    """Three arrays [links]. A word is given by the offset of its first character."""

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, source: Words, target: Words) -> "Links":
        """Those of the `weights` [target, source] that matter to one of their two words."""
        best = np.minimum(weights.max(0, initial=0), weights.max(1, initial=0)[:, None])
        rows, columns = np.nonzero(weights > best / 100)
        return cls(source.starts[columns], target.starts[rows], weights[rows, columns])


class Projection:
    """From the words of the links' source to those of their target."""

    def __init__(self, links: Links, source: Words, target: Words) -> None:
        self.source, self.target = source, target
        order = links.source.argsort()
        links = Links(*(column[order] for column in links))
        self._firsts = links.source.searchsorted([*source.starts, np.inf])
        self._targets = (target.starts.searchsorted(links.target, "right") - 1).clip(0)
        totals = np.bincount(self._targets, links.weight, len(target.texts))
        self._shares = links.weight / totals[self._targets]
        self._stakes = np.where(totals >= CERTAIN, CERTAIN, 1)

    def reach(self, words: Span) -> Span | None:
        """The range of the target's words that these have links to."""
        targets = self._targets[slice(*self._firsts[[*words]])]
        return (int(targets.min()), int(targets.max()) + 1) if len(targets) else None

    def best_run(self, words: Span, room: Span, is_taken: np.ndarray | bool = False) -> Span:
        """The range of words in the `room` that has the highest sum of (share − threshold)."""
        (first, stop), (low, high), ours, theirs = words, room, self.source, self.target
        gains = np.where(is_taken, -1e9, self._gains(words, room, _THRESHOLD))
        sums, is_mark = np.append(0, gains.cumsum()), theirs.is_mark[low:high]
        opening = 1.0 * (theirs.is_joined[low:high] > ours.is_joined[first])
        closing = 1.0 * (theirs.is_joined[low + 1 : high + 1] > ours.is_joined[stop])
        before = sums[:-1] + _EDGE_COST * (opening + (is_mark != ours.is_mark[first]))
        after = sums[1:] - _EDGE_COST * (closing + (is_mark != ours.is_mark[stop - 1]))
        last = int((after - np.minimum.accumulate(before)).argmax())
        return low + int(before[: last + 1].argmin()), low + last + 1

    def cuts(self, words: Span, room: Span) -> np.ndarray:
        """For each gap of the `room`, its edges too: how well what precedes it matches `words`."""
        sums = np.append(0, self._gains(words, room, 0.5).cumsum())
        return sums - CERTAIN * self.target.is_joined[room[0] : room[1] + 1]

    def _gains(self, words: Span, room: Span, threshold: float) -> np.ndarray:
        own, (low, high) = slice(*self._firsts[[*words]]), room
        places = (self._targets[own] - low + 1).clip(0)
        shares = np.bincount(places, self._shares[own], high - low + 1)[1 : high - low + 1]
        return (shares - threshold) * self._stakes[low:high]
