"""The sentences on which a system gained and lost most."""

from dataclasses import dataclass

import numpy as np

from fairseq_syntax.analysis.compare.inputs import Experiment
from fairseq_syntax.analysis.compare.significance import sentence_gains
from fairseq_syntax.syntax.brackets import MAX_DEPTH
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_tree
from fairseq_syntax.syntax.tree import Tree


@dataclass
class Example:
    """`gain` is a mean over runs. Each side shows the run that scores closest to its mean here."""

    line: int
    gain: float
    source: str | None
    source_tree: str | None
    reference: str | None
    baseline: str
    baseline_run: int
    baseline_tree: str | None
    system: str
    system_run: int
    system_tree: str | None


def find_examples(
    experiment: Experiment, scores: dict[str, np.ndarray], sign: int, count: int
) -> list[Example]:
    """The largest gains of that sign. `scores` are [runs, sentences]: the baseline's, then one."""
    gains, (baseline, system) = sentence_gains(*scores.values()), scores

    def typical(name: str, index: int) -> tuple[str, int, str | None]:
        own = scores[name][:, index]
        number = int(np.abs(own - own.mean()).argmin())
        run = experiment.systems[name][number]
        return run.translations[index], number + 1, _brackets(run.parses.get(index))

    return [
        Example(
            index + 1,
            float(gains[index]),
            experiment.sources[index] if experiment.sources else None,
            _brackets(experiment.source_graphs[index]) if experiment.source_graphs else None,
            experiment.references[0][index] if experiment.references else None,
            *typical(baseline, index),
            *typical(system, index),
        )
        for index in np.argsort(-sign * gains, kind="stable")[:count].tolist()
        if sign * gains[index] > 0
    ]


def _brackets(parse: Tree | Graph | None) -> str | None:
    """The tree, if it is a real parse and can be drawn. Dependencies become headed phrases."""
    if parse is None or parse.is_fallback or not parse.words:
        return None
    tree = to_tree(parse) if isinstance(parse, Graph) else parse
    return str(tree) if tree.depth < MAX_DEPTH else None
