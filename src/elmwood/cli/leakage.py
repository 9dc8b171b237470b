"""Point out the columns that nearly give the target away, as one filled in afterwards would."""

import numpy as np
import polars as pl

from elmwood.cli.training_data import dense_ranks
from elmwood.data.rows import Rows
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import note

# The check says nothing reliable on fewer rows, and needs no more.
MIN_ROWS, MAX_ROWS = 50, 4000
MAX_BINS = 64
# A legitimate column seldom explains more of the target's variance on its own.
MAX_EXPLAINED_VARIANCE = {"classification": 0.85, "regression": 0.98}
N_WITNESSES = 100


def note_leaking_columns(inputs: pl.DataFrame, y: pl.Series, task: str) -> None:
    if len(y) < MIN_ROWS:
        return
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    ranks = dense_ranks(y[rows])[:, None]  # Ranks, so that a long tail hides nothing.
    targets = ranks == np.unique(ranks) if task == "classification" else ranks
    targets = targets - targets.mean(axis=0)
    explained = {column.name: _explained_variance(column, targets) for column in inputs[rows]}
    if leaking := [name for name in explained if explained[name] > MAX_EXPLAINED_VARIANCE[task]]:
        name = max(leaking, key=explained.__getitem__)
        others = f" (as do {len(leaking) - 1} others)" if len(leaking) > 1 else ""
        note(
            f"Column {name!r} nearly gives the target away on its own{others}. If it is only known "
            "after the fact, the score is too good: leave it out with --drop."
        )


def _explained_variance(column: pl.Series, targets: np.ndarray) -> float:
    """The leave-one-out R² of the mean target in each category, or in each bin of numbers."""
    bins = dense_ranks(column)
    n_bins = min(MAX_BINS, len(bins) // 4)
    if column.dtype not in (pl.String, pl.Categorical) and bins.max() > n_bins:
        bins = np.ceil(bins * n_bins / bins.max()).astype(int)
    sums = np.zeros((bins.max() + 1, targets.shape[1]))
    np.add.at(sums, bins, targets)
    n_others = np.maximum(np.bincount(bins)[bins, None] - 1, 1)
    errors = targets - (sums[bins] - targets) / n_others
    return float(1 - np.square(errors).sum() / np.square(targets).sum())


def _hash_rows(matrix: np.ndarray) -> np.ndarray:
    return Rows(matrix, matrix[:, :0], np.ones(len(matrix))).hashes()


def witnesses(model: TableModel, inputs: pl.DataFrame) -> np.ndarray:
    """Hashes of a few training rows, by which those are known if they come again."""
    hashes = inputs.select(model.encoder_.used).hash_rows()
    lone = hashes.is_unique().arg_true()
    if len(lone) < inputs.height / 2:  # Here, new rows are often the same as old ones.
        return np.empty(0, np.uint64)
    return _hash_rows(model.encode(inputs[lone.gather_every(len(lone) // N_WITNESSES + 1)]))


def seen_witnesses(model: TableModel, matrix: np.ndarray) -> set[int]:
    known = model.facts_.get("witnesses", ())
    return set(known[np.isin(known, _hash_rows(matrix))].tolist()) if len(known) else set()


def note_training_rows(model: TableModel, n_seen: int, n_rows: int, consequence: str) -> None:
    """`n_seen` of the witnesses were among `n_rows` rows."""
    share = n_seen / max(len(model.facts_.get("witnesses", ())), 1)
    if n_seen > 1 and share * model.facts_.get("fitted_rows", 0) > 0.25 * n_rows:
        note(f"Many of these rows are rows that the model was fitted on, so {consequence}.")
