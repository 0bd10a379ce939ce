"""Text that has been tokenised or cut into pieces, and the way back to natural text.

A piece's *spelling* is the text that it stands for, after a space if the tokens have one there.
"""

import codecs
import html
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from fairseq_syntax.io.lines import split_words
from fairseq_syntax.text.spacing import detokenise

SPACE = "▁"
BPE_KINDS = ("subword_nmt", "fastbpe", "sentencepiece")

_BYTE = re.compile("<0x([0-9A-F]{2})>")
_MOSES_MARK = re.compile(r"&(?:amp|lt|gt|apos|quot|#124|#91|#93);| @-@(?: |$)")
_BPE_MARK = re.compile(r"\S@@ \S")
_BPE_SHARE = 0.02  # Fewer lines with the mark than this are taken for text that happens to hold it.


def spell_pieces(pieces: Sequence[str], bpe: str | None, separator: str = "@@") -> list[str]:
    """The spellings of a sentence's pieces, or of its whole tokens if `bpe` is None."""
    if bpe == "sentencepiece":
        return _spell_sentencepiece(pieces)
    spellings, space = [], " "
    for piece in pieces:
        goes_on = bool(bpe) and piece.endswith(separator)
        spellings.append(space + (piece[: -len(separator)] if goes_on else piece))
        space = "" if goes_on else " "
    return spellings


def _spell_sentencepiece(pieces: Sequence[str]) -> list[str]:
    """A character that was cut into bytes is spelt by the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    spellings = []
    for piece in pieces:
        if byte := _BYTE.fullmatch(piece):
            piece = re.sub(r"\s", " ", decoder.decode(bytes.fromhex(byte[1])))
        else:
            decoder.reset()
        spellings.append(piece.replace(SPACE, " "))
    return spellings


def join_bytes(line: str) -> str:
    """Text in which --post-process has left SentencePiece's bytes, as in `caf<0xC3><0xA9>`."""

    def decoded(run: re.Match[str]) -> str:
        return bytes.fromhex("".join(_BYTE.findall(run[0]))).decode(errors="replace")

    return re.sub(f"(?:{_BYTE.pattern}){{2,}}", decoded, line)


def without_moses_marks(spellings: list[str]) -> list[str]:
    """Undo `&apos;` and `@-@`. A mark that BPE has cut up is spelt by its last piece."""
    text = "".join(spellings)
    if not (marks := [*_MOSES_MARK.finditer(text)]):
        return spellings
    characters = [*text]
    for mark in marks:
        last = mark.start() + len(mark[0].rstrip()) - 1
        characters[mark.start() : mark.end()] = [""] * len(mark[0])
        characters[last] = "-" if "@" in mark[0] else html.unescape(mark[0])
    ends = [*accumulate(map(len, spellings))]
    return ["".join(characters[start:end]) for start, end in zip([0, *ends], ends)]


def share_out(spellings: Sequence[str], words: Sequence[str]) -> list[int]:
    """For each piece, the word in which it begins, found by counting all characters but spaces."""
    ends = [*accumulate(map(count_characters, words))]
    starts = accumulate(map(count_characters, spellings), initial=0)
    return [min(bisect_right(ends, start), len(ends) - 1) for start, _ in zip(starts, spellings)]


def count_characters(text: str) -> int:
    """The length of text without its spaces, which no way of cutting it changes."""
    return len("".join(text.split()))


@dataclass(frozen=True)
class Cutting:
    """How a file's lines were cut. The fields are fairseq's flags."""

    bpe: str | None = None
    tokenizer: str | None = None

    @classmethod
    def guess(
        cls, lines: Sequence[str], bpe: str | None = None, tokenizer: str | None = None
    ) -> "Cutting":
        """By the marks in the lines, where no flag is given. A flag may be `none`.

        Text that has no marks is taken as it is.
        """
        filled = [*filter(None, lines)]
        if not bpe and sum(line.startswith(SPACE) for line in filled) > len(filled) / 2:
            bpe = "sentencepiece"
        elif not bpe and sum(map(has_bpe_marks, filled)) > _BPE_SHARE * len(filled):
            bpe = "subword_nmt"
        bpe = None if bpe == "none" else bpe
        tokens = [cls(bpe).undo(line) for line in filled]
        if not tokenizer and (bpe or any(map(has_moses_marks, tokens))) and is_tokenised(tokens):
            tokenizer = "moses"
        return cls(bpe, None if tokenizer == "none" else tokenizer)

    def flags(self) -> str:
        return " ".join(f"--{name} {value}" for name, value in vars(self).items() if value)

    def undo(self, line: str, language: str | None = None) -> str:
        """The natural text or, without a language, the plain tokens."""
        if self == Cutting():
            return line
        spellings = spell_pieces(split_words(line), self.bpe)
        if not self.tokenizer:
            return "".join(spellings).strip()
        tokens = split_words("".join(without_moses_marks(spellings)))
        return detokenise(tokens, language) if language else " ".join(tokens)


def has_bpe_marks(line: str) -> bool:
    return bool(_BPE_MARK.search(line))


def has_moses_marks(line: str) -> bool:
    return bool(_MOSES_MARK.search(line))


def is_tokenised(lines: Sequence[str]) -> bool:
    """Whether most of the lines that end in a full stop have a space before it."""
    ends = [line[-2:] for line in lines if line.endswith(".")]
    return ends.count(" .") > len(ends) / 2
