"""A regressor's residuals."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from elmwood.plots.canvas import BLUE, INK, ORANGE, Axes, frame, new_axes
from elmwood.plots.samples import as_table, checked_targets, native, some_rows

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
    y = checked_targets(model, X, y)
    if not 0 <= target < y.shape[1]:
        raise ValueError(f"target={target} is not a column of y. Use 0 to {y.shape[1] - 1}.")
    rows = some_rows(len(y), MAX_POINTS)
    predicted = np.reshape(model.predict(native(as_table(X)[rows])), y[rows].shape)
    return draw_residuals(y[rows, target], predicted[:, target], ax)


def draw_residuals(y: np.ndarray, predicted: np.ndarray, ax: "Axes | None" = None) -> Axes:
    ax, errors, rows = ax or new_axes(), y - predicted, some_rows(len(y), MAX_POINTS)
    opacity = float(np.clip(12 / len(rows) ** 0.5, 0.25, 0.8))
    ax.scatter(predicted[rows], errors[rows], s=14, color=BLUE, alpha=opacity, linewidths=0)
    ax.axhline(0, color=INK, linewidth=0.8)
    if (n_bins := min(len(y) // ROWS_PER_BIN, MAX_BINS)) > 1:
        bins = np.array_split(np.argsort(predicted), n_bins)
        medians = ([np.median(values[part]) for part in bins] for values in (predicted, errors))
        ax.plot(*medians, color=ORANGE, linewidth=2, label="median")
        ax.legend(frameon=False, loc="upper right")
    ax.locator_params("x", nbins=6)
    return frame(ax, "Predicted value", "Actual − predicted")
