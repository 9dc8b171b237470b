"""The one kind of figure that these studies need: curves with their spread, side by side."""

from math import ceil
from typing import Any

import pandas as pd
from matplotlib.figure import Figure


def panels(trials: pd.DataFrame, panel: str, line: str, x: str, y: str, **axes: Any) -> Figure:
    """Median curves in a band between the quartiles of the repeats.

    The four names are columns of `trials`. `axes` are properties of every panel, such as `xscale`.
    """
    n_panels = trials[panel].nunique()
    n_columns = min(n_panels, 3) if n_panels != 4 else 2
    n_rows = ceil(n_panels / n_columns)
    figure = Figure((3.0 * n_columns + 1.8, 2.7 * n_rows), layout="constrained")
    colors = {name: f"C{place}" for place, name in enumerate(trials[line].unique())}
    handles = {}
    for place, (title, part) in enumerate(trials.groupby(panel, sort=False), 1):
        ax = figure.add_subplot(n_rows, n_columns, place)
        for name, curve in part.groupby(line, sort=False):
            low, median, high = (curve.groupby(x)[y].quantile(q) for q in (0.25, 0.5, 0.75))
            (handles[name],) = ax.plot(median, color=colors[name])
            ax.fill_between(median.index, low, high, color=colors[name], alpha=0.15, linewidth=0)
        ax.locator_params(nbins=5)
        ax.set(title=title, xlabel=x, ylabel=y, **axes)
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, title=line, loc="outside right upper", frameon=False)
    return figure
