"""Find duplicate rows. A model that has learnt one copy would look too good on the others."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from elmwood.backend import HOST, Array
from elmwood.data.hashing import hash_rows, project_rows
from elmwood.data.rows import Rows

# A contingency table has at most this many columns, unless all are indicators, and at most this
# many values in a column.
MAX_CONTINGENCY_COLUMNS = 256
MAX_CONTINGENCY_VALUES = 32
# A row's near-duplicate lies within this share of the distance to its eighth neighbour.
NEAR_DUPLICATE_DISTANCE = 0.01
N_NEIGHBOURS = 8
# Up to 8 % of rows have so near a neighbour by chance, so a smaller share than this is ignored.
MIN_NEAR_DUPLICATE_SHARE = 0.2


class Groups(NamedTuple):
    """Groups of rows, numbered in the order in which they first appear."""

    of_row: np.ndarray  # the group of each row
    first_row: np.ndarray  # the first row of each group


def group_by(keys: np.ndarray) -> Groups:
    """Group the rows that have equal keys."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return Groups(np.argsort(np.argsort(first))[group], np.sort(first))


def find_duplicates(X: Array) -> Groups:
    """Group the equal rows of a dense or sparse matrix. NaN equals NaN."""
    return group_by(hash_rows(X))


def find_near_duplicates(rows: Rows) -> np.ndarray:
    """Label distinct rows so that those which differ only by rounding share a label.

    Joining two exports of one table makes such rows. Neighbours are searched in a random
    projection of the inputs and targets, where a k-d tree is fast.
    """
    (n_rows, n_inputs), own_labels = rows.X.shape, np.arange(len(rows))
    if rows.is_sparse or n_rows <= 4 * N_NEIGHBOURS:
        return own_labels
    head = np.hstack([HOST.asarray(rows.X[:256]), rows.y[:256]])
    if not (head > np.floor(head))[:, :n_inputs].any():  # Whole numbers were not rounded.
        return own_labels
    low, high = np.fmin.reduce(head), np.fmax.reduce(head)
    directions = np.random.default_rng(0).normal(size=(4, len(low)))
    directions /= np.where(high > low, high / 2 - low / 2, np.inf)
    center = np.nan_to_num(low[:n_inputs])
    points = np.column_stack(
        [project_rows(rows, d[:n_inputs], d[n_inputs:], center) for d in directions]
    )
    points = np.nan_to_num(points).clip(-1e100, 1e100)
    tree = KDTree(points)

    def near_pairs(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, neighbours = tree.query(queries, N_NEIGHBOURS + 1)
        is_near = distances <= NEAR_DUPLICATE_DISTANCE * distances[:, -1:]
        return np.nonzero(is_near)[0], neighbours[is_near]

    # Every row is paired with itself.
    if np.mean(np.bincount(near_pairs(points[:256])[0]) > 1) < MIN_NEAR_DUPLICATE_SHARE:
        return own_labels
    pairs = near_pairs(points)
    links = sparse.coo_array((np.ones(len(pairs[0])), pairs), (n_rows, n_rows))
    return connected_components(links, directed=False)[1]


def is_contingency_table(distinct_rows: Array, surely_discrete: bool = False) -> bool:
    """Whether these rows fill much of the grid that the values of their columns span.

    In such a table, like counts by sex and class, a new row will be a duplicate too. So there it
    is fair to score a row with a model that has learnt its copies.
    """
    n_rows, n_columns = distinct_rows.shape
    if n_columns > MAX_CONTINGENCY_COLUMNS:
        ones = (distinct_rows == 1).sum(axis=0)
        if ones.sum() != (distinct_rows != 0).sum():
            return False
        counts = [ones, n_rows - ones]
    else:
        columns = HOST.asarray(distinct_rows).T
        counts = [np.unique(column, return_counts=True)[1] for column in columns]
        if max(map(len, counts)) > MAX_CONTINGENCY_VALUES and not surely_discrete:
            return False
    # The summed entropies are the log of the grid's size. One-hot columns can square that size.
    entropy = special.entr(np.concatenate(counts) / n_rows).sum()
    return bool(entropy <= 2.001 * np.log(n_rows))
