"""Gives the terms in an output the spelling that they were asked for in.

The search knows only their ids, which lose unknown characters, and may lose case and spacing.
"""

from collections.abc import Sequence
from itertools import chain

import regex

from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.hub.offsets import Span, locate
from fairseq_syntax.hub.translation import Translation

_SPACED_LETTER = r"[\p{LC}0-9]"


def respell(
    result: Translation, ids: list[int], spans: list[Span], terms: Sequence[str], codec: TextCodec
) -> Translation:
    """`ids` are the output's pieces, and `spans` their places in its text."""
    characters, free = [*result.text], [*ids]
    for term in sorted(terms, key=len, reverse=True):
        pieces = [*chain(*codec.cut(codec.split(term)))]
        wanted = [piece.id for piece in pieces]
        places = (n for n in range(len(ids)) if wanted and free[n : n + len(wanted)] == wanted)
        if (first := next(places, None)) is None:
            continue
        free[first : first + len(wanted)] = [-1] * len(wanted)
        ends = [end for _, end in locate((piece.spelling for piece in pieces[:-1]), term)]
        done, written = spans[first][0], 0
        for (start, end), upto in zip(spans[first:], [*ends, len(term)]):
            if start < end:
                characters[done:end] = [""] * (end - done)
                characters[start], done, written = term[written:upto], end, upto
    result = result.respelt(characters)
    for term in terms:
        # With `@@` pieces, a search may have met the term in the middle of a word.
        apart = f"(?<!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, term) else ""
        if not regex.search(apart + regex.escape(term), result.text):
            result = result.marked(f"no word of the output begins the term {term!r}")
    return result
