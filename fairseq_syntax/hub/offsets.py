"""Finds pieces and words in a text, by the offsets of their characters."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

Span = tuple[int, int]


def locate(parts: Iterable[str], text: str) -> list[Span]:
    """The span of each of the consecutive parts that spell a text.

    They may differ from it in spaces, case and Unicode normalisation, as a tokeniser's output does.
    A part that spells nothing has an empty span where the next one begins.
    """
    offsets = [offset for offset, size in enumerate(map(_size, text)) for _ in range(size)]
    ends = accumulate((sum(map(_size, part)) for part in parts), initial=0)
    spans = []
    for start, end in pairwise(ends):
        own = offsets[start:end]
        first = offsets[start] if start < len(offsets) else len(text)
        spans.append((first, own[-1] + 1 if own else first))
    return spans


def renumber_words(old: str, new: str, moved: Sequence[Span]) -> list[range]:
    """For each word between the spaces of `old`, the words of `new` that it has become.

    Args:
        moved: the span in `new` of each character of `old`.
    """
    begins = (not here.isspace() and before.isspace() for before, here in pairwise(f" {new}"))
    counts = [*accumulate(begins, initial=0)]
    words = []
    for word in re.finditer(r"\S+", old):
        start, end = moved[word.start()][0], moved[word.end() - 1][1]
        start = end - len(new[start:end].lstrip())
        words.append(range(counts[start + 1] - 1, counts[end]) if start < end else range(0))
    return words


@lru_cache(10_000)
def _size(character: str) -> int:
    """The length of its decomposed form, less the spaces and controls that tokenisers drop."""
    parts = unicodedata.normalize("NFKD", character.casefold())
    return sum(not (c.isspace() or unicodedata.category(c) in ("Cc", "Cf")) for c in parts)
