"""What leave-one-out does with rows that have the same inputs, or are twins.

Usually they leave together, or each would vouch for the others. But in a table of few cells,
such as counts by sex and class, the next row is a repeat too, so there one copy leaves. So it is
with a blank row that keeps coming back.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elmwood.data.duplicates import group_by, is_contingency_table
from elmwood.data.near_duplicates import twin_groups
from elmwood.ridge.sample import RowSample

# In a table of cells, a row that comes more often than this is expected to come again.
MAX_COPIES = 8
# Up to this many inputs count as blank rows if they are far commoner than all the others.
# Oversampling makes more of them common.
MAX_BLANKS = 3
# With so few rows, leaving one out says nothing.
MIN_ROWS = 4


@dataclass(frozen=True)
class Folds:
    """The rows of a sample, grouped as they leave."""

    fold: np.ndarray  # of each row; folds are numbered as they first appear
    first: np.ndarray  # the first row of each fold
    left_out: np.ndarray  # the share of each fold's weight that leaves

    @staticmethod
    def of(sample: RowSample) -> "Folds":
        fold, first = group_by(sample.hashes)
        # Repeating the whole table, or streaming it again, changes nothing.
        copies = sample.copies // np.gcd.reduce(sample.copies)
        # A truth table lists every case, and is meant to be learnt by heart.
        few = len(fold) <= MIN_ROWS or (len(fold) <= 8 and len(np.unique(sample.rows.y)) <= 4)
        repeats = len(first) < len(fold) or copies.max() > MAX_COPIES
        # Inputs that come back with other targets, or very often, are surely discrete.
        discrete = len(fold) >= 1.5 * len(first) or np.median(copies) > MAX_COPIES
        rows = np.arange(len(fold))
        one_copy = np.where(copies > MAX_COPIES, 1 / copies, float(not few))
        if few or (repeats and is_contingency_table(sample.rows.X[first], discrete)):
            return Folds(rows, rows, one_copy)
        counts = np.bincount(fold, copies)
        is_blank = (counts > MAX_COPIES * np.sort(counts)[-MAX_BLANKS - 1 :][0])[fold]
        # In a part of the rows, a row's twin is seldom there to be found.
        if sample.complete and (twins := twin_groups(sample.rows[first])) is not None:
            fold = twins[fold]
        fold, first = group_by(np.where(is_blank, -1 - rows, fold))
        return Folds(fold, first, np.where(is_blank, one_copy, 1)[first])

    def pooled(self, T: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's mean target and total weight, which stand for its rows in least squares."""
        total = np.bincount(self.fold, weight)
        if len(total) == len(T):
            return T, total
        shares = sparse.csr_array((weight / total[self.fold], (self.fold, np.arange(len(T)))))
        origin = T[self.first]  # So that a fold of one row keeps its target exactly.
        return origin + shares @ (T - origin[self.fold]), total
