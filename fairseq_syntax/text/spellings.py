"""Finds a parser's word in the raw line, however a tokeniser has spelt it."""

import html
import re
import unicodedata
from functools import lru_cache

from fairseq_syntax.syntax.tree import escape

_DOUBLE_QUOTES = ('"', "“", "”", "„", "«", "»")
_SINGLE_QUOTES = ("'", "‘", "’", "‚")
# What treebanks write, and what the text may have had there. The first is the plainest.
_ORIGINALS = {
    "``": _DOUBLE_QUOTES + _SINGLE_QUOTES,
    "''": _DOUBLE_QUOTES + _SINGLE_QUOTES,
    "`": _SINGLE_QUOTES + _DOUBLE_QUOTES,
    "'": _SINGLE_QUOTES + _DOUBLE_QUOTES,
    "--": ("--", "—", "–"),
    "...": ("...", "…"),
}
_BRACKETS = {"LRB": "(", "RRB": ")", "LSB": "[", "RSB": "]", "LCB": "{", "RCB": "}"}
_ESCAPE = re.compile(
    r"(?P<entity>&(?:\w+|#[0-9]+|#x[0-9a-fA-F]+);)|@(?P<joiner>[-.,/])@|\\(?P<slashed>[/*])"
    rf"|(?P<mark>[-*_#])(?P<bracket>(?i:{'|'.join(_BRACKETS)}))(?P=mark)"
)
_LONGEST_GAP = 3  # Characters that the line may have between two of a word's letters.


def plainest(word: str) -> str:
    """The word as the text most likely had it."""
    return _ORIGINALS.get(word, [_unescape(word)])[0]


def find_spelling(word: str, line: str, position: int) -> int:
    """Where `word` ends, if it is the next thing in the line but for escapes, width and case."""
    while line[position : position + 1].isspace() and not line.startswith(word, position):
        position += 1
    if line.startswith(word, position):
        return position + len(word)
    plain = _unescape(word)
    for spelling in (*_ORIGINALS.get(plain, ()), plain, plain.replace("'", "’"), escape(word)):
        found = line[position : position + len(spelling)]
        if [*map(_fold, found)] == [*map(_fold, spelling)] and " " not in found:
            return position + len(spelling)
    return 0


def find_letters(word: str, line: str, position: int) -> int:
    """Where the word's letters and digits end, if they come next, whatever lies between them.

    So `Nông_dân` is found as `Nông dân`, and `1/2` as `½`.
    """
    plain = _unescape(word)
    wanted, gap, found = letters(plain), 0, 0
    while line[position : position + 1].isspace():
        position += 1
    if not wanted or (letters(plain[0]) and not letters(line[position : position + 1])):
        return 0
    for end in range(position + 1, len(line) + 1):
        own = letters(line[end - 1])
        gap = 0 if own else gap + 1
        if gap > _LONGEST_GAP or not wanted.startswith(own, found):
            break
        if (found := found + len(own)) == len(wanted):
            return end
    return 0


def letters(text: str) -> str:
    """Its letters, accents and digits, in one case and one width."""
    return "".join(c for c in "".join(map(_fold, text)) if unicodedata.category(c)[0] in "LMN")


@lru_cache(10_000)
def _fold(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    return character if character.isspace() else unicodedata.normalize("NFKC", character).casefold()


def _unescape(word: str) -> str:
    def original(match: re.Match[str]) -> str:
        if match["entity"]:
            return html.unescape(match[0])
        return match["joiner"] or match["slashed"] or _BRACKETS[match["bracket"].upper()]

    return _ESCAPE.sub(original, word) or word
