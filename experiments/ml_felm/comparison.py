"""Experiment 3: every model on the paper's thirteen sets."""

import numpy as np
import pandas as pd

from experiments.data import Dataset
from experiments.harness import Run, cpu_timed, spread
from experiments.ml_felm import protocol
from experiments.ml_felm.cnn import CNN
from experiments.ml_felm.models import (
    OURS,
    PAPERS,
    PRINTED_ELM,
    PRINTED_FISHER,
    PRINTED_PLAIN,
    build,
)
from experiments.ml_felm.protocol import QUICK_ROWS, Rows

MODELS = ("ELM", "1D-CNN", "ML-ELM", "D-ML-ELM", "ML-GELM", "H-LR21-ELM", PAPERS, OURS)
# The least gain that the paper claims, in points.
CLAIMED_GAIN = 0.5
VALIDATION_SHARE = 0.2


def comparison(run: Run) -> None:
    """accuracy, recall, G-mean, F1 and times of every model on 13 sets (tables 3 to 6)"""
    rows = run.size(QUICK_ROWS, Rows(), Rows())
    epochs_and_steps = run.size((20, 200), (100, 15000), (100, 60000))
    jobs = [
        (
            data,
            model,
            epochs_and_steps if model == "1D-CNN" else protocol.widths(run, data.name),
            rows,
        )
        for data in run.datasets(protocol.SETS)
        for model in MODELS
    ]
    trials = run.trials(scores, jobs, protocol.repeats(run))
    run.csv("comparison-trials", trials)
    for name in "accuracy", "recall", "G-mean", "F1":
        table = spread(trials, name, "data", "model")
        table.loc["mean"] = trials.groupby("model")[name].mean().map("{:.2f}".format)
        run.table(f"comparison-{name.lower()}", f"Test {name}, %", table)
    for name in "training", "test":
        # The median, since a process's first fit also pays for imports.
        table = trials.pivot_table(f"{name} seconds", "data", "model", "median", sort=False)
        table.loc["sum"] = table.sum()
        run.table(f"comparison-{name}-time", f"Median CPU seconds of {name}", table)
    _report_gains(run, "comparison", trials, [PAPERS, OURS])


def scores(data: Dataset, model: str, sizes: tuple, rows: Rows, seed: int) -> dict:
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    estimator = CNN(*sizes, seed) if model == "1D-CNN" else build(model, sizes, seed)
    training, _ = cpu_timed(estimator.fit, X, y)
    test, predicted = cpu_timed(estimator.predict, X_test)
    found = {"training seconds": training, "test seconds": test}
    if model == "1D-CNN":
        found |= {"epochs run": estimator.epochs_run, "epoch kept": estimator.epoch_kept}
    return protocol.measures(y_test, predicted) | found


def printed(run: Run) -> None:
    """ELM, ML-ELM and ML-FELM in the paper's own settings, with strengths from its ranges"""
    rows, step = run.size(QUICK_ROWS, Rows(5000, 10000), Rows()), run.size(4, 1, 1)
    candidates = {
        PRINTED_ELM: [{}],
        PRINTED_PLAIN: [{"alpha": 10.0**-power} for power in range(-2, 9, step)],
        PRINTED_FISHER: [{"fisher": 10.0**power} for power in range(-3, 6, step)],
    }
    jobs = [
        (data, model, protocol.widths(run, data.name), strengths, rows)
        for data in run.datasets(protocol.SETS)
        for model, strengths in candidates.items()
    ]
    trials = run.trials(validated, jobs, protocol.repeats(run))
    run.csv("printed-trials", trials)
    run.table("printed-accuracy", "Test accuracy, %", spread(trials, "accuracy", "data", "model"))
    _report_gains(run, "printed", trials, [PRINTED_FISHER])


def validated(
    data: Dataset, model: str, widths: tuple, candidates: list[dict], rows: Rows, seed: int
) -> dict:
    """The test scores of the candidate that is best on training rows set aside."""
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    n_aside = round(VALIDATION_SHARE * len(X))
    fits = [build(model, widths, seed, **one).fit(X[n_aside:], y[n_aside:]) for one in candidates]
    best = np.argmax([fit.score(X[:n_aside], y[:n_aside]) for fit in fits])
    return protocol.measures(y_test, fits[best].predict(X_test)) | candidates[best]


def _report_gains(run: Run, study: str, trials: pd.DataFrame, models: list[str]) -> None:
    accuracy = trials.pivot_table("accuracy", "data", "model", sort=False)
    rows = [
        {"model": model, "over": other} | _summary(accuracy[model] - accuracy[other])
        for model in models
        for other in accuracy.columns.drop(model)
    ]
    title = f"Gain in accuracy, in points, over {len(accuracy)} sets"
    run.table(f"{study}-gains", title, pd.DataFrame(rows).set_index("model"))


def _summary(gains: pd.Series) -> dict:
    return {
        "mean": f"{gains.mean():+.2f}",
        "median": f"{gains.median():+.2f}",
        "sets ahead": int((gains > 0).sum()),
        f"by {CLAIMED_GAIN} or more": int((gains >= CLAIMED_GAIN).sum()),
    }
