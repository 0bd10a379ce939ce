"""The probe's tables and figures."""

from matplotlib.figure import Figure

from fairseq_syntax.analysis.probe.experiment import ProbeResults, ProbeScore
from fairseq_syntax.analysis.report.figures import GREY, INK, draw_relation_grid, new_figure
from fairseq_syntax.analysis.report.tables import format_table


def format_probes(results: ProbeResults) -> str:
    probes = _probes(results)
    everything = probes | {"shuffled labels": results.shuffled, "majority class": results.majority}
    summary = format_table(
        ["probe", "rate", "epoch", "valid accuracy", "test accuracy", "test macro F1"],
        [
            (name, s.lr, s.epoch, s.valid_accuracy, s.accuracy, s.macro_f1)
            for name, s in everything.items()
        ],
        ["", "g", "", ".1f", ".1f", ".1f"],
    )
    by_relation = format_table(
        ["test F1", "edges", *probes],
        [(name, score.count, *_f1(results, name)) for name, score in results.relations.items()],
        ".1f",
    )
    train, valid, test = results.sentences.values()
    return (
        f"{train:,} training, {valid:,} validation and {test:,} test sentences; "
        f"BERT's layer {results.bert_layers}.\n"
        "A GAT is named by layers and heads; * is the best GAT on validation.\n\n"
        f"{summary}\n\n{by_relation}"
    )


def draw_probes(results: ProbeResults) -> dict[str, Figure]:
    rows = {f"{name} ({s.count})": _f1(results, name) for name, s in results.relations.items()}
    columns = [name.replace(" ", "\n") for name in _probes(results)]
    return {
        "probe-layers": _draw_layers(results),
        "probe-relations": draw_relation_grid(rows, columns, "Test F1 by relation (edges)", 0),
    }


def _draw_layers(results: ProbeResults) -> Figure:
    controls = [
        ("no GAT", results.no_gat, INK, "-"),
        ("shuffled labels", results.shuffled, GREY, "--"),
        ("majority class", results.majority, GREY, ":"),
    ]
    with new_figure(6.4, 2.8) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, key, title in zip(panels, ("accuracy", "macro_f1"), ("accuracy", "macro F1")):
            for heads in sorted(set(results.settings.heads)):
                points = [(s.layers, getattr(s, key)) for s in results.gat if s.heads == heads]
                axes.plot(*zip(*points), "o-", label=f"{heads}-head GAT")
            for name, score, colour, style in controls:
                axes.axhline(getattr(score, key), color=colour, ls=style, lw=1, label=name)
            axes.set(title=f"Test {title}", xlabel="GAT layers", ylim=(0, 100))
            axes.set_xticks(sorted(set(results.settings.layers)))
            axes.grid(axis="y")
        panels[-1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _probes(results: ProbeResults) -> dict[str, ProbeScore]:
    names = [f"{score.layers}L {score.heads}H" for score in results.gat]
    names[results.best] += "*"
    return {"no GAT": results.no_gat} | dict(zip(names, results.gat))


def _f1(results: ProbeResults, relation: str) -> list[float]:
    return [score.relations[relation].f1 for score in (results.no_gat, *results.gat)]
