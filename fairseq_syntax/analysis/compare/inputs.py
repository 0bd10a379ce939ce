"""What `compare` reads: translations, their scores and sources, and a probe's results."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from fairseq_syntax.analysis.compare.trees import Parse, own_parses, read_parses
from fairseq_syntax.analysis.edge_relations import UNLABELLED, edge_relations
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.metrics.system_output import (
    Reading,
    count_sentences,
    read_output,
    read_references,
    read_scores,
    read_text,
)
from fairseq_syntax.syntax.conllu import is_conllu, read_graphs
from fairseq_syntax.syntax.graph import Graph

_CONLLU_ROW = re.compile(r"[0-9]+(\t[^\t]*){9}")
_EXTREME = 1e100  # The square of a score must be a float too.

Named = tuple[str, Sequence[Path]]  # A system's name, and a file for each of its runs.


@dataclass
class Experiment:
    """Line-aligned lists. `translations`, `scores` and `trees` are by output, the baseline's first.

    `runs` lists each system's outputs. Without it, each output is a system.
    """

    translations: dict[str, list[str]]
    references: list[list[str]] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    relations: list[set[str]] = field(default_factory=list)  # Those in each source's parse.
    probe_f1: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    runs: dict[str, list[str]] = field(default_factory=dict)
    control: str | None = None
    trees: dict[str, list[Parse]] = field(default_factory=dict)
    source_graphs: list[Graph] = field(default_factory=list)

    @property
    def systems(self) -> dict[str, list[str]]:
        return self.runs or {name: [name] for name in self.translations}


def read_experiment(
    systems: Sequence[Path],
    names: Sequence[str] = (),
    references: Sequence[Path] = (),
    scores: Sequence[Path] = (),
    source: Path | None = None,
    probe: Path | None = None,
    language: str | None = None,
    reading: Reading = Reading(),  # noqa: B008
    named: Sequence[Named] = (),
    control: str | None = None,
    trees: Sequence[Named] = (),
) -> Experiment:
    """Read the files, and check that they belong together.

    `systems` have one run each, and those in `named` come after them. The first is the baseline.
    """
    notes = []
    if names and len(names) != len(systems):
        raise InputError(
            f"--names needs {len(systems)} values, one for each file that is given without "
            f"--system, and got {len(names)}"
        )
    if len(set(names)) < len(names):
        raise InputError("--names must all differ")
    if not names and (names := _name_systems(systems)) != [path.name for path in systems]:
        notes.append(f"Some files share a name, so the systems are called {', '.join(names)}.")
    for name, own in named:
        if own and os.path.exists(name) and not os.path.isdir(name) and Path(name) not in own:
            raise InputError(f"--system {name} begins with a file; put the system's name first")
    every = [*((name, [path]) for name, path in zip(names, systems)), *named]
    runs = _name_runs(every)
    _check_control(control, [*runs])
    paths = {output: path for name, own in every for output, path in zip(runs[name], own)}
    if scores and len(scores) != len(paths):
        raise InputError(
            f"--scores needs {len(paths)} values, one for each output, the baseline's first, "
            f"and got {len(scores)}"
        )
    texts = read_references(references, reading)
    experiment = Experiment(
        translations={n: read_output(path, texts, language, reading) for n, path in paths.items()},
        references=texts,
        scores={name: read_scores(path, _EXTREME) for name, path in zip(paths, scores)},
        notes=notes,
        runs=runs,
        control=control,
    )
    files: dict[Path, Sequence[object]] = {paths[n]: x for n, x in experiment.translations.items()}
    files.update(zip(references, experiment.references))
    files.update(zip(scores, experiment.scores.values()))
    if source:
        experiment.sources, experiment.source_graphs = _read_source(source)
        experiment.relations = [*map(_relations, experiment.source_graphs)]
        files[source] = experiment.relations or experiment.sources
    size = count_sentences(files)
    for lines in (*experiment.translations.values(), *experiment.references, experiment.sources):
        del lines[size:]
    experiment.trees = _read_trees(experiment, paths, trees)
    notes += _drop_copies(experiment, paths)
    if probe:
        experiment.probe_f1 = _read_probe(probe)
        if not any(relations & experiment.probe_f1.keys() for relations in experiment.relations):
            raise InputError(f"--probe needs a CoNLL-U --source that has the relations of {probe}")
    return experiment


def _name_runs(systems: Sequence[Named]) -> dict[str, list[str]]:
    """For each system, the names of its outputs."""
    if len(systems) < 2:
        raise InputError(
            "give a baseline and at least one system: as files, or each as --system NAME FILE..."
        )
    runs: dict[str, list[str]] = {}
    for name, paths in systems:
        if not paths:
            raise InputError(f"--system {name} has no file: give a name, and a file for each run")
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError(f"--system {name} has a file twice; each must be another training run")
        outputs = [f"{name}, run {n}" if paths[1:] else name for n in range(1, len(paths) + 1)]
        if {name, *outputs} & {*runs, *chain(*runs.values())}:
            raise InputError(f"two systems are called {name!r}; give all its runs to one --system")
        runs[name] = outputs
    return runs


def _check_control(control: str | None, names: Sequence[str]) -> None:
    if control is None:
        return
    if control not in names[1:]:
        choices = ", ".join(names[1:])
        raise InputError(f"--control {control} is not a system after the baseline: {choices}")
    if len(names) < 3:
        raise InputError("--control needs a third system, to test against the control")


def _read_trees(
    experiment: Experiment, outputs: Mapping[str, Path], given: Sequence[Named]
) -> dict[str, list[Parse]]:
    """From the files given, or else from the outputs themselves."""
    files: dict[str, Path] = {}
    for name, paths in given:
        if (runs := experiment.systems.get(name)) is None:
            raise InputError(f"--trees {name} is not a system: {', '.join(experiment.systems)}")
        if len(paths) != len(runs):
            raise InputError(
                f"--trees {name} needs one file for each run, so {len(runs)}, and got {len(paths)}"
            )
        files.update(zip(runs, paths))
    return {
        name: read_parses(files[name], lines) if name in files else own_parses(outputs[name], lines)
        for name, lines in experiment.translations.items()
    }


def _drop_copies(experiment: Experiment, paths: Mapping[str, Path]) -> list[str]:
    """Count a run once, however it is repeated, and say so."""
    notes = []
    for name, runs in experiment.runs.items():
        firsts: dict[tuple[str, ...], str] = {}
        for run in runs:
            text = tuple(" ".join(line.split()) for line in experiment.translations[run])
            if (first := firsts.setdefault(text, run)) != run:
                notes.append(
                    f"{paths[run]} repeats {paths[first]}, so it is no further run of {name}."
                )
        runs[:] = firsts.values()
    return notes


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


def _read_source(path: Path) -> tuple[list[str], list[Graph]]:
    """Text or CoNLL-U, whatever the file's name."""
    if not is_conllu(path):
        lines = read_text(path)
        if not any(map(_CONLLU_ROW.match, lines)):
            return lines, []
    graphs = list(read_graphs(path))
    return [graph.text for graph in graphs], graphs


def _relations(graph: Graph) -> set[str]:
    return set() if graph.is_fallback else {*edge_relations(graph)} - UNLABELLED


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
