"""Point out the columns that nearly give the target away, as one filled in afterwards would."""

import numpy as np
import polars as pl

from elmwood.cli.console import note_on_scores
from elmwood.cli.training_data import dense_ranks

# The check says nothing reliable on fewer rows, and needs no more.
MIN_ROWS, MAX_ROWS = 50, 4000
MAX_BINS = 64
# A legitimate column seldom explains more of the target's variance on its own.
MAX_EXPLAINED_VARIANCE = {"classification": 0.85, "regression": 0.98}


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
        note_on_scores(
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
