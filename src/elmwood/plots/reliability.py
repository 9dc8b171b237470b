"""Whether probabilities and intervals hold as often as they claim."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from elmwood.plots.canvas import BLUE, GREY, LITERAL, Axes, frame, new_axes, short_labels
from elmwood.plots.samples import as_table, checked_targets, class_codes, native, some_rows

COVERAGES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# Each coverage takes a prediction.
MAX_INTERVAL_ROWS = 5000


def calibration(model: Any, X: Any, y: Any, *, ax: "Axes | None" = None) -> Axes:
    """What was claimed against what happened, with 95 % error bars.

    With two classes the claim is the second one's probability, with more the predicted one's.
    For a regressor it is the coverage asked of `predict_interval`, on up to 5000 rows.
    """
    y = checked_targets(model, X, y)
    method = "predict_proba" if is_classifier(model) else "predict_interval"
    if not hasattr(model, method):
        raise ValueError(f"Calibration needs {method}, which this {type(model).__name__} lacks.")
    if is_classifier(model):
        truth, classes = class_codes(y, model.classes_)
        return draw_calibration(truth, np.asarray(model.predict_proba(X)), classes, ax)
    rows = some_rows(len(y), MAX_INTERVAL_ROWS)
    X, y = native(as_table(X)[rows]), y[rows]

    def share_inside(coverage: float) -> float:
        bounds = np.reshape(model.predict_interval(X, coverage=coverage), (*y.shape, 2))
        return float(np.mean((bounds[..., 0] <= y) & (y <= bounds[..., 1])))

    shares = [share_inside(COVERAGES[0])]
    with suppress(ValueError):  # A model of few rows refuses the highest coverages.
        shares.extend(map(share_inside, COVERAGES[1:]))
    ax = _draw(np.array(COVERAGES[: len(shares)]), np.array(shares), len(y), ax)
    return frame(ax, "Coverage asked for", "Rows inside their interval")


def draw_calibration(
    truth: np.ndarray, probabilities: np.ndarray, classes: list[Any], ax: "Axes | None" = None
) -> Axes:
    if probabilities.shape[1] == 2:
        claims, hits, subject = (
            probabilities[:, 1],
            truth == 1,
            f"“{short_labels(classes[1:2])[0]}”",
        )
    else:
        claims, hits = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
        subject = "the predicted class"
    n_bins = 10 if len(truth) >= 300 else 5
    _, bins, counts = np.unique(
        (claims * n_bins).astype(int).clip(0, n_bins - 1), return_inverse=True, return_counts=True
    )
    ax = _draw(np.bincount(bins, claims) / counts, np.bincount(bins, hits) / counts, counts, ax)
    frame(ax, f"Probability given to {subject}", "Rows of that class")
    ax.xaxis.label.set(**LITERAL)
    return ax


def _draw(claims: np.ndarray, shares: np.ndarray, counts: Any, ax: "Axes | None") -> Axes:
    from matplotlib.ticker import PercentFormatter

    ax = ax or new_axes()
    # Wilson's interval, which is sound for few rows and for shares near 0 or 1.
    doubt = 1.96**2 / counts
    middle = (shares + doubt / 2) / (1 + doubt)
    reach = np.sqrt(doubt * (shares * (1 - shares) + doubt / 4)) / (1 + doubt)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="ideal")
    ax.vlines(claims, middle - reach, middle + reach, color=BLUE, alpha=0.35, linewidth=2)
    ax.plot(claims, shares, "o-", color=BLUE, markersize=5, linewidth=1.2, label="observed")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(frameon=False, loc="upper left")
    return ax
