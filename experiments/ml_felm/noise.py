"""Experiment 3, second part: Gaussian noise on the training rows."""

import numpy as np

from experiments.data import Dataset
from experiments.harness import Run, spread
from experiments.ml_felm import charts, protocol
from experiments.ml_felm.models import OURS, PAPERS, build
from experiments.ml_felm.protocol import QUICK_ROWS, Rows

MODELS = ("ML-ELM", "D-ML-ELM", "ML-GELM", PAPERS, OURS)
DECIBELS = (30, 25, 20, 15, 10)


def noise(run: Run) -> None:
    """accuracy after training on noisy rows, at 30 to 10 dB (table 7, figure 9)"""
    rows = run.size(QUICK_ROWS, Rows(test=10000), Rows())
    jobs = [
        (data, model, protocol.widths(run, data.name), decibels, rows)
        for data in run.datasets(["satimage", "letter", "rectangles"])
        for decibels in run.size((30, 10), DECIBELS, DECIBELS)
        for model in MODELS
    ]
    trials = run.trials(after_noise, jobs, protocol.repeats(run))
    trials = trials.rename(columns={"decibels": "SNR, dB"})
    run.csv("noise-trials", trials)
    run.table("noise", "Test accuracy, %", spread(trials, "accuracy", ["data", "SNR, dB"], "model"))
    figure, axes = charts.panels(trials.data.nunique())
    for ax, (name, own) in zip(axes, trials.groupby("data", sort=False), strict=True):
        charts.draw_lines(ax, own, "SNR, dB")
        ax.set_title(name)
    run.figure("noise", charts.add_legend(figure))


def after_noise(
    data: Dataset, model: str, widths: tuple, decibels: int, rows: Rows, seed: int
) -> dict:
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    fitted = build(model, widths, seed).fit(with_noise(X, decibels, seed), y)
    return {"accuracy": 100 * fitted.score(X_test, y_test)}


def with_noise(X: np.ndarray, decibels: float, seed: int) -> np.ndarray:
    """The signal's power is the mean square of all entries."""
    deviation = np.sqrt(np.mean(X**2) / 10 ** (decibels / 10))
    return X + deviation * np.random.default_rng(seed).standard_normal(X.shape, X.dtype)
