"""Column importance: how much worse a model does when one of the user's columns is shuffled.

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

from elmwood.plots.canvas import BLUE, INK, LITERAL, Axes, frame, new_axes, short_labels
from elmwood.plots.samples import as_table, checked_targets, class_codes, native, some_rows

# Each round tries this many groups, and splits the best quarter into four each.
GROUPS, PARTS = 64, 4
# About this many rows are predicted in all, with between these numbers in each trial.
PREDICTED_ROWS = 100_000
MIN_ROWS, MAX_ROWS = 200, 2000
MAX_REPEATS = 10


class Importance(NamedTuple):
    """Columns, the most important first. Of more than 64, only the leading ones are listed."""

    columns: list[Any]  # names in a frame, else positions
    fall: np.ndarray  # in R², or in the mean probability of the true class
    standard_error: np.ndarray


def column_importance(
    model: Any, X: Any, y: Any, *, columns: Sequence[Any] | None = None
) -> Importance:
    """Measure `columns`, by default all, on up to 2000 rows. The result is the same every time."""
    y, table = checked_targets(model, X, y), as_table(X)
    names = table.columns if isinstance(table, nw.DataFrame) else range(math.prod(table.shape[1:]))
    if unknown := [name for name in ([] if columns is None else columns) if name not in names]:
        raise ValueError(f"columns lists {unknown[0]!r}, which is not a column of X.")
    chosen = np.arange(len(names)) if columns is None else np.array([*map(names.index, columns)])
    if not len(chosen):
        return Importance([], np.empty(0), np.empty(0))
    n_rounds = 1 + math.ceil(math.log(max(len(chosen) / GROUPS, 1), PARTS))
    budget = np.clip(PREDICTED_ROWS // (n_rounds * min(len(chosen), GROUPS)), MIN_ROWS, MAX_ROWS)
    trial = _trials(model, table, y, int(budget))
    groups = np.array_split(chosen, min(len(chosen), GROUPS))
    while True:
        falls = np.array([trial(group) for group in groups])
        order = np.argsort(-falls.mean(axis=1), kind="stable")
        if max(map(len, groups)) == 1:
            break
        best = [groups[place] for place in order[: GROUPS // PARTS]]
        groups = [part for group in best for part in np.array_split(group, min(len(group), PARTS))]
    return Importance(
        [names[groups[place][0]] for place in order],
        falls[order].mean(axis=1),
        falls[order].std(axis=1) / falls.shape[1] ** 0.5,
    )


def _trials(
    model: Any, table: Any, y: np.ndarray, budget: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from columns to what each row loses when they are shuffled together."""
    rows, rng = some_rows(len(y), budget), np.random.default_rng(0)
    n_repeats = min(budget // len(rows), MAX_REPEATS)
    own = table[np.tile(rows, n_repeats)]
    donors = table[np.concatenate([rng.permutation(rows) for _ in range(n_repeats)])]
    if isinstance(table, nw.DataFrame):  # pandas would match rows by their index.
        own, donors = nw.maybe_reset_index(own), nw.maybe_reset_index(donors)
    y = y[np.tile(rows, n_repeats)]
    score = _class_score(model, y) if is_classifier(model) else _value_score(model, y)
    before = score(native(own))

    def trial(columns: np.ndarray) -> np.ndarray:
        falls = before - score(native(_mixed(own, donors, columns)))
        return falls.reshape(n_repeats, -1).mean(axis=0)

    return trial


def _class_score(model: Any, y: np.ndarray) -> Callable[[Any], np.ndarray]:
    if not hasattr(model, "predict_proba"):
        return lambda X: np.asarray(model.predict(X) == y, float)
    is_true = class_codes(y, model.classes_)[0][:, None] == np.arange(len(model.classes_))
    return lambda X: (model.predict_proba(X) * is_true).sum(axis=1)


def _value_score(model: Any, y: np.ndarray) -> Callable[[Any], np.ndarray]:
    spread = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1)
    return lambda X: -np.square((np.reshape(model.predict(X), y.shape) - y) / spread).mean(axis=1)


def _mixed(own: Any, donors: Any, columns: np.ndarray) -> Any:
    """`own`, with these columns taken from `donors`."""
    taken = np.zeros(math.prod(own.shape[1:]), bool)
    taken[columns] = True
    if taken.all():
        return donors
    if isinstance(own, nw.DataFrame):
        # `with_columns` would take a pandas frame apart, column by column.
        kept = np.flatnonzero(~taken)
        parts = own[:, kept.tolist()], donors[:, columns.tolist()]
        return nw.concat(parts, how="horizontal")[:, np.r_[kept, columns].argsort().tolist()]
    if not sparse.issparse(own):
        mixed, where = own.copy(), taken.reshape(own.shape[1:])
        mixed[:, where] = donors[:, where]
        return mixed
    own, donors = own.copy(), donors.copy()
    own.data[taken[own.indices]] = donors.data[~taken[donors.indices]] = 0
    return own + donors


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
    places = np.arange(len(labels))
    whiskers = {"ecolor": INK, "elinewidth": 0.8}
    ax.barh(places, falls, 0.66, xerr=2 * np.asarray(errors), color=BLUE, error_kw=whiskers)
    ax.set_yticks(places, labels, **LITERAL)
    ax.set_ylim(max(len(labels), 4) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)
    ax.tick_params("y", length=0)
    measure = "the true class's probability" if is_classifier(model) else "R²"
    return frame(ax, f"Fall in {measure}", "", grid="x")
