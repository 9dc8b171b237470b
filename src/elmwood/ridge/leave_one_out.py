"""Decide which rows leave-one-out removes together.

Leave-one-out should imitate predicting a new row. That gives two rules:

1. A new row usually has inputs that were never seen. So duplicates and near-duplicates are left
   out together, or each would be predicted from its copy.
2. Some inputs recur, so that new rows will have them too: the cells of a contingency table, or a
   placeholder such as a blank row. For those, only one observation is left out at a time.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elmwood.data.duplicates import Groups, group_by, is_contingency_table
from elmwood.data.near_duplicates import find_near_duplicates
from elmwood.ridge.sample import RowSample

# Resampling, such as a bootstrap, rarely makes more copies of a row than this.
MAX_CHANCE_COPIES = 8
# If more inputs than this are far commoner than the rest, they are taken to be oversampled.
MAX_PLACEHOLDERS = 3
# With no more rows than this, a leave-one-out error means nothing.
MIN_ROWS = 4


@dataclass(frozen=True)
class LeaveOneOutGroups:
    """The rows of a sample, in the groups that are left out together."""

    of_row: np.ndarray  # the group of each row, numbered in order of first appearance
    first_row: np.ndarray  # the first row of each group
    left_out: np.ndarray  # the share of each group's weight that is removed

    @staticmethod
    def from_sample(sample: RowSample) -> "LeaveOneOutGroups":
        rows = np.arange(len(sample.rows))
        if _is_truth_table(sample.rows.y):
            return LeaveOneOutGroups(rows, rows, np.zeros(len(rows)))
        # Repeating the whole table, or streaming it again, must change nothing.
        copies = sample.copies // np.gcd.reduce(sample.copies)
        inputs = group_by(sample.hashes)
        recurs = _has_recurring_inputs(sample, inputs, copies)
        keys = inputs.of_row
        # A partial sample would seldom hold both rows of a pair of near-duplicates.
        if sample.complete and not recurs.all():
            keys = find_near_duplicates(sample.rows[inputs.first_row])[keys]
        groups = group_by(np.where(recurs, -1 - rows, keys))
        left_out = np.where(recurs & (copies > MAX_CHANCE_COPIES), 1 / copies, 1)
        return LeaveOneOutGroups(*groups, left_out[groups.first_row])

    def pool(self, T: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's mean target and total weight, which replace its rows in least squares."""
        total = np.bincount(self.of_row, weight)
        if len(total) == len(T):
            return T, total
        shares = sparse.csr_array((weight / total[self.of_row], (self.of_row, np.arange(len(T)))))
        origin = T[self.first_row]  # So that a group of one row keeps its target exactly.
        return origin + shares @ (T - origin[self.of_row]), total


def _is_truth_table(y: np.ndarray) -> bool:
    """Whether these few rows list every case, as for XOR, and so are to be fitted exactly."""
    return len(y) <= 2 * MIN_ROWS and len(np.unique(y, axis=0)) <= MIN_ROWS


def _has_recurring_inputs(sample: RowSample, inputs: Groups, copies: np.ndarray) -> np.ndarray:
    """A mask of the rows whose inputs can be expected again in new data."""
    n_rows, n_inputs = len(copies), len(inputs.first_row)
    if n_rows == n_inputs and copies.max() <= MAX_CHANCE_COPIES:
        return np.zeros(n_rows, bool)
    # Inputs that come back with other targets, or very often, cannot be continuous.
    is_discrete = n_rows >= 1.5 * n_inputs or np.median(copies) > MAX_CHANCE_COPIES
    if is_contingency_table(sample.rows.X[inputs.first_row], bool(is_discrete)):
        return np.ones(n_rows, bool)
    counts = np.bincount(inputs.of_row, copies)
    ordinary_count = np.sort(counts)[max(0, n_inputs - MAX_PLACEHOLDERS - 1)]
    return counts[inputs.of_row] > MAX_CHANCE_COPIES * ordinary_count
