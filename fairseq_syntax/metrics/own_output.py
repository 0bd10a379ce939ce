"""Reads what `fairseq-syntax translate` and `--tree-output` write, in any of their formats."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.conllu import GraphText, join_graphs, parse_graph_at, split_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.text.languages import gaps_between

_SIGNS = {
    "nbest": re.compile(r"[0-9]{1,9}\t(-?[0-9]+[.,][0-9]+|-inf)(\t|$)"),
    "json": re.compile(r'\[?\{\s*"(text|score|tree)"\s*:'),
    "tree": re.compile(r"([0-9]{1,9}\t)?\(ROOT[ )]"),
    "conllu": re.compile(r"# \S+ =|# newdoc\b|1(-[0-9]+)?(\t[^\t]*){9}$"),
}
FORMATS = tuple(_SIGNS)
_ID = re.compile(r"^# sent_id = ([0-9]{1,9})(?:-best-([0-9]+))?(?:-part-([0-9]{1,9}))? *$", re.M)


def find_format(lines: Iterable[str]) -> str | None:
    """The one that the first line has, blank lines apart."""
    first = next(filter(str.strip, lines), "")
    return next((name for name, sign in _SIGNS.items() if sign.match(first)), None)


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


def best_graphs(path: Path, lines: Iterable[str] | None = None) -> list[GraphText]:
    """The blocks of a CoNLL-U file, less all but the first of each list from --nbest."""
    found = ((record, _ID.search(record.text)) for record in split_graphs(path, lines))
    return [record for record, name in found if not name or name[2] in (None, "1")]


def in_input_order(path: Path, records: list[GraphText]) -> list[GraphText]:
    """In the order of their `sent_id`, if each has a number there, as ours do."""
    by_id: dict[tuple[int, int], GraphText] = {}
    for record in records:
        if not (name := _ID.search(record.text)):
            return records
        if (other := by_id.setdefault((int(name[1]), int(name[3] or 1)), record)) is not record:
            problem = f"sentence {name[1]} already has a parse, on line {other.line}"
            raise InputError.at(path, record.line, f"{problem}; does the file hold several runs?")
    return [by_id[index] for index in sorted(by_id)]


def graphs_by_line(path: Path, lines: Iterable[str] | None = None) -> list[Graph]:
    """The best parse of each input line, in order, with a root for each of its sentences."""
    groups: list[list[Graph]] = []
    for record in in_input_order(path, best_graphs(path, lines)):
        name = _ID.search(record.text)
        if not (groups and name and int(name[3] or 1) > 1):
            groups.append([])
        groups[-1].append(parse_graph_at(path, record))
    return [*map(_joined, groups)]


def _joined(graphs: list[Graph]) -> Graph:
    texts = [graph.text for graph in graphs]
    gaps = gaps_between(texts)
    return join_graphs(graphs, gaps, "".join(chain(*zip(texts, gaps)))) if graphs[1:] else graphs[0]


def _from_json(path: Path, number: int, line: str, field: str) -> str:
    try:
        found = json.loads(line)
        if isinstance(value := (found[0] if isinstance(found, list) else found)[field], str):
            return value
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise InputError.at(path, number, f'expected a translation in JSON, with its "{field}"')
