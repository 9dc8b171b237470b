"""Permutation importance: how much worse a model does when a column is shuffled.

Wide tables are searched in groups. Only the groups that matter most are split, until single
columns are left, so the number of predictions grows with the logarithm of the width.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_sample_weight

from elmwood.plots.inputs import as_table, check_rows, encode_labels, sample_rows, to_native
from elmwood.plots.style import BLUE, INK, PLAIN_TEXT, Axes, new_axes, short_labels, style_axes

# Each round shuffles this many groups of columns, and splits the best quarter into four each.
N_GROUPS, N_PARTS = 64, 4
# About this many rows are predicted in all, and between the next two numbers for each shuffle.
PREDICTED_ROWS = 100_000
MIN_ROWS, MAX_ROWS = 200, 2000
# A small table is shuffled several times, to use up those rows.
MAX_REPEATS = 10


class Importance(NamedTuple):
    """Columns, the most important first. Of more than 64, only the leading ones are listed."""

    columns: list[Any]  # names in a frame, else positions
    fall: np.ndarray  # in R², or in the probability of the true class, averaged over the classes
    standard_error: np.ndarray


def column_importance(
    model: Any, X: Any, y: Any, *, columns: Sequence[Any] | None = None
) -> Importance:
    """The permutation importance of `columns`, by default all, measured on up to 2000 rows.

    Every class counts equally, however rare it is. The result is the same every time.
    """
    y, table = check_rows(model, X, y), as_table(X)
    names = table.columns if isinstance(table, nw.DataFrame) else range(math.prod(table.shape[1:]))
    if unknown := [name for name in ([] if columns is None else columns) if name not in names]:
        raise ValueError(f"columns lists {unknown[0]!r}, which is not a column of X.")
    chosen = np.arange(len(names)) if columns is None else np.array([*map(names.index, columns)])
    if not len(chosen):
        return Importance([], np.empty(0), np.empty(0))
    n_groups = min(len(chosen), N_GROUPS)
    n_rounds = 1 + math.ceil(math.log(len(chosen) / n_groups, N_PARTS))
    n_rows = int(np.clip(PREDICTED_ROWS // (n_rounds * n_groups), MIN_ROWS, MAX_ROWS))
    fall_of = _permutation_test(model, table, y, n_rows)
    groups = np.array_split(chosen, n_groups)
    while True:
        falls = np.array([fall_of(group) for group in groups])
        order = np.argsort(-falls.mean(axis=1), kind="stable")
        if max(map(len, groups)) == 1:
            break
        best = [groups[k] for k in order[: N_GROUPS // N_PARTS]]
        groups = [part for group in best for part in np.array_split(group, N_PARTS) if len(part)]
    return Importance(
        [names[groups[k][0]] for k in order],
        falls[order].mean(axis=1),
        falls[order].std(axis=1) / falls.shape[1] ** 0.5,
    )


def _permutation_test(
    model: Any, table: Any, y: np.ndarray, max_rows: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that shuffles some columns together, and gives the weighted loss of each row."""
    # The shuffled values come from a plain random sample, so they keep the column's distribution.
    rows = donor_rows = sample_rows(len(y), max_rows)
    weight, rng = np.ones(len(rows)), np.random.default_rng(0)
    if is_classifier(model):
        rows, weight = _balanced_sample(encode_labels(y, model.classes_)[0], max_rows, rng)
    n_repeats = min(max_rows // len(rows), MAX_REPEATS)
    original = table[np.tile(rows, n_repeats)]
    donors = table[np.concatenate([rng.permutation(donor_rows) for _ in range(n_repeats)])]
    if isinstance(table, nw.DataFrame):  # pandas would match rows by their index.
        original, donors = nw.maybe_reset_index(original), nw.maybe_reset_index(donors)
    y = y[np.tile(rows, n_repeats)]
    score = _class_score(model, y) if is_classifier(model) else _value_score(model, y)
    before = score(to_native(original))

    def fall_of(columns: np.ndarray) -> np.ndarray:
        falls = before - score(to_native(_replace_columns(original, donors, columns)))
        return falls.reshape(n_repeats, -1).mean(axis=0) * weight

    return fall_of


def _balanced_sample(
    labels: np.ndarray, max_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows taken from each class in turn, and weights under which the classes count equally."""
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    rows = np.sort(by_class[np.argsort(rank_in_class, kind="stable")[:max_rows]])
    return rows, compute_sample_weight("balanced", labels[rows])


def _class_score(model: Any, y: np.ndarray) -> Callable[[Any], np.ndarray]:
    if not hasattr(model, "predict_proba"):
        return lambda X: np.asarray(model.predict(X) == y, float)
    is_true = encode_labels(y, model.classes_)[0][:, None] == np.arange(len(model.classes_))
    return lambda X: (model.predict_proba(X) * is_true).sum(axis=1)


def _value_score(model: Any, y: np.ndarray) -> Callable[[Any], np.ndarray]:
    spread = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1)
    return lambda X: -np.square((np.reshape(model.predict(X), y.shape) - y) / spread).mean(axis=1)


def _replace_columns(original: Any, donors: Any, columns: np.ndarray) -> Any:
    """A copy of `original`, with these columns taken from `donors`."""
    taken = np.zeros(math.prod(original.shape[1:]), bool)
    taken[columns] = True
    if taken.all():
        return donors
    if isinstance(original, nw.DataFrame):
        # `with_columns` would take a pandas frame apart, column by column.
        kept = np.flatnonzero(~taken)
        parts = original[:, kept.tolist()], donors[:, columns.tolist()]
        return nw.concat(parts, how="horizontal")[:, np.r_[kept, columns].argsort().tolist()]
    if not sparse.issparse(original):
        mixed, where = original.copy(), taken.reshape(original.shape[1:])
        mixed[:, where] = donors[:, where]
        return mixed
    original, donors = original.copy(), donors.copy()
    original.data[taken[original.indices]] = donors.data[~taken[donors.indices]] = 0
    return original + donors


def importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: Sequence[Any] | None = None,
    top: int = 15,
    ax: "Axes | None" = None,
) -> Axes:
    """The `top` columns of `column_importance` as bars, with two standard errors either way."""
    if top < 1:
        raise ValueError(f"top must be a positive number of columns; got {top!r}.")
    names, falls, errors = (part[:top] for part in column_importance(model, X, y, columns=columns))
    labels = short_labels(name if isinstance(name, str) else f"column {name}" for name in names)
    ax = ax or new_axes(height=max(2.2, 0.9 + 0.24 * len(labels)))
    positions = np.arange(len(labels))
    whiskers = {"ecolor": INK, "elinewidth": 0.8}
    ax.barh(positions, falls, 0.66, xerr=2 * np.asarray(errors), color=BLUE, error_kw=whiskers)
    ax.set_yticks(positions, labels, **PLAIN_TEXT)
    ax.set_ylim(max(len(labels), 4) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)
    ax.tick_params("y", length=0)
    measure = "the true class's probability" if is_classifier(model) else "R²"
    return style_axes(ax, f"Fall in {measure}", "", grid="x")
