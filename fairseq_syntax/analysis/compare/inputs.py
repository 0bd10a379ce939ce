"""What `compare` reads: translations, their scores, trees and sources, and a probe's results."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from fairseq_syntax.analysis.edge_relations import relation_members
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.metrics import own_output
from fairseq_syntax.metrics.scorer import Scores
from fairseq_syntax.metrics.system_output import (
    ReadOptions,
    match_lengths,
    read_output,
    read_references,
    read_scores,
    read_text,
)
from fairseq_syntax.metrics.tree_files import read_in_order
from fairseq_syntax.syntax.conllu import is_conllu, read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.spellings import letters, plainest

_CONLLU_ROW = re.compile(r"[0-9]+(\t[^\t]*){9}")
_EXTREME = 1e100  # The square of a score must be a float too.


@dataclass
class Run:
    """One training run's output. `parses` holds the trees that it has, by their line's index."""

    path: Path
    translations: list[str]
    scores: Scores | None = None
    parses: dict[int, Tree | Graph] = field(default_factory=dict)


@dataclass
class Experiment:
    """Each system's runs, the baseline's first, and the test set. All lists are line-aligned."""

    systems: dict[str, list[Run]]
    references: list[list[str]] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    source_graphs: list[Graph] = field(default_factory=list)
    probe_f1: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        files: Mapping[str, Sequence[Path]],
        references: Sequence[Path],
        source: Path | None,
        options: ReadOptions,
    ) -> "Experiment":
        texts = read_references(references, options)
        systems = {
            name: [Run(path, read_output(path, texts, options)) for path in paths]
            for name, paths in files.items()
        }
        experiment = cls(systems, texts)
        lists = [*((r.path, r.translations) for r in experiment.runs), *zip(references, texts)]
        if source:
            experiment.sources, experiment.source_graphs = _read_source(source)
            lists.append((source, experiment.sources))
        match_lengths(lists)
        return experiment

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.systems.values() for run in runs]

    def add_scores(self, paths: Sequence[Path], lower_is_better: bool) -> None:
        """Another tool's scores, with a file for each run."""
        if len(paths) != len(self.runs):
            raise InputError(
                f"--scores needs {len(self.runs)} values, one for each output, the baseline's "
                f"first, and got {len(paths)}"
            )
        sign, signature = (-1, "from files, negated") if lower_is_better else (1, "from files")
        for run, path in zip(self.runs, paths):
            scores = [sign * score for score in read_scores(path, _EXTREME)]
            match_lengths([(run.path, run.translations), (path, scores)])
            run.scores = Scores(fmean(scores), scores, signature, signature)

    def add_trees(self, files: Mapping[str, Sequence[Path]]) -> None:
        """From the files given for a system, or else from its outputs, if they hold trees."""
        for name, paths in files.items():
            if name not in self.systems or len(paths) != len(self.systems[name]):
                raise InputError(f"--trees {name} must name a system, and a file for each run")
            for run, path in zip(self.systems[name], paths):
                run.parses = _read_parses(path, run.translations)
        for run in self.runs:
            if not run.parses and run.path.is_file():  # A pipe cannot be read again.
                with suppress(InputError):
                    run.parses = _read_parses(run.path, run.translations)

    def add_probe(self, path: Path) -> None:
        try:
            relations = json.loads("\n".join(read_lines(path)))["relations"]
            self.probe_f1 = {name: float(entry["f1"]) for name, entry in relations.items()}
        except json.JSONDecodeError as error:
            raise InputError.at(path, error.lineno, f"this is not JSON: {error.msg}") from None
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
            self.probe_f1 = {}
        if not self.probe_f1 or not all(0 <= f1 <= 100 for f1 in self.probe_f1.values()):
            raise InputError(f'{path} is not from probe, whose "relations" have "f1" up to 100')
        if not self.probe_f1.keys() & relation_members(self.source_graphs).keys():
            raise InputError(f"--probe needs a CoNLL-U --source that has the relations of {path}")

    def drop_repeated_runs(self) -> None:
        """A run counts once, however it is repeated."""
        for name, runs in self.systems.items():
            firsts: dict[tuple[str, ...], Run] = {}
            for run in runs:
                text = tuple(" ".join(line.split()) for line in run.translations)
                if (first := firsts.setdefault(text, run)) is not run:
                    note = f"{run.path} repeats {first.path}, so it is no further run of {name}."
                    self.notes.append(note)
            runs[:] = firsts.values()


def _read_source(path: Path) -> tuple[list[str], list[Graph]]:
    """Text or CoNLL-U, whatever the file's name."""
    if not is_conllu(path):
        lines = read_text(path)
        if not any(map(_CONLLU_ROW.match, lines)):
            return lines, []
    graphs = list(read_graphs(path))
    return [graph.text for graph in graphs], graphs


def _read_parses(path: Path, translations: Sequence[str]) -> dict[int, Tree | Graph]:
    """From brackets or CoNLL-U. A parse of other words than its translation's is left out."""
    lines = [*read_lines(path)]
    is_graphs = is_conllu(path) or own_output.find_format(lines) == "conllu"
    read = own_output.graphs_by_line if is_graphs else read_in_order
    parses: Sequence[Tree | Graph] = read(path, lines)
    filled = [index for index, line in enumerate(translations) if line.strip()]
    if len(parses) not in (len(translations), len(filled)):
        raise InputError(
            f"{path} has {len(parses):,} trees for {len(translations):,} translations; "
            "write (ROOT) for a sentence that has no tree"
        )
    indices = filled if len(parses) == len(filled) else range(len(parses))
    found = {index: parse for index, parse in zip(indices, parses) if parse.words}
    wrong = [index for index, parse in found.items() if not _spells(parse, translations[index])]
    if len(wrong) > len(filled) / 2:
        raise InputError(
            f"most trees of {path} are not of their translations, as in sentence {wrong[0] + 1}"
        )
    return {index: found[index] for index in found.keys() - wrong}


def _spells(parse: Tree | Graph, line: str) -> bool:
    words = parse.words if isinstance(parse, Tree) else [token.text for token in parse.tokens]
    return letters("".join(map(plainest, words))) == letters("".join(map(plainest, line.split())))
