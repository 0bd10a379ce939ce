"""What `compare` reads: translations, their scores and sources, and a probe's results."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_syntax.analysis.edge_relations import UNLABELLED, edge_relations
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.system_output import (
    Reading,
    count_sentences,
    read_output,
    read_references,
    read_scores,
    read_text,
)
from fairseq_syntax.syntax.conllu import is_conllu, read_graphs
from fairseq_syntax.syntax.text import read_lines

_CONLLU_ROW = re.compile(r"[0-9]+(\t[^\t]*){9}")


@dataclass
class Experiment:
    """Line-aligned lists. `translations` and `scores` are by system, and the baseline is first."""

    translations: dict[str, list[str]]
    references: list[list[str]] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    relations: list[set[str]] = field(default_factory=list)  # Those in each source's parse.
    probe_f1: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_experiment(
    systems: Sequence[Path],
    names: Sequence[str] = (),
    references: Sequence[Path] = (),
    scores: Sequence[Path] = (),
    source: Path | None = None,
    probe: Path | None = None,
    language: str | None = None,
    reading: Reading = Reading(),  # noqa: B008
) -> Experiment:
    """Read the files, and check that they belong together. `systems` begins with the baseline."""
    for flag, values in ("--names", names), ("--scores", scores):
        if values and len(values) != len(systems):
            raise InputError(
                f"{flag} needs {len(systems)} values, one for the baseline and one for each "
                f"system, and got {len(values)}"
            )
    if len(set(names)) < len(names):
        raise InputError("--names must all differ")
    notes = []
    if not names and (names := _name_systems(systems)) != [path.name for path in systems]:
        notes.append(f"Some files share a name, so the systems are called {', '.join(names)}.")
    texts = read_references(references)
    experiment = Experiment(
        translations={
            n: read_output(path, texts, language, reading) for n, path in zip(names, systems)
        },
        references=texts,
        scores=dict(zip(names, map(read_scores, scores))),
        notes=notes,
    )
    files: dict[Path, Sequence[object]] = dict(zip(systems, experiment.translations.values()))
    files.update(zip(references, experiment.references))
    files.update(zip(scores, experiment.scores.values()))
    if source:
        experiment.sources, experiment.relations = _read_source(source)
        files[source] = experiment.relations or experiment.sources
    size = count_sentences(files)
    for lines in (*experiment.translations.values(), *experiment.references, experiment.sources):
        del lines[size:]
    if probe:
        experiment.probe_f1 = _read_probe(probe)
        if not any(relations & experiment.probe_f1.keys() for relations in experiment.relations):
            raise InputError(f"--probe needs a CoNLL-U --source that has the relations of {probe}")
    return experiment


def _name_systems(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart. A repeated file gets a number."""
    whole = [path.absolute().parts for path in paths]
    seen: Counter[str] = Counter()
    names = []
    for parts in whole:
        size = 1
        while any(other != parts and other[-size:] == parts[-size:] for other in whole):
            size += 1
        name = str(Path(*parts[-size:]))
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _read_source(path: Path) -> tuple[list[str], list[set[str]]]:
    """Text or CoNLL-U, whatever the file's name. A fallback parse has no relations."""
    if not is_conllu(path):
        lines = read_text(path)
        if not any(map(_CONLLU_ROW.match, lines)):
            return lines, []
    graphs = list(read_graphs(path))
    relations = [set() if g.is_fallback else {*edge_relations(g)} - UNLABELLED for g in graphs]
    return [graph.text for graph in graphs], relations


def _read_probe(path: Path) -> dict[str, float]:
    try:
        results = json.loads("\n".join(read_lines(path)))
    except json.JSONDecodeError as error:
        raise InputError.at(path, error.lineno, f"this is not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path} is not from probe: it is nested too deeply") from None
    try:
        f1 = {relation: entry["f1"] for relation, entry in results["relations"].items()}
    except (KeyError, TypeError, AttributeError):
        raise InputError(f'{path} is not from probe: it has no "relations" with "f1"') from None
    for relation, value in f1.items():
        if value is not None and not (type(value) in (int, float) and 0 <= value <= 100):
            raise InputError(f"{path}: the F1 of {relation!r} is {value!r}, not from 0 to 100")
    return {relation: float(value) for relation, value in f1.items() if value is not None}
