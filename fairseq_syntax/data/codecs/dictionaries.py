"""Reads and writes fairseq's dictionaries, with their symbols just as they are."""

import io
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_syntax.errors import InputError

_AGAIN = " #fairseq:overwrite"


def load_dictionary(path: Path) -> Dictionary:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError.at(path, number, "the text is not UTF-8; save the file as UTF-8") from None
    dictionary = Dictionary()
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                if "\r" in line.rstrip():
                    raise ValueError
                dictionary.add_from_file(io.StringIO(line))
            except (ValueError, RuntimeError):
                problem = f"expected a new symbol and its count, found {line[:40]!r}"
                raise InputError.at(path, number, problem) from None
    return dictionary


def save_dictionary(dictionary: Dictionary, path: Path) -> None:
    """fairseq's own `save` drops the mark of a repeated symbol, and cannot then read its file."""
    seen, lines = {*dictionary.symbols[: dictionary.nspecial]}, []
    for symbol, count in [*zip(dictionary.symbols, dictionary.count)][dictionary.nspecial :]:
        lines.append(f"{symbol} {count}{_AGAIN if symbol in seen else ''}\n")
        seen.add(symbol)
    text = "".join(lines)
    path.write_bytes(text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8"))
