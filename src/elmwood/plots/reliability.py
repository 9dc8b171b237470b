"""The calibration of probabilities and of prediction intervals."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from elmwood.plots.inputs import as_table, check_rows, encode_labels, sample_rows, to_native
from elmwood.plots.style import BLUE, GREY, PLAIN_TEXT, Axes, new_axes, short_labels, style_axes

COVERAGES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# The rows are predicted again for each coverage.
MAX_INTERVAL_ROWS = 5000


def calibration(model: Any, X: Any, y: Any, *, ax: "Axes | None" = None) -> Axes:
    """A reliability diagram: predicted against observed frequencies, with 95 % error bars.

    With two classes it shows the probability of the second, and with more that of the predicted
    class. For a regressor it shows the coverage of `predict_interval`, on up to 5000 rows.
    """
    y = check_rows(model, X, y)
    method = "predict_proba" if is_classifier(model) else "predict_interval"
    if not hasattr(model, method):
        raise ValueError(f"Calibration needs {method}, which this {type(model).__name__} lacks.")
    if is_classifier(model):
        truth, classes = encode_labels(y, model.classes_)
        return draw_calibration(truth, np.asarray(model.predict_proba(X)), classes, ax)
    rows = sample_rows(len(y), MAX_INTERVAL_ROWS)
    X, y = to_native(as_table(X)[rows]), y[rows]

    def observed_coverage(coverage: float) -> float:
        bounds = np.reshape(model.predict_interval(X, coverage=coverage), (*y.shape, 2))
        return float(np.mean((bounds[..., 0] <= y) & (y <= bounds[..., 1])))

    observed = [observed_coverage(COVERAGES[0])]
    with suppress(ValueError):  # A model of few rows refuses the highest coverages.
        observed.extend(map(observed_coverage, COVERAGES[1:]))
    ax = _draw(np.array(COVERAGES[: len(observed)]), np.array(observed), len(y), ax)
    return style_axes(ax, "Coverage asked for", "Rows inside their interval")


def draw_calibration(
    truth: np.ndarray, probabilities: np.ndarray, classes: list[Any], ax: "Axes | None" = None
) -> Axes:
    if probabilities.shape[1] == 2:
        predicted, is_correct = probabilities[:, 1], truth == 1
        subject = f"“{short_labels(classes[1:2])[0]}”"
    else:
        predicted, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
        subject = "the predicted class"
    n_bins = 10 if len(truth) >= 300 else 5
    _, bins, counts = np.unique(
        (predicted * n_bins).astype(int).clip(0, n_bins - 1),
        return_inverse=True,
        return_counts=True,
    )
    ax = _draw(
        np.bincount(bins, predicted) / counts, np.bincount(bins, is_correct) / counts, counts, ax
    )
    style_axes(ax, f"Probability given to {subject}", "Rows of that class")
    ax.xaxis.label.set(**PLAIN_TEXT)
    return ax


def _draw(predicted: np.ndarray, observed: np.ndarray, counts: Any, ax: "Axes | None") -> Axes:
    from matplotlib.ticker import PercentFormatter

    ax = ax or new_axes()
    # Wilson's interval, which is sound for few rows and for shares near 0 or 1.
    z2_per_row = 1.96**2 / counts
    center = (observed + z2_per_row / 2) / (1 + z2_per_row)
    half_width = np.sqrt(z2_per_row * (observed * (1 - observed) + z2_per_row / 4)) / (
        1 + z2_per_row
    )
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="ideal")
    ax.vlines(
        predicted, center - half_width, center + half_width, color=BLUE, alpha=0.35, linewidth=2
    )
    ax.plot(predicted, observed, "o-", color=BLUE, markersize=5, linewidth=1.2, label="observed")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(frameon=False, loc="upper left")
    return ax
