"""Which pieces must stay in the word before them.

A treebank rarely begins a word in the middle of letters. Where it does, as in `does|n't`, the rest
of those letters is a *clitic*.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate

import regex

from fairseq_syntax.text.languages import UNSPACED

ENGLISH_CLITICS = ("n't", "not", "na", "ta")

# Treebanks in these scripts cut freely between letters.
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}\u30fc\p{{Hangul}}\p{{Arabic}}\p{{Hebrew}}]]"
_INSIDE = regex.compile(rf"(?<={_LETTER}){_LETTER}(?:['’]?{_LETTER}){{0,30}}", regex.VERSION1)


def find_clitics(sentences: Iterable[Sequence[str]]) -> list[str]:
    """From the spaced words of some trees."""
    return sorted({rest for words in sentences for rest in _rests(words) if rest})


def find_joins(spellings: Sequence[str], clitics: Collection[str]) -> list[bool]:
    """For each of a sentence's pieces, whether it goes on with the word of the one before."""
    # A piece that spells nothing is the first part of a character or of an escape.
    return [
        before == "" or bool(rest and rest not in clitics)
        for before, rest in zip([" ", *spellings], _rests(spellings))
    ]


def _rests(spellings: Sequence[str]) -> Iterator[str]:
    """For each that begins in the middle of letters, the rest of them."""
    text = "".join(spellings)
    for start, _ in zip(accumulate(map(len, spellings), initial=0), spellings):
        found = _INSIDE.match(text, start)
        yield found[0].lower().replace("’", "'") if found else ""
