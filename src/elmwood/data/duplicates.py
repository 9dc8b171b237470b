"""Find duplicate rows. A model that has learnt one copy would look too good on the others."""

from typing import NamedTuple

import numpy as np
from scipy import special

from elmwood.backend import HOST, Array
from elmwood.data.hashing import hash_rows

# A contingency table has at most this many columns, unless all are indicators, and at most this
# many values in a column.
MAX_CONTINGENCY_COLUMNS = 256
MAX_CONTINGENCY_VALUES = 32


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
