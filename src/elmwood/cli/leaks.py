"""Notice what would make a score look better than the model is."""

import numpy as np
import polars as pl

from elmwood.cli.splits import codes_of
from elmwood.data.rows import Rows
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import note

SAMPLED_ROWS = 4000
FEWEST_ROWS = 50
MAX_BINS = 64
# The share of the target's variance that one column seldom explains by fair means.
SUSPICIOUS = {"classification": 0.85, "regression": 0.98}
N_WITNESSES = 100


def note_telltale_columns(inputs: pl.DataFrame, y: pl.Series, task: str) -> None:
    """Name the columns that alone give the target away, by leave-one-out over their values."""
    if len(y) < FEWEST_ROWS:
        return
    rows = np.random.default_rng(0).permutation(len(y))[:SAMPLED_ROWS]
    codes = codes_of(y[rows])
    # Ranks, so that a long tail hides nothing.
    targets = codes[:, None] == np.unique(codes) if task == "classification" else codes[:, None]
    targets = targets - targets.mean(axis=0)
    shares = {column.name: _explained(column, targets) for column in inputs[rows]}
    if found := [name for name, share in shares.items() if share > SUSPICIOUS[task]]:
        name = max(found, key=shares.__getitem__)
        others = f" (as do {len(found) - 1} others)" * (len(found) > 1)
        note(
            f"Column {name!r} nearly gives the target away on its own{others}. If it is only known "
            "after the fact, the score is too good: leave it out with --drop."
        )


def _explained(column: pl.Series, targets: np.ndarray) -> float:
    bins = codes_of(column)
    n_bins = min(MAX_BINS, len(bins) // 4)
    if column.dtype not in (pl.String, pl.Categorical) and bins.max() > n_bins:
        bins = np.ceil(bins * n_bins / bins.max()).astype(int)
    sums = np.zeros((bins.max() + 1, targets.shape[1]))
    np.add.at(sums, bins, targets)
    others = np.maximum(np.bincount(bins)[bins, None] - 1, 1)
    errors = targets - (sums[bins] - targets) / others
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
