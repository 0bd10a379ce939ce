"""A heat map with one row for each dependency relation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from fairseq_syntax.analysis.report.figures import INK, new_figure


def draw_relation_grid(
    rows: Mapping[str, Sequence[float]], columns: Sequence[str], title: str, decimals: int
) -> Figure:
    """Each cell shows its value; darker is higher. NaN stays blank."""
    values = np.ma.masked_invalid([*rows.values()]).round(decimals)  # Float noise gets no colour.
    dark = 0.4 * values.min() + 0.6 * values.max()
    with new_figure(1.8 + 0.55 * len(columns), 0.9 + 0.18 * len(rows)) as figure:
        axes = figure.subplots()
        axes.pcolormesh(values, cmap="Blues", edgecolor="white", lw=0.5)
        for (row, column), value in np.ma.ndenumerate(values):
            text, colour = f"{value:.{decimals}f}", "white" if value > dark else INK
            axes.text(column + 0.5, row + 0.55, text, c=colour, size=7, ha="center", va="center")
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
        axes.set_yticks(np.arange(len(rows)) + 0.5, [*rows])
        axes.invert_yaxis()
        axes.xaxis.tick_top()
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
        axes.set_title(title)
    return figure
