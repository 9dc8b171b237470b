"""Experiment 1: how well an autoencoder's code keeps the classes apart."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import calinski_harabasz_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from experiments.data import Dataset
from experiments.harness import Run, spread
from experiments.ml_felm import protocol
from experiments.ml_felm.models import OURS, PAPERS, PRINTED_FISHER, PRINTED_PLAIN, autoencoder
from experiments.ml_felm.protocol import Rows

# The model whose autoencoder gives each code, and its strengths.
CODES = {
    "raw": (None, {}),
    "printed ELM-AE": (PRINTED_PLAIN, {"alpha": 10.0}),
    "printed FELM-AE": (PRINTED_FISHER, {"fisher": 100.0}),
    "printed, λ = 10⁵": (PRINTED_FISHER, {"fisher": 1e5}),
    "ELM-AE": ("ML-ELM", {}),
    "FELM-AE (paper's)": (PAPERS, {}),
    "FELM-AE (ours)": (OURS, {}),
}


def features(run: Run) -> None:
    """t-SNE and class separation of raw, ELM-AE and FELM-AE features (figures 4 and 5)"""
    rows, n_points = protocol.mnist_rows(run), run.size(300, 1500, 10000)
    jobs = [
        (data, code, *recipe, protocol.widths(run, data.name)[0], rows, n_points)
        for data in run.datasets(["mnist", "fashion_mnist"])
        for code, recipe in CODES.items()
    ]
    trials = run.trials(separation, jobs, protocol.repeats(run))
    run.csv("features-trials", trials.drop(columns=["points", "labels"]))
    for name, title in {
        "separation": "tr Sb / tr Sw of the test rows",
        "neighbours": "Test accuracy of the five nearest training rows, %",
    }.items():
        run.table(f"features-{name}", title, spread(trials, name, "data", "code"))
    run.figure("features", _draw(trials[trials.seed == 0]))


def separation(
    data: Dataset,
    code: str,
    model: str | None,
    strengths: dict,
    width: int,
    rows: Rows,
    n_points: int,
    seed: int,
) -> dict:
    """Measured on test rows, whose labels the Fisher term has not seen."""
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    if model is not None:
        encoder = autoencoder(model, n_hidden=width, activate=False, random_state=seed, **strengths)
        X, X_test = encoder.fit_transform(X, y), encoder.transform(X_test)
    n_classes = len(np.unique(y_test))
    freedom = (n_classes - 1) / (len(y_test) - n_classes)
    found = {
        "separation": freedom * calinski_harabasz_score(X_test, y_test),
        "neighbours": 100 * KNeighborsClassifier(5).fit(X, y).score(X_test, y_test),
    }
    if seed == 0:
        found |= {"points": _plane(X_test[:n_points]), "labels": y_test[:n_points]}
    return found


def _plane(X: np.ndarray) -> np.ndarray:
    principal = PCA(min(50, *X.shape), random_state=0)
    embedding = TSNE(perplexity=min(30, len(X) / 4), random_state=0)
    return make_pipeline(principal, embedding).fit_transform(X).astype(float).round(2)


def _draw(trials: pd.DataFrame) -> Figure:
    n_sets = trials.data.nunique()
    figure = Figure((1.7 * len(CODES), 2.1 * n_sets), layout="constrained")
    grid = figure.subplots(n_sets, len(CODES), squeeze=False)
    for ax, trial in zip(grid.flat, trials.itertuples(), strict=True):
        ax.scatter(*np.transpose(trial.points), c=trial.labels, cmap="tab10", s=4, linewidths=0)
        ax.set(xticks=[], yticks=[], ylabel=trial.data)
        ax.set_title(f"{trial.code}\n{trial.separation:.2f}", fontsize="medium")
        ax.label_outer()
    return figure
