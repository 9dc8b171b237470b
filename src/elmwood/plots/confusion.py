"""The confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from elmwood.plots.inputs import check_rows, encode_labels
from elmwood.plots.style import (
    BLUE,
    INK,
    ORANGE,
    PLAIN_TEXT,
    Axes,
    new_axes,
    short_labels,
    style_axes,
)

MAX_CLASSES = 30


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: "Axes | None" = None) -> Axes:
    """Rows counted by true and predicted class, shaded by their share of the true class.

    Of more than 30 classes, those that take part in the most errors are shown and the rest pooled.
    """
    if not is_classifier(model):
        raise ValueError("A confusion matrix needs a classifier. For a regressor, use residuals.")
    y = check_rows(model, X, y)
    truth, classes = encode_labels(y, model.classes_)
    return draw_confusion(truth, encode_labels(model.predict(X), classes)[0], classes, ax)


def draw_confusion(
    truth: np.ndarray, predicted: np.ndarray, classes: Sequence[Any], ax: "Axes | None" = None
) -> Axes:
    from matplotlib.colors import LinearSegmentedColormap

    counts, labels = _count_pairs(truth, predicted, classes)
    size = len(labels)
    longest = max(map(len, labels))
    side = max(3.6, 0.28 * size) + 0.06 * longest
    ax = ax or new_axes(side + 1.2, side + 0.4)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    # The square root makes rare errors visible.
    shades = np.where(np.eye(size, dtype=bool), shares, -np.sqrt(shares))
    colors = LinearSegmentedColormap.from_list("errors", [ORANGE, "#f8f9fa", BLUE], 255)
    places = np.arange(size)
    ax.pcolormesh(places, places, shades, cmap=colors, vmin=-1, vmax=1, ec="white", lw=0.5)
    cell_points = 72 * ax.bbox.width / ax.figure.dpi / size
    font_size = float(np.clip(cell_points / 2.9, 4, 11))
    for row, column in np.argwhere(counts):
        color = "white" if shades[row, column] > 0.65 else INK
        text = _short_count(counts[row, column]) if size > 6 else f"{counts[row, column]:,}"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize=font_size)
    style: dict[str, Any] = PLAIN_TEXT | {"fontsize": min(10, 1.2 * font_size)}
    ax.set_yticks(places, labels, **style)
    if (longest - 1) * size > 45:  # Side by side, the names would collide.
        style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, labels, **style)
    ax.set_ylim(size - 0.5, -0.5)
    style_axes(ax, "Predicted class", "True class", grid=None).spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _count_pairs(
    truth: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]
) -> tuple[np.ndarray, list[str]]:
    shown, rest = np.arange(len(classes)), []
    if len(classes) > MAX_CLASSES:
        wrong = truth != predicted
        errors = np.bincount(np.r_[truth[wrong], predicted[wrong]], minlength=len(classes))
        shown = np.sort(np.argsort(-errors, kind="stable")[: MAX_CLASSES - 1])
        rest = [f"{len(classes) - len(shown)} others"]
    labels = short_labels([classes[code] for code in shown.tolist()] + rest)
    places = np.full(len(classes), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (places[truth], places[predicted]), 1)
    return counts, labels


def _short_count(count: int) -> str:
    if count < 10**4:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 10**6 else f"{count / 1e6:.1f}M"
