"""The sentences on which a system gained and lost most."""

from dataclasses import dataclass

import numpy as np

from fairseq_syntax.analysis.compare.inputs import Experiment
from fairseq_syntax.analysis.compare.significance import sentence_gains
from fairseq_syntax.analysis.compare.trees import brackets


@dataclass
class Example:
    """`gain` is a mean over runs. Each side shows the run that scores closest to its mean here."""

    line: int
    gain: float
    source: str | None
    reference: str | None
    baseline: str
    system: str
    baseline_run: int = 1
    system_run: int = 1
    source_tree: str | None = None
    baseline_tree: str | None = None
    system_tree: str | None = None


def find_examples(
    experiment: Experiment, scores: dict[str, np.ndarray], sign: int, count: int
) -> list[Example]:
    """The largest gains of that sign. `scores` are [runs, sentences]: the baseline's, then one."""
    gains = sentence_gains(*scores.values())

    def typical(name: str, index: int) -> tuple[str, int, str | None]:
        own = scores[name][:, index]
        run = int(np.abs(own - own.mean()).argmin())
        output = experiment.systems[name][run]
        tree = brackets(experiment.trees.get(output, []), index)
        return experiment.translations[output][index], run + 1, tree

    def example(index: int) -> Example:
        baseline, system = (typical(name, index) for name in scores)
        texts, runs, trees = (
            (baseline[0], system[0]),
            (baseline[1], system[1]),
            (baseline[2], system[2]),
        )
        source = experiment.sources[index] if experiment.sources else None
        reference = experiment.references[0][index] if experiment.references else None
        parse = brackets(experiment.source_graphs, index)
        shown = source, reference, *texts, *runs, parse, *trees
        return Example(index + 1, float(gains[index]), *shown)

    largest = np.argsort(-sign * gains, kind="stable")[:count].tolist()
    return [example(index) for index in largest if sign * gains[index] > 0]
