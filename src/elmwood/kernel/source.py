"""The rows from which a kernel model takes its centres and chooses its settings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.kernels import as_centers
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import Points
from elmwood.ridge.leave_one_out import Folds
from elmwood.ridge.sample import RowSample, SamplingKey
from elmwood.selection.validation import ValidationSet
from elmwood.uncertainty.residuals import OutOfSample

# Centres are scored by leave-one-out too if fewer other rows than this remain.
MIN_PROBES = 32


@dataclass(frozen=True)
class Source:
    """The training rows and a random sample of them, in which duplicates form one group."""

    rows: Rows
    targets: Targets
    sampling_key: SamplingKey
    sample: RowSample

    @staticmethod
    def of(rows: Rows, targets: Targets, sampling_key: SamplingKey, capacity: int) -> "Source":
        return Source(rows, targets, sampling_key, RowSample.draw(rows, sampling_key, capacity))

    @cached_property
    def folds(self) -> Folds:
        return Folds.of(self.sample)

    @cached_property
    def keys(self) -> np.ndarray:
        """The sampling keys of all rows. The sample holds the rows with the smallest."""
        return self.sampling_key(self.rows)

    @property
    def n_points(self) -> int:
        return len(self.folds.first)

    def fits_exactly(self, n_centers: int) -> bool:
        return self.sample.complete and self.n_points <= n_centers

    def points(self, inputs: FeatureMap, part: slice, dtype: np.dtype) -> Points:
        rows, folds = self.sample.rows, self.folds
        T, weight = folds.pooled(self.targets.expand(rows.y), rows.weight)
        Z = as_centers(inputs, rows.X, folds.first[part], dtype)
        return Points(Z, T[part], weight[part], folds.left_out[part])

    def centers(self, count: int) -> tuple[np.ndarray, RowSample]:
        """Pick centres evenly from the sample. Return their positions, and the remaining sample.

        A new row is not a centre, so a centre's leave-one-out error would mislead.
        """
        sample, n_points = self.sample, self.n_points
        picked = np.unique(np.arange(count) * n_points // count)
        kept = ~np.isin(self.folds.fold, picked) | (n_points - count < MIN_PROBES)
        return self.folds.first[picked], sample.only(kept)

    def held_out(self, count: int, n_held: int, n_scored: int) -> ValidationSet:
        return ValidationSet.of_sample(
            self.sample, self.folds, self.targets, count, n_held, n_scored
        )

    def stands_for(self, n_points: int) -> np.ndarray:
        """Weight factors that restore each class's share among the rows of the first groups."""
        stop = self.folds.first[n_points] if n_points < self.n_points else None
        return self.sample.stands_for(stop)

    def out_of_sample(self, scores: np.ndarray, wanted: np.ndarray) -> OutOfSample:
        """The residuals of the `wanted` rows, given the `scores` of the first groups."""
        factors = self.stands_for(len(scores))
        kept = np.flatnonzero(wanted[: len(factors)])
        T = self.targets.expand(self.sample.rows.y[kept])
        weight = self.sample.rows.weight[kept] * factors[kept]
        return OutOfSample(T, T - scores[self.folds.fold[kept]], weight)
