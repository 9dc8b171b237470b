"""A regressor's residuals."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from elmwood.plots.inputs import as_table, check_rows, sample_rows, to_native
from elmwood.plots.style import BLUE, INK, ORANGE, Axes, new_axes, style_axes

MAX_POINTS = 2000
# The trend is measured in bins of at least this many rows.
ROWS_PER_BIN = 40
MAX_BINS = 12


def residuals(model: Any, X: Any, y: Any, *, target: int = 0, ax: "Axes | None" = None) -> Axes:
    """Actual minus predicted value against the prediction, for up to 2000 rows, and their median.

    `target` picks a column of y.
    """
    if is_classifier(model):
        raise ValueError("Residuals need a regressor. For a classifier, use confusion_matrix.")
    y = check_rows(model, X, y)
    if not 0 <= target < y.shape[1]:
        raise ValueError(f"target={target} is not a column of y. Use 0 to {y.shape[1] - 1}.")
    rows = sample_rows(len(y), MAX_POINTS)
    predicted = np.reshape(model.predict(to_native(as_table(X)[rows])), y[rows].shape)
    y, predicted, ax = y[rows, target], predicted[:, target], ax or new_axes()
    opacity = float(np.clip(12 / len(y) ** 0.5, 0.25, 0.8))
    ax.scatter(predicted, y - predicted, s=14, color=BLUE, alpha=opacity, linewidths=0)
    if (n_bins := min(len(y) // ROWS_PER_BIN, MAX_BINS)) > 1:
        centers, (_, _, median, _, _) = _binned_percentiles(y, predicted, n_bins)
        ax.plot(centers, median, color=ORANGE, linewidth=2, label="median")
        ax.legend(frameon=False, loc="upper right")
    return _finish(ax)


def draw_residual_bands(y: np.ndarray, predicted: np.ndarray) -> Axes:
    """Percentiles of the residuals in bins of the prediction. No row's target can be read off."""
    ax, n_bins = new_axes(), int(np.clip(len(y) // ROWS_PER_BIN, 2, MAX_BINS))
    centers, (p5, p25, median, p75, p95) = _binned_percentiles(y, predicted, n_bins)
    ax.fill_between(centers, p5, p95, color=BLUE, alpha=0.15, lw=0, label="90 % of rows")
    ax.fill_between(centers, p25, p75, color=BLUE, alpha=0.35, lw=0, label="50 % of rows")
    ax.plot(centers, median, color=ORANGE, linewidth=2, label="median")
    ax.legend(frameon=False)
    return _finish(ax)


def _binned_percentiles(
    y: np.ndarray, predicted: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's mean prediction, and the residuals' percentiles in shape (5, n_bins)."""
    bins = np.array_split(np.argsort(predicted), n_bins)
    percentiles = [np.percentile(y[rows] - predicted[rows], [5, 25, 50, 75, 95]) for rows in bins]
    return np.array([predicted[rows].mean() for rows in bins]), np.transpose(percentiles)


def _finish(ax: Axes) -> Axes:
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.locator_params("x", nbins=6)
    return style_axes(ax, "Predicted value", "Actual − predicted")
