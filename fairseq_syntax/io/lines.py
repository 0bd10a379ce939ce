"""What a line and a word are, for every reader.

Only LF ends a line. Only spaces, tabs and CRs separate words, so a no-break space, a form feed,
U+0085 and U+2028 are ordinary characters.
"""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError

SPACES = " \t\r\n"
MAX_LINE_BYTES = 1_000_000
MAX_SKIPPED_BYTES = 100 * MAX_LINE_BYTES
MAX_WORDS = 5_000
MAX_TOKENS = 20_000  # Pieces, in a source or a given translation.

_READ_CHARACTERS = MAX_LINE_BYTES + len("\ufeff\r\n") + 1
_BAD_BYTE = re.compile("[\ud800-\udfff]")  # As Python keeps one that is not UTF-8.
_WORD = re.compile(f"[^{SPACES}]+")


def split_words(line: str) -> list[str]:
    """The runs of characters between spaces."""
    return _WORD.findall(line)


def check_length(words: int) -> None:
    """Refuse a sentence that is too long to be one."""
    if problem := too_many_words(words):
        raise InputError(problem)


def too_many_words(words: int) -> str | None:
    """What `check_length` would say, if anything."""
    if words > MAX_WORDS:
        return f"the sentence has {words:,} words; the limit is {MAX_WORDS:,}"
    return None


def too_many_bytes(line: str) -> str | None:
    """What a reader would say of the length of this line, if anything."""
    if len(line.encode(errors="replace")) > MAX_LINE_BYTES:
        return f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
    return None


def too_long(line: str) -> str | None:
    """The limit that a line of raw text is past, if any."""
    return too_many_bytes(line) or too_many_words(len(split_words(line)))


def check_unicode(text: str) -> None:
    """Refuse an argument or a typed line in which Python has kept bytes that are not UTF-8."""
    if _BAD_BYTE.search(text):
        raise InputError("the text is not UTF-8")


def compose(text: str) -> str:
    """One spelling for each accented letter (NFC), however it was typed."""
    return unicodedata.normalize("NFC", text)


def read_lines(path: Path, cut_long: bool = False) -> Iterator[str]:
    """The composed lines of a text file.

    With `cut_long`, a line past the limit is not refused. It is cut just after the limit, so that
    `too_many_bytes` still finds it.
    """
    lines = read_exact_lines(path, cut_long)
    return (line if cut_long and too_many_bytes(line) else compose(line) for line in lines)


def read_exact_lines(path: Path, cut_long: bool = False) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped if its name says so, without line ends and BOMs."""
    opener: Any = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            read = partial(file.readline, _READ_CHARACTERS)
            for number, raw in enumerate(iter(read, ""), 1):
                line = raw.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
                if number == 1 and not raw.endswith("\n") and "\r" in raw.rstrip():
                    problem = "lines end in CR alone; save the file with LF or CRLF line ends"
                    raise InputError.at(path, number, problem)
                if "\0" in line or _BAD_BYTE.search(line):  # UTF-16 has NUL bytes.
                    problem = "the text is not UTF-8; save the file as UTF-8"
                    raise InputError.at(path, number, problem)
                if not (excess := too_many_bytes(line)):
                    yield line.rstrip("\r")
                elif not cut_long:
                    raise InputError.at(path, number, excess)
                elif _skip_to_line_end(raw, read):
                    yield line
                else:
                    problem = f"no line end comes in {MAX_SKIPPED_BYTES:,} bytes"
                    raise InputError.at(path, number, problem)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _skip_to_line_end(start: str, read: Callable[[], str]) -> bool:
    """Read past the rest of a line that began with `start`. False if that is too far."""
    parts = islice(chain([start], iter(read, None)), MAX_SKIPPED_BYTES // MAX_LINE_BYTES)
    return any(not part or part.endswith("\n") for part in parts)
