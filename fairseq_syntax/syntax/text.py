"""What a line and a word are, for every reader.

Only LF ends a line. Only spaces, tabs and CRs separate words, so a no-break space, a form feed,
U+0085 and U+2028 are ordinary characters.
"""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

from fairseq_syntax.errors import InputError

SPACES = " \t\r\n"
MAX_LINE_BYTES = 1_000_000
MAX_WORDS = 5_000

_WORD = re.compile(f"[^{SPACES}]+")


def split_words(line: str) -> list[str]:
    """The runs of characters between spaces."""
    return _WORD.findall(line)


def check_length(words: int) -> None:
    """Refuse a sentence that is too long to be one."""
    if words > MAX_WORDS:
        raise InputError(f"the sentence has {words:,} words; the limit is {MAX_WORDS:,}")


def compose(text: str) -> str:
    """One spelling for each accented letter (NFC), however it was typed."""
    return unicodedata.normalize("NFC", text)


def read_lines(path: Path) -> Iterator[str]:
    """The composed lines of a text file."""
    return map(compose, read_exact_lines(path))


def read_exact_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped if its name says so, without line ends and BOMs."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                try:
                    yield _decode(raw, is_first=number == 1)
                except InputError as error:
                    raise InputError.at(path, number, error) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _decode(raw: bytes, is_first: bool) -> str:
    if is_first and not raw.endswith(b"\n") and b"\r" in raw.rstrip():
        raise InputError("lines end in CR alone; save the file with LF or CRLF line ends")
    if len(raw) > MAX_LINE_BYTES:
        raise InputError(f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    try:
        line = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the text is not UTF-8; save the file as UTF-8") from None
    if "\0" in line:
        raise InputError("the line holds a NUL byte, as UTF-16 does; save the file as UTF-8")
    return line.rstrip("\r\n")
