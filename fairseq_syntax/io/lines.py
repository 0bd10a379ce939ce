"""What a line and a word are, for every reader.

Only LF ends a line. Only spaces, tabs and CRs separate words, so a no-break space, a form feed,
U+0085 and U+2028 are ordinary characters.
"""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from fairseq_syntax.errors import InputError

SPACES = " \t\r\n"
MAX_LINE_BYTES = 1_000_000
MAX_SKIPPED_BYTES = 100 * MAX_LINE_BYTES
MAX_WORDS = 5_000
MAX_TOKENS = 20_000  # Pieces, in a source or a given translation.

_BOM = "\ufeff"
_READ_BYTES = MAX_LINE_BYTES + len(f"{_BOM}\r\n".encode()) + 1
_LONG_LINE = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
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
    return _LONG_LINE if len(line.encode(errors="replace")) > MAX_LINE_BYTES else None


def too_long(line: str) -> str | None:
    """The limit that a line of raw text is past, if any."""
    return too_many_bytes(line) or too_many_words(len(split_words(line)))


def check_unicode(text: str) -> None:
    """Refuse an argument or a typed line in which Python has kept bytes that are not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("the text is not UTF-8") from None


def compose(text: str) -> str:
    """One spelling for each accented letter (NFC), however it was typed."""
    return unicodedata.normalize("NFC", text)


def read_lines(path: Path, cut_long: bool = False) -> Iterator[str]:
    """The composed lines of a text file.

    With `cut_long`, a line past the limit is not refused. It is cut just after the limit, so that
    `too_many_bytes` still finds it.
    """
    lines = read_exact_lines(path, cut_long)
    if cut_long:
        return (line if too_many_bytes(line) else compose(line) for line in lines)
    return map(compose, lines)


def read_exact_lines(path: Path, cut_long: bool = False) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped if its name says so, without line ends and BOMs."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, raw in enumerate(iter(partial(file.readline, _READ_BYTES), b""), 1):
                try:
                    if number == 1 and not raw.endswith(b"\n") and b"\r" in raw.rstrip():
                        raise InputError(
                            "lines end in CR alone; save the file with LF or CRLF line ends"
                        )
                    if len(raw) <= MAX_LINE_BYTES or len(_content(raw)) <= MAX_LINE_BYTES:
                        yield _decode(raw)
                    elif cut_long:
                        _skip_rest(file, raw)
                        yield _content(raw).decode(errors="replace")
                    else:
                        raise InputError(_LONG_LINE)
                except InputError as error:
                    raise InputError.at(path, number, error) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _content(raw: bytes) -> bytes:
    """The bytes of a line that count towards the limit."""
    return raw.removeprefix(_BOM.encode()).removesuffix(b"\n").removesuffix(b"\r")


def _skip_rest(file: IO[bytes] | gzip.GzipFile, raw: bytes) -> None:
    """Read on to the end of the line that began with `raw`."""
    size = len(raw)
    while raw and not raw.endswith(b"\n"):
        size += len(raw := file.readline(_READ_BYTES))
        if size > MAX_SKIPPED_BYTES:
            raise InputError(f"no line end comes in {MAX_SKIPPED_BYTES:,} bytes")


def _decode(raw: bytes) -> str:
    try:
        line = raw.decode()
    except UnicodeDecodeError:
        raise InputError("the text is not UTF-8; save the file as UTF-8") from None
    if "\0" in line:
        raise InputError("the line holds a NUL byte, as UTF-16 does; save the file as UTF-8")
    return line.removeprefix(_BOM).rstrip("\r\n")
