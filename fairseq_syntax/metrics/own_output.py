"""Reads what `fairseq-syntax translate` and `--tree-output` write, in any of their formats."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.conllu import GraphText, split_graphs

_SIGNS = {
    "nbest": re.compile(r"[0-9]{1,9}\t(-?[0-9]+[.,][0-9]+|-inf)(\t|$)"),
    "json": re.compile(r'\[?\{\s*"(text|score|tree)"\s*:'),
    "tree": re.compile(r"([0-9]{1,9}\t)?\(ROOT[ )]"),
    "conllu": re.compile(r"# (sent_id|text|parser) ="),
}
FORMATS = tuple(_SIGNS)
_LESSER = re.compile(r"^# sent_id = [0-9]+-best-(?!1$)[0-9]+$", re.MULTILINE)


def find_format(lines: Sequence[str]) -> str | None:
    """The one that the first line has. A list's or a tree's must also be that of most lines."""
    filled = [line for line in lines if line.strip()]
    for name, sign in _SIGNS.items():
        matches = [*map(sign.match, filled[:1] if name == "conllu" else filled)]
        if matches and matches[0] and sum(map(bool, matches)) > len(matches) / 2:
            return name
    return None


def read_best(path: Path, lines: Iterable[str], kind: str, field: str) -> list[tuple[int, str]]:
    """Each sentence's best `text` or `tree` in a list or in JSON, after its line's number."""
    best: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if kind == "json":
            best.append((number, _from_json(path, number, line, field)))
            continue
        index, _, text = [*line.split("\t", 2), ""][:3] if _SIGNS[kind].match(line) else [""] * 3
        if index == str(len(best)):
            best.append((number, text))
        elif index != str(len(best) - 1):
            problem = f"expected the id {len(best)}, a score and a translation, with tabs between"
            raise InputError.at(path, number, problem)
    return best


def best_graphs(path: Path) -> list[GraphText]:
    """The blocks of a CoNLL-U file, less all but the first of each list from --nbest."""
    return [record for record in split_graphs(path) if not _LESSER.search(record.text)]


def _from_json(path: Path, number: int, line: str, field: str) -> str:
    try:
        found = json.loads(line)
        if isinstance(value := (found[0] if isinstance(found, list) else found)[field], str):
            return value
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise InputError.at(path, number, f'expected a translation in JSON, with its "{field}"')
