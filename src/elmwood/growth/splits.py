"""The rows that a network grows on, and those held out to tell it when to stop."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.data.splits import Subset, assign_folds, k_fold_splits
from elmwood.data.subsample import MAX_WEIGHT_RATIO
from elmwood.features.layers import FeatureMap
from elmwood.ridge.leave_one_out import LeaveOneOutGroups
from elmwood.ridge.sample import RowSample
from elmwood.ridge.systems import target_unit
from elmwood.selection.context import FitContext
from elmwood.uncertainty.residuals import OutOfSample

# One part in this many is held out.
PARTS = 5
# Further parts take their turn until this many rows have been held out.
ENOUGH_HELD_OUT = 250
# The sample is dense, so wide rows get fewer. Beyond the second size, it is split only once.
MAX_ROWS, MIN_ROWS = 8192, 512
MAX_VALUES, MAX_VALUES_TO_COPY = 2**24, 2**22
# A row of a truth table is meant to be learnt by heart, as if it had been seen this often.
BY_HEART = 1e4


@dataclass(frozen=True)
class Split:
    """Rows to learn from, followed by held-out ones."""

    Z: np.ndarray
    T: np.ndarray  # in the sample's `unit`
    share: np.ndarray  # Those of the rows to learn from sum to one.
    # How many observations each row is worth. It is one, except in a table of few cells.
    copies: np.ndarray
    n_seen: int
    weight: float  # of the rows to learn from, as a share of the sample's
    index: np.ndarray  # of each row in the sample

    @property
    def seen(self) -> slice:
        return slice(self.n_seen)

    @property
    def held_out(self) -> slice:
        return slice(self.n_seen, None)

    @property
    def judges(self) -> bool:
        return len(self.Z) > self.n_seen

    @property
    def evidence(self) -> float:
        """How many observations the rows to learn from are worth."""
        return float(self.copies[self.seen].sum())

    def thinned(self, n_seen: int) -> "Split":
        """With at most so many rows to learn from."""
        if self.n_seen <= n_seen:
            return self
        kept, left = np.r_[:n_seen, self.n_seen : len(self.Z)], self.share[:n_seen].sum()
        Z, T, share, copies = self.Z[kept], self.T[kept], self.share[kept], self.copies[kept]
        return Split(Z, T, share / left, copies, n_seen, self.weight * left, self.index[kept])


@dataclass(frozen=True)
class GrowthSample:
    """A bounded number of distinct rows, in an order that does not depend on the user's."""

    rows: Rows
    complete: bool  # whether they stand for all rows exactly
    folds: LeaveOneOutGroups
    weight: np.ndarray  # of each row while growing
    total_weight: float  # of all the rows that they stand for, on the same scale
    T: np.ndarray  # expanded, in the user's units
    unit: np.ndarray  # In it the targets' variances sum to one.

    @staticmethod
    def of(context: FitContext, max_hidden: int) -> "GrowthSample":
        capacity = sample_size(context.rows.X.shape[1], max_hidden)
        sample = RowSample.draw(context.rows, context.sampling_key(context.rng), capacity)
        T, weight = (
            context.targets.expand(sample.rows.y),
            sample.population_weight(),
        )
        rows, total = replace(sample.rows, weight=weight), context.rows.weight.sum() / weight.sum()
        # One row must not outweigh all the others so far that nodes for those look useless.
        weight = np.minimum(weight, np.median(weight) * max(MAX_WEIGHT_RATIO, len(weight)))
        shares = weight / weight.sum()
        gaps = T - T[0]  # So that a constant target leaves exact zeros.
        variance = np.average(np.square(gaps - np.average(gaps, 0, shares)), 0, shares)
        unit = target_unit(variance, context.targets.is_classification) * len(variance) ** 0.5
        total_weight, folds = float(total * weight.sum()), LeaveOneOutGroups.from_sample(sample)
        return GrowthSample(rows, sample.complete, folds, weight, total_weight, T, unit)

    def splits(self, inputs: FeatureMap) -> list[Split]:
        """The split whose network is kept, then any that only judge it.

        Few rows cannot spare a part, so their network grows on all, and others are judged instead.
        """
        Z, folds = inputs.transform(self.rows.X, HOST), self.folds
        everything = Subset(np.arange(len(Z)), self.weight)
        if len(folds.first_row) < PARTS or not folds.left_out.any():
            return [self._split(Z, everything, everything)]
        # Dealt in the order of their targets, all parts get a like share of each class.
        fold = assign_folds(folds.of_row, PARTS, strata=self.rows.y[:, 0])
        recurs, share = folds.left_out[folds.of_row] < 1, ENOUGH_HELD_OUT / len(folds.first_row)
        if np.prod(self.rows.X.shape) > MAX_VALUES_TO_COPY:
            share = 1 / PARTS
        parts = k_fold_splits(fold, PARTS, self.weight, recurs)[: ceil(share * PARTS)]
        splits = [self._split(Z, *part) for part in parts]
        if len(parts) > 1:
            splits.insert(0, self._split(Z, everything, Subset(np.arange(0), np.zeros(0))))
        return splits

    def losses(self, out_of_sample: OutOfSample) -> np.ndarray:
        """The squared error of each row, as a share of the targets' variance."""
        return HOST.squared_norms(out_of_sample.residuals / self.unit)

    def _split(self, Z: np.ndarray, seen: Subset, held: Subset) -> Split:
        index, total = np.concatenate([seen.positions, held.positions]), seen.weight.sum()
        T, share = self.T[index] / self.unit, np.concatenate([seen.weight, held.weight]) / total
        copies = 1 / np.maximum(self.folds.left_out[self.folds.of_row[index]], 1 / BY_HEART)
        return Split(Z[index], T, share, copies, len(seen.weight), total / self.weight.sum(), index)


def sample_size(n_features: int, max_hidden: int) -> int:
    return max(min(MAX_ROWS, MAX_VALUES // n_features), MIN_ROWS, 2 * int(max_hidden))


def growing_bytes(max_hidden: int, n_rows: float, n_inputs: int, n_targets: int) -> float:
    """An estimate of the peak memory of growing on all splits."""
    size = min(n_rows, sample_size(n_inputs, max_hidden))
    copied = min(size + 3 * PARTS * ENOUGH_HELD_OUT, (PARTS + 1) * size)
    inputs = 4 * max(size * n_inputs, min(copied * n_inputs, (PARTS + 1) * MAX_VALUES_TO_COPY))
    nodes = max_hidden * (2 * copied + 4 * size + 12 * max_hidden + 8 * n_inputs)
    return 8 * (inputs + nodes + 4 * copied * n_targets)
