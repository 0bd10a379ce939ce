"""A comparison's figures. The baseline is grey, and each system keeps one colour."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fairseq_syntax.analysis.compare.comparison import Comparison, metric_title
from fairseq_syntax.analysis.compare.groups import Group
from fairseq_syntax.analysis.compare.significance import MIN_SENTENCES, PairedTest, is_significant
from fairseq_syntax.analysis.compare.tables import SELECTIONS, selection_titles
from fairseq_syntax.analysis.report.figures import GREY, INK, PALETTE, new_figure
from fairseq_syntax.analysis.report.tables import visible

_WIDTH, _NARROW = 8.0, 5.0
_LONGEST_LABEL = 36


def draw_comparison(comparison: Comparison) -> dict[str, Figure]:
    """`scores`, and where the inputs allow: `length-1`, `length-worst-1`, `probe-1` and so on.

    Those against the control begin with `control-`.
    """
    colours = dict(zip(comparison.systems, cycle(PALETTE)))
    figures = {"scores": _scores(comparison, colours)}
    for view, prefix in zip(comparison.views(), ("", "control-")):
        for number, name in enumerate(comparison.systems, 1):
            if name in view.systems and not view.systems[name].overall.all.untested:
                for kind, figure in _group_figures(view, name, colours):
                    figures[f"{prefix}{kind}-{number}"] = figure
    return figures


def _group_figures(
    comparison: Comparison, name: str, colours: dict[str, str]
) -> Iterator[tuple[str, Figure]]:
    """The plain ones have one panel. The others add each side's worst sentences."""
    system, colour = comparison.systems[name], colours[name]
    shades = colours.get(comparison.baseline, GREY), colour
    tested = [group for group in system.relations if group.all.count >= MIN_SENTENCES]
    for suffix, panels in ("", 1), ("-worst", len(SELECTIONS)):
        if system.lengths:
            yield f"length{suffix}", _lengths(comparison, name, shades, panels)
        if tested:
            yield f"relations{suffix}", _relations(comparison, name, tested, colour, panels)
    if probed := [group for group in tested if group.probe_f1 is not None]:
        yield "probe", _probe(comparison, name, probed, colour)


def _scores(comparison: Comparison, colours: dict[str, str]) -> Figure:
    """Box plots of the sentence scores, the score of each run, and each system's mean gain."""
    scores, title = comparison.scores[comparison.metric], metric_title(comparison.metric)
    widths = (2, 2, 3) if comparison.has_runs else (3, 2)
    with new_figure(_WIDTH, 0.9 + 0.42 * len(scores)) as figure:
        boxes, *middle, gains = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
        for axes in middle:
            _runs(axes, comparison, colours)
        for row, (name, system) in enumerate(scores.items()):
            _box(boxes, row, system.sentences, colours.get(name, GREY))
        for row, (name, result) in enumerate(comparison.systems.items(), 1):
            _interval(gains, row, result.differences[comparison.metric].t_test, colours[name])
        boxes.set_yticks(range(len(scores)), [*map(_label, scores)])
        boxes.set(xlabel=f"sentence {title}", ylim=(len(scores) - 0.5, -0.5))
        gains.set(xlabel=f"mean gain in {title}, with 95% interval")
        gains.axvline(0, color=GREY, linewidth=0.8)
        for axes in figure.axes:
            axes.grid(axis="x")
            axes.tick_params(left=False)
    return figure


def _runs(axes: Axes, comparison: Comparison, colours: dict[str, str]) -> None:
    """A dot for each run's corpus score, and a stroke for their mean."""
    for row, (name, scores) in enumerate(comparison.run_scores[comparison.metric].items()):
        corpus, colour = [run.corpus for run in scores.runs], colours.get(name, GREY)
        axes.plot(corpus, [row] * len(corpus), "o", color=colour, alpha=0.7, markersize=5)
        axes.plot(scores.mean, row, "|", color=INK, markersize=13)
    axes.margins(x=0.1)
    axes.locator_params(axis="x", nbins=4)
    axes.set_xlabel(f"{metric_title(comparison.metric)} of each run")


def _lengths(comparison: Comparison, name: str, shades: Sequence[str], count: int) -> Figure:
    """Both systems' mean scores by source length, in `count` panels."""
    assert comparison.length
    groups = comparison.systems[name].lengths
    with new_figure(_WIDTH if count > 1 else _NARROW, 2.9) as figure:
        panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
        for axes, selection, title in zip(panels, SELECTIONS, selection_titles(comparison)):
            tests = [getattr(group, selection) for group in groups]
            means = np.array([(t.baseline_mean, t.system_mean) for t in tests], float).T
            opacities = [1 if test.count >= MIN_SENTENCES else 0.3 for test in tests]
            for shift, heights, shade in zip((-0.19, 0.19), means, shades):
                fills = [to_rgba(shade, opacity) for opacity in opacities]
                axes.bar(np.arange(3) + shift, heights, 0.36, color=fills)
            labels = [f"{g.name} n={t.count}".replace(" ", "\n") for g, t in zip(groups, tests)]
            axes.set_xticks(range(3), labels)
            axes.set(title=title, xlim=(-0.6, 2.6))
            axes.grid(axis="y")
        panels[0].set_ylabel(f"mean sentence {metric_title(comparison.metric)}")
        panels[count // 2].set_xlabel(f"source length in {comparison.length.unit}")
        names = [_label(comparison.baseline), _label(name)]
        patches = [Patch(color=shade) for shade in shades]
        figure.legend(patches, names, loc="outside upper center", ncols=2)
    return figure


def _relations(
    comparison: Comparison, name: str, groups: Sequence[Group], colour: str, count: int
) -> Figure:
    """The gain on the sentences that have each relation, in `count` panels."""
    groups = sorted(groups, key=lambda group: -(group.all.gain or 0.0))
    with new_figure(_WIDTH if count > 1 else _NARROW, 1.1 + 0.19 * len(groups)) as figure:
        panels = figure.subplots(1, count, sharex=True, sharey=True, squeeze=False)[0]
        _gain_panels(panels, comparison, name, groups, colour)
    return figure


def _probe(comparison: Comparison, name: str, groups: Sequence[Group], colour: str) -> Figure:
    """Each relation's F1 beside its gain."""
    groups = sorted(groups, key=lambda group: -(group.probe_f1 or 0.0))
    with new_figure(_WIDTH, 1.1 + 0.19 * len(groups)) as figure:
        f1, *panels = figure.subplots(1, 2, sharey=True)
        f1.barh(range(len(groups)), [group.probe_f1 for group in groups], 0.6, color=GREY)
        f1.set(title="The probe's F1", xlim=(0, 100))
        _gain_panels(panels, comparison, name, groups, colour)
    return figure


def _gain_panels(
    panels: Sequence[Axes], comparison: Comparison, name: str, groups: Sequence[Group], colour: str
) -> None:
    """A panel for each selection of sentences, and a row for each group, ending in its count."""
    for axes, selection, title in zip(panels, SELECTIONS, selection_titles(comparison)):
        edge = axes.get_yaxis_transform()
        for row, group in enumerate(groups):
            if (test := getattr(group, selection)).count >= MIN_SENTENCES:
                _interval(axes, row, test, colour, is_fair=selection == "all")
            axes.text(1.01, row, str(test.count), transform=edge, va="center", size=7, color=GREY)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(title=title, ylim=(len(groups) - 0.4, -0.6))
        axes.grid(axis="y")
        axes.tick_params(left=False)
    panels[0].set_yticks(range(len(groups)), [_label(group.name) for group in groups])
    pair = f"{_label(name)} over {_label(comparison.baseline)}"
    label = f"gain in sentence {metric_title(comparison.metric)} of {pair}, with 95% interval"
    panels[0].figure.supxlabel(label, fontsize="medium")


def _box(axes: Axes, row: int, scores: Sequence[float], colour: str) -> None:
    axes.boxplot(
        scores,
        positions=[row],
        widths=0.55,
        orientation="horizontal",
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": f"{colour}66", "edgecolor": colour},
        medianprops={"color": INK},
        whiskerprops={"color": colour},
        capprops={"color": colour},
        flierprops={"markersize": 2.5, "markeredgecolor": colour},
    )


def _interval(axes: Axes, row: int, test: PairedTest, colour: str, is_fair: bool = True) -> None:
    """A gain with its interval. The dot is filled if a fair test finds it significant."""
    gain, margin = test.gain or 0.0, test.margin or 0.0
    fill = colour if is_fair and is_significant(test.p_corrected) else "white"
    axes.plot([gain - margin, gain + margin], [row, row], color=colour, linewidth=1.2)
    axes.plot(gain, row, "o", color=colour, markerfacecolor=fill, markersize=5)


def _label(name: str) -> str:
    """A long name loses its middle, so that it leaves room for the plot."""
    name, half = visible(name), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"
