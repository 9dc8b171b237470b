"""Save a tiny model of each family, with its answers, in a new folder named for this release.

Run `python tests/released/make.py` once for each release. A folder that exists is never rewritten.
"""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl

import elmwood as ew
from elmwood.auto.effort import EFFORTS
from elmwood.cli import app
from elmwood.kernel.setup import Capacity
from elmwood.streaming.warm_up import WARM_UP_ROWS

FOLDER = Path(__file__).with_name(ew.__version__)
METHODS = "predict", "predict_proba", "predict_interval", "transform"
N_ROWS, N_NEW = 60, 6
rng = np.random.default_rng(0)


def table(n_columns):
    """Training rows and then new ones, with a real target and a class."""
    X = rng.normal(size=(N_ROWS + N_NEW, n_columns)).round(2)
    values = (X[:, 0] + np.sin(2 * X[:, 1])).round(2)
    return X, values, np.array(["low", "middle", "high"])[np.digitize(values, [-0.7, 0.7])]


def answers(model, X):
    return {name: getattr(model, name)(X).tolist() for name in METHODS if hasattr(model, name)}


def record(name, X, y, *, trainable=True, fixed=False):
    """With `fixed` nodes and penalty, even the answers after more rows may never change."""
    model = ew.load(FOLDER / f"{name}.elm")
    rows = X.to_dict(as_series=False) if isinstance(X, pl.DataFrame) else X.tolist()
    facts = {"X": rows, "answers": answers(model, X)}
    if trainable and hasattr(model, "partial_fit"):
        facts["y"] = y.tolist()
    if fixed:
        facts["answers_after"] = answers(model.partial_fit(X, y), X)
    (FOLDER / f"{name}.json").write_text(json.dumps(facts) + "\n")


def keep(name, model, X, y, *, trainable=True, warmed_up=False):
    # Repeats take a stream past its warm-up, and add nothing to the file.
    rows = np.arange(WARM_UP_ROWS + 1 if warmed_up else N_ROWS) % N_ROWS
    weight = np.full(len(rows), N_ROWS / len(rows))
    model.set_params(random_state=0).fit(X[rows], y[rows], sample_weight=weight)
    if warmed_up:
        model.partial_fit(X[:2], y[:2])
    ew.save(model, FOLDER / f"{name}.elm", trainable=trainable)
    fixed = warmed_up and model.alpha != "auto"
    record(name, X[N_ROWS:], y[N_ROWS:], trainable=trainable, fixed=fixed)


def keep_models():
    X, values, labels = table(4)
    gappy = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    keep("elm-warming-up", ew.ELMClassifier(8, activation="rbf"), gappy, labels)
    keep("elm-searched", ew.ELMRegressor(8), gappy, values, warmed_up=True)
    for name, model in {
        "elm": ew.ELMRegressor(8, direct_links=True),
        "kernel-exact": ew.KernelELMRegressor("laplace", learn_metric=True, n_centers=None),
        "kernel-centres": ew.KernelELMClassifier(n_centers=8),
        "multilayer": ew.MultilayerELMClassifier((4, 8), depth="full", precision="float32"),
        "deep-rvfl": ew.DeepRVFLRegressor((5, 5)),
        "deep-kernel": ew.DeepKernelELMRegressor((4,), max_hidden=3, max_evals=60),
        "conv": ew.ConvELMClassifier((2, 2), n_filters=4, flip=True),
    }.items():
        y = labels if hasattr(model, "class_weight") else values
        keep(name, model.set_params(alpha=0.1), X, y, warmed_up=True)
    keep("incremental", ew.IncrementalELMClassifier(6), X, labels)
    some = np.where(np.arange(len(X)) % 2, -1, values > 0)
    keep("semi-supervised", ew.SemiSupervisedELMClassifier((8,)), X, some)
    for kind in "ELM", "Fisher", "Denoising", "Graph", "L21", "Sparse", "Kernel":
        keep(f"autoencoder-{kind.lower()}", getattr(ew, f"{kind}Autoencoder")(3), X, labels)
    # So little room that these few rows are cut into regions, as a long table's are.
    cramped = replace(EFFORTS["fast"], capacity=Capacity(40, 1, 8), region_rows=30)
    with patch.dict(EFFORTS, fast=cramped):
        keep("auto", ew.AutoELMRegressor("fast"), X[:, :2], values)
    X, _, labels = table(96)  # The fewest columns, and nodes, that are multiplied in 8 bits.
    keep("int8", ew.ELMClassifier(128, precision="int8"), X, labels, trainable=False)


def keep_command_line_model():
    X, values, _ = table(2)
    frame = pl.DataFrame(
        {
            "id": [f"L{row}" for row in range(len(X))],
            "size": [f"{value} kg" for value in X[:, 0]],
            "day": [f"{13 + row % 15}/{1 + row % 12:02}/2024" for row in range(len(X))],
            "sign": np.where(X[:, 1] > 0, "plus", "minus"),
            "colour": rng.choice(["red", "green", "blue"], len(X)),
            "remark": [f"{'good' if v > 0 else 'bad'} lot {row}" for row, v in enumerate(values)],
        }
    )
    with TemporaryDirectory() as scratch:
        data = Path(scratch, "lots.csv")
        frame.with_columns(price=values)[:N_ROWS].write_csv(data)
        options = ["--target", "price", "--model", "elm", "--set", "n_hidden=8", "--out"]
        app(["fit", str(data), *options, str(FOLDER / "command-line.elm")], standalone_mode=False)
    record("command-line", frame[N_ROWS:], values[N_ROWS:])


if __name__ == "__main__":
    FOLDER.mkdir()
    keep_models()
    keep_command_line_model()
