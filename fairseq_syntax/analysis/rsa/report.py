"""RSA's table and figures."""

from matplotlib.figure import Figure

from fairseq_syntax.analysis.report.figures import GREY, draw_relation_grid, new_figure
from fairseq_syntax.analysis.report.tables import format_table, visible
from fairseq_syntax.analysis.rsa.similarity import Group, RsaResults


def format_rsa(results: RsaResults) -> str:
    layers = map(str, range(len(results.all.similarity)))
    rows = [(name, group.count, *group.similarity) for name, group in _groups(results)]
    first, second = map(visible, results.models)
    title = f"Pearson's r by layer (0 is the embeddings): {first} against {second}"
    table = format_table(["relation", "sentences", *layers], rows, ".4f")
    return "\n\n".join([title, table, *map(visible, results.notes)])


def draw_rsa(results: RsaResults) -> dict[str, Figure]:
    rows = {f"{name} ({group.count})": group.similarity for name, group in _groups(results)}
    layers = [*map(str, range(len(results.all.similarity)))]
    title = "r by layer and relation (sentences)"
    return {
        "rsa-layers": _draw_layers(results),
        "rsa-relations": draw_relation_grid(rows, layers, title, 4),
    }


def _draw_layers(results: RsaResults) -> Figure:
    with new_figure(4.2, 2.8) as figure:
        axes = figure.subplots()
        for index, group in enumerate(results.relations.values()):
            label = None if index else "one relation"
            axes.plot(group.similarity, color=GREY, lw=0.6, alpha=0.6, label=label)
        axes.plot(results.all.similarity, "o-", label="all sentences")
        axes.set(xlabel="BERT layer (0 is the embeddings)", ylabel="Pearson's r")
        axes.set_xticks(range(len(results.all.similarity)))
        axes.ticklabel_format(axis="y", useOffset=False)
        if results.identical:
            axes.set(title="The two BERTs are identical", ylim=(0, 1.05))
        axes.grid(axis="y")
        axes.legend(frameon=True, edgecolor="none", framealpha=1)
    return figure


def _groups(results: RsaResults) -> list[tuple[str, Group]]:
    return [("all", results.all), *results.relations.items()]
