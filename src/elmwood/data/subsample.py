"""The subsample: a few thousand rows on which scales are measured and from which nodes are drawn.

Rows are picked by position, not by a hash of their values, so that a column's unit cannot change
which are picked.
"""

import numpy as np

from elmwood.backend import HOST
from elmwood.data.duplicates import group_by
from elmwood.data.hashing import hash_examples, project_rows
from elmwood.data.rows import Rows, column_extremes

# Up to this many rows are sorted first, so that shuffling them does not change the model.
MAX_SORTED_ROWS = 8192
# A row counts for at most this many rows of median weight, or for 1 % of the rows if that is more.
# Otherwise a few heavy rows could make up the whole subsample.
MAX_WEIGHT_RATIO = 1000


def max_subsample_size(n_features: int) -> int:
    """The limit on the subsample's rows. It falls for wide X, which some models make dense."""
    return max(512, min(4096, 2**25 // n_features))


def draw_subsample(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """At most `count` distinct rows in random order, weighted by how often each was drawn.

    A row is drawn in proportion to its weight, and exactly as if it had been repeated instead.
    The result is in float64 on the host, and sparse if the rows are.
    """
    count = min(count, max_subsample_size(rows.X.shape[1]))
    quantiles = (np.arange(count) + rng.random(count)) / count
    if len(rows) <= MAX_SORTED_ROWS:
        order = _canonical_order(rows)
        picks = order[_weighted_positions(rows.weight[order], quantiles)]
    else:
        picks = _weighted_positions(rows.weight, quantiles)
    picks, draws = np.unique(rng.permutation(picks), return_inverse=True)
    drawn = rows[picks]
    duplicates = group_by(hash_examples(drawn)[draws])
    distinct = drawn[draws[duplicates.first_row]]
    X = distinct.X.astype(float) if distinct.is_sparse else HOST.asarray(distinct.X)
    return Rows(X, distinct.y, np.bincount(duplicates.of_row).astype(float))


def _weighted_positions(weight: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    if weight.min() == weight.max():
        return (quantiles * len(weight)).astype(int)
    max_weight = max(MAX_WEIGHT_RATIO, np.count_nonzero(weight) / 100) * np.median(
        weight[weight > 0]
    )
    running = np.minimum(weight, max_weight).cumsum()
    return np.searchsorted(running, quantiles * running[-1], side="right")


def _canonical_order(rows: Rows) -> np.ndarray:
    """Sort the rows along a fixed direction, with each column scaled by its range."""
    low, high = column_extremes(rows, np.arange(rows.X.shape[1]))
    varying, direction = high > low, np.zeros(len(low))
    ranges = (high - low)[varying]
    direction[varying] = np.random.default_rng(0).uniform(1, 2, len(ranges)) / ranges
    position = project_rows(rows, direction, np.zeros(rows.y.shape[1]), np.where(varying, low, 0))
    return np.lexsort([*rows.y.T, position])
