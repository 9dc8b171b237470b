"""The rows from which a kernel model takes its centres and chooses its settings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.kernels import as_centers
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import PooledRows
from elmwood.ridge.leave_one_out import LeaveOneOutGroups
from elmwood.ridge.sample import RowSample, SamplingKey
from elmwood.selection.validation import ValidationSet
from elmwood.uncertainty.residuals import OutOfSample

# Centres are scored by leave-one-out too if fewer other rows than this remain.
MIN_SCORED_ROWS = 32


@dataclass(frozen=True)
class KernelSample:
    """The training rows and a random sample of them, in which duplicates form one group."""

    rows: Rows
    targets: Targets
    sampling_key: SamplingKey
    sample: RowSample

    @staticmethod
    def from_rows(
        rows: Rows, targets: Targets, sampling_key: SamplingKey, capacity: int
    ) -> "KernelSample":
        return KernelSample(
            rows, targets, sampling_key, RowSample.draw(rows, sampling_key, capacity)
        )

    @cached_property
    def groups(self) -> LeaveOneOutGroups:
        return LeaveOneOutGroups.from_sample(self.sample)

    @cached_property
    def keys(self) -> np.ndarray:
        """The sampling keys of all rows. The sample holds the rows with the smallest."""
        return self.sampling_key(self.rows)

    @property
    def n_groups(self) -> int:
        return len(self.groups.first_row)

    def fits_exactly(self, n_centers: int) -> bool:
        return self.sample.complete and self.n_groups <= n_centers

    def pooled_rows(self, inputs: FeatureMap, part: slice, dtype: np.dtype) -> PooledRows:
        rows, groups = self.sample.rows, self.groups
        T, weight = groups.pool(self.targets.expand(rows.y), rows.weight)
        Z = as_centers(inputs, rows.X, groups.first_row[part], dtype)
        return PooledRows(Z, T[part], weight[part], groups.left_out[part])

    def centers(self, count: int) -> tuple[np.ndarray, RowSample]:
        """Pick centres evenly from the sample. Return their positions, and the remaining sample.

        A new row is not a centre, so a centre's leave-one-out error would mislead.
        """
        sample, n_groups = self.sample, self.n_groups
        picked = np.unique(np.arange(count) * n_groups // count)
        if n_groups - count >= MIN_SCORED_ROWS:
            sample = sample.only(~np.isin(self.groups.of_row, picked))
        return self.groups.first_row[picked], sample

    def validation_set(self, count: int, n_validation: int, n_test: int) -> ValidationSet:
        return ValidationSet.from_sample(
            self.sample, self.groups, self.targets, count, n_validation, n_test
        )

    def class_share_factors(self, n_groups: int) -> np.ndarray:
        """Weight factors that restore each class's share among the rows of the first groups."""
        stop = self.groups.first_row[n_groups] if n_groups < self.n_groups else None
        return self.sample.class_share_factors(stop)

    def out_of_sample(self, scores: np.ndarray, wanted: np.ndarray) -> OutOfSample:
        """The residuals of the `wanted` rows, given the `scores` of the first groups."""
        factors = self.class_share_factors(len(scores))
        kept = np.flatnonzero(wanted[: len(factors)])
        T = self.targets.expand(self.sample.rows.y[kept])
        weight = self.sample.rows.weight[kept] * factors[kept]
        return OutOfSample(T, T - scores[self.groups.of_row[kept]], weight)
