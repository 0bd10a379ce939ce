"""The scores and samples of a robustness trial, as a table and a plot."""

from dataclasses import dataclass
from itertools import cycle

from matplotlib.figure import Figure

from fairseq_syntax.analysis.report.figures import new_figure
from fairseq_syntax.analysis.report.tables import format_table, visible
from fairseq_syntax.metrics.scorer import TITLES


@dataclass(frozen=True)
class Sample:
    """One sentence at each level, and each system's translations of it."""

    sentence: int
    reference: str
    sources: list[str]
    translations: dict[str, list[str]]

    def table(self) -> str:
        rows = []
        for level, source in enumerate(self.sources):
            rows.append((str(level), "(source)", source))
            rows += [("", system, lines[level]) for system, lines in self.translations.items()]
        title = f"Sentence {self.sentence}. Reference: {visible(self.reference)}"
        return f"{title}\n{format_table(['Unknown', 'System', 'Text'], rows)}"


@dataclass(frozen=True)
class Robustness:
    """`scores` holds a score for each level, by system and metric. Sentences count from 1."""

    levels: list[int]
    scores: dict[str, dict[str, list[float]]]
    signatures: dict[str, str]
    samples: list[Sample]
    sentences: list[int]

    def table(self) -> str:
        rows = [
            [TITLES[metric], system, *scores[metric], scores[metric][-1] - scores[metric][0]]
            for metric in self.signatures
            for system, scores in self.scores.items()
        ]
        headers = ["Metric", "System", *map(str, self.levels), "Change"]
        title = f"Scores of {len(self.sentences):,} sentences, by the number of unknown nouns"
        signatures = "\n".join(f"{TITLES[name]}: {s}" for name, s in self.signatures.items())
        parts = [title, format_table(headers, rows, ".1f"), signatures]
        return "\n\n".join([*parts, *(sample.table() for sample in self.samples)])

    def figure(self) -> Figure:
        """A panel for each metric, with a line for each system."""
        count = len(self.signatures)
        with new_figure(2.3 * count + 1.5, 2.7) as figure:
            for axes, metric in zip(figure.subplots(1, count, squeeze=False)[0], self.signatures):
                for scores, marker in zip(self.scores.values(), cycle("os^Dv")):
                    axes.plot(self.levels, scores[metric], marker=marker, markersize=4, lw=1.3)
                axes.set(title=TITLES[metric], xlabel="unknown nouns", xticks=self.levels)
                axes.grid(axis="y")
            names = [*map(visible, self.scores)]
            axes.legend(axes.lines, names, loc="center left", bbox_to_anchor=(1.03, 0.5))
        return figure
