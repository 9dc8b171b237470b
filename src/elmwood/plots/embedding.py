"""A model's features in two dimensions."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from elmwood.plots.inputs import as_table, encode_labels, sample_rows, to_native
from elmwood.plots.style import BLUE, GREY, Axes, legend, new_axes, style_axes

MAX_POINTS = 2000
# As many as Matplotlib has colours.
MAX_CLASSES = 10
DOTS: dict[str, Any] = {"s": 12, "linewidths": 0}


def learned_features(
    model: Any, X: Any, y: Any = None, *, method: str = "pca", ax: "Axes | None" = None
) -> Axes:
    """Up to 2000 rows, placed by `transform` or else `hidden_outputs`, and coloured by y.

    `method` is "pca" for the two leading principal components, or "tsne", which keeps neighbours
    together and takes some seconds.
    """
    if method not in {"pca", "tsne"}:
        raise ValueError(f"method must be 'pca' or 'tsne'; got {method!r}.")
    table = as_table(X)
    n_rows = table.shape[0]
    if y is not None and np.shape(y) not in {(n_rows,), (n_rows, 1)}:
        raise ValueError(f"y must hold one value for each of {n_rows} rows; got {np.shape(y)}.")
    rows = sample_rows(n_rows, MAX_POINTS)
    points = _embed_in_2d(_features(model, to_native(table[rows])), method)
    ax = ax or new_axes(6)
    y = None if y is None else np.asarray(y).ravel()[rows]
    if y is None:
        ax.scatter(*points.T, color=BLUE, alpha=0.75, **DOTS)
    elif _is_continuous(model, y):
        ax.figure.colorbar(
            ax.scatter(points[:, 0], points[:, 1], c=y, **DOTS), ax=ax, label="Target"
        )
    else:
        _draw_classes(ax, points, y)
    axis = "Principal component" if method == "pca" else "t-SNE"
    return style_axes(ax, f"{axis} 1", f"{axis} 2", grid=None)


def _features(model: Any, X: Any) -> np.ndarray:
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "steps"):
        return _features(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    for name in "transform", "hidden_outputs":
        if hasattr(model, name):
            return np.asarray(getattr(model, name)(X), float)
    raise ValueError(
        f"This {type(model).__name__} has neither transform nor hidden_outputs, so it shows no "
        "features. Pass a model such as MultilayerELMClassifier, or an autoencoder."
    )


def _embed_in_2d(features: np.ndarray, method: str) -> np.ndarray:
    from sklearn.manifold import TSNE
    from sklearn.utils.extmath import randomized_svd

    rank = min(2 if method == "pca" else 50, *features.shape)
    left, sizes, _ = randomized_svd(features - features.mean(axis=0), rank, random_state=0)
    points = np.pad(left * sizes, ((0, 0), (0, max(2 - rank, 0))))
    if method == "pca" or len(points) < 5:
        return points[:, :2]
    return TSNE(perplexity=min(30, len(points) / 4), random_state=0).fit_transform(points)


def _is_continuous(model: Any, y: np.ndarray) -> bool:
    fractional = y.dtype.kind == "f" and bool((y % 1).any())
    return bool(is_regressor(model) or (fractional and not is_classifier(model)))


def _draw_classes(ax: Axes, points: np.ndarray, y: np.ndarray) -> None:
    codes, classes = encode_labels(y, np.unique(y))
    shown = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_CLASSES])
    names = [classes[code] for code in shown]
    handles = [
        ax.scatter(*points[codes == code].T, color=f"C{place}", alpha=0.75, **DOTS)
        for place, code in enumerate(shown)
    ]
    if len(classes) > len(shown):
        rest = points[~np.isin(codes, shown)]
        handles.append(ax.scatter(*rest.T, color=GREY, zorder=0.9, alpha=0.3, **DOTS))
        names.append("all others")
    legend(ax, handles, names, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=1.8)
