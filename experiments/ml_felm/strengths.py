"""Experiment 2, first part: ML-FELM on MNIST over a grid of λ and C."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import linalg

from experiments.data import Dataset
from experiments.harness import Run, spread
from experiments.ml_felm import charts, protocol
from experiments.ml_felm.models import FISHER_MODELS, build
from experiments.ml_felm.protocol import Rows

C_POWERS = range(-3, 8)
# The colours span this many points below the best of a panel.
COLOUR_RANGE = 10


def strengths(run: Run) -> None:
    """accuracy over the grid of λ and C, with the automatic choice (figure 6)"""
    rows = protocol.mnist_rows(run)
    jobs = [
        (data, model, protocol.widths(run, data.name), fisher, C_POWERS, rows)
        for data in run.datasets(["mnist"])
        for model in FISHER_MODELS
        for fisher in ["auto", *(10.0**power for power in range(-5, 6, run.size(5, 2, 1)))]
    ]
    trials = run.trials(over_c, jobs, protocol.repeats(run))
    run.csv("strengths-trials", trials)
    grid, chosen = trials[trials.fisher != "auto"], trials[trials.fisher == "auto"]
    table = spread(grid.astype({"log C": int}), "accuracy", ["model", "first log λ"], "log C")
    run.table("strengths", "Test accuracy, %, with a column for each log C", table)
    facts = chosen.melt("model", ["first log λ", "second log λ", "log C", "accuracy"])
    run.table(
        "strengths-chosen", "The automatic choice", spread(facts, "value", "model", "variable")
    )
    run.figure("strengths", _draw(grid, chosen))


def over_c(
    data: Dataset,
    model: str,
    widths: tuple,
    fisher: float | str,
    c_powers: range,
    rows: Rows,
    seed: int,
) -> list[dict]:
    """A row for each C, or only for the model's own C if λ is "auto"."""
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    fitted = build(model, widths, seed, fisher=fisher).fit(X, y)
    first, second = (np.log10(layer["fisher"]) for layer in fitted.autoencoder_params_)
    if fisher == "auto":
        predictions = [(-np.log10(fitted.alpha_), fitted.predict(X_test))]
    else:
        alphas = [10.0**-power for power in c_powers]
        predictions = zip(c_powers, refitted(fitted, X, y, X_test, alphas), strict=True)
    return [
        {"first log λ": first, "second log λ": second, "log C": power}
        | {"accuracy": 100 * np.mean(predicted == y_test)}
        for power, predicted in predictions
    ]


def refitted(
    model, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, alphas: Sequence[float]
) -> Iterator[np.ndarray]:
    """The classes predicted from the model's hidden layer with each α, by one decomposition."""
    H, H_test = (model.hidden_outputs(A).astype(float) for A in (X, X_test))
    targets, intercept = (y[:, None] == model.classes_).astype(float), 0
    if model.fit_intercept:
        mean, intercept = H.mean(axis=0), targets.mean(axis=0)
        H -= mean
        H_test -= mean
    values, vectors = linalg.eigh(H.T @ H, driver="evd")
    cross = vectors.T @ (H.T @ targets)
    for alpha in alphas:
        weights = vectors @ (cross / (values.clip(0) + alpha)[:, None])
        yield model.classes_[np.argmax(H_test @ weights + intercept, axis=1)]


def _draw(grid: pd.DataFrame, chosen: pd.DataFrame) -> Figure:
    figure, axes = charts.panels(len(FISHER_MODELS))
    for ax, (model, own) in zip(axes, grid.groupby("model", sort=False), strict=True):
        accuracy = own.pivot_table("accuracy", "log C", "first log λ")
        lowest = max(accuracy.min(axis=None), accuracy.max(axis=None) - COLOUR_RANGE)
        cells = ax.pcolormesh(accuracy.columns, accuracy.index, accuracy, vmin=lowest)
        figure.colorbar(cells, label="Test accuracy, %", extend="min")
        picks = chosen[chosen.model == model]
        for layer, marker in ("second", "o"), ("first", "*"):
            style = charts.CHOICE | {"marker": marker}
            ax.scatter(picks[f"{layer} log λ"], picks["log C"], label=f"{layer} layer", **style)
        ax.set(title=model, xlabel="log λ", ylabel="log C")
    return charts.add_legend(figure, "Automatic choice")
