"""Accuracy against a setting, with a line for each model."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# How an automatic choice is marked.
CHOICE = {"marker": "*", "s": 90, "color": "white", "edgecolors": "black", "zorder": 3}


def panels(n_columns: int, n_rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((3.4 * n_columns + 2, 2.9 * n_rows), layout="constrained")
    return figure, list(figure.subplots(n_rows, n_columns, squeeze=False).flat)


def draw_lines(ax: Axes, trials: pd.DataFrame, setting: str, first_colour: int = 0) -> None:
    """The mean and standard deviation over the seeds, at evenly spaced settings."""
    for colour, (model, own) in enumerate(trials.groupby("model", sort=False), first_colour):
        accuracy = own.groupby(own[setting].astype(str), sort=False).accuracy
        mean, deviation = accuracy.mean(), accuracy.std().fillna(0)
        ax.errorbar(mean.index, mean, deviation, fmt=f"C{colour}.-", label=model)
    ax.set(xlabel=setting, ylabel="Test accuracy, %")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)


def add_legend(figure: Figure, title: str | None = None) -> Figure:
    """One for all the panels."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside right center", frameon=False, title=title)
    return figure
