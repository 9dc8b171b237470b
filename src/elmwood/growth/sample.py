"""The sample of rows on which nodes are chosen, and its division into training and validation."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.data.splits import Split, Subset, assign_folds, k_fold_splits
from elmwood.data.subsample import MAX_WEIGHT_RATIO
from elmwood.features.layers import FeatureMap
from elmwood.ridge.leave_one_out import LeaveOneOutGroups
from elmwood.ridge.sample import RowSample
from elmwood.ridge.systems import target_unit
from elmwood.selection.context import FitContext
from elmwood.uncertainty.residuals import OutOfSample

N_FOLDS = 5
# Fewer validation rows than this stop growth too erratically, so further folds are used.
MIN_VALIDATION_ROWS = 250
# The sample is held as a dense array, so wide tables get fewer rows and fewer fold models.
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 512, 8192
MAX_SAMPLE_VALUES = 2**24
# A row of a truth table, such as XOR, has no noise. It counts as this many observations.
MAX_OBSERVATIONS_PER_ROW = 1e4


@dataclass(frozen=True)
class NetworkData:
    """The rows of one network: its training rows, followed by its validation rows, if any."""

    Z: np.ndarray  # the inputs of the hidden layer, (n_rows, n_inputs)
    T: np.ndarray  # the targets divided by `GrowthSample.unit`, (n_rows, n_targets)
    weight: np.ndarray  # scaled so that the weights of the training rows sum to one
    observations: np.ndarray  # how many each row counts as: one, unless new data will repeat it
    positions: np.ndarray  # of the rows in the sample
    n_train: int
    train_fraction: float  # the training rows' share of the sample's weight

    @property
    def train(self) -> slice:
        return slice(self.n_train)

    @property
    def validation(self) -> slice:
        return slice(self.n_train, None)

    @property
    def has_validation(self) -> bool:
        return len(self.Z) > self.n_train

    @property
    def n_observations(self) -> float:
        """The number of observations that the training rows count as."""
        return float(self.observations[self.train].sum())

    def truncated(self, n_train: int) -> "NetworkData":
        """Keep the first `n_train` training rows, and all validation rows."""
        if self.n_train <= n_train:
            return self
        kept, fraction = np.r_[:n_train, self.n_train : len(self.Z)], self.weight[:n_train].sum()
        return NetworkData(
            self.Z[kept],
            self.T[kept],
            self.weight[kept] / fraction,
            self.observations[kept],
            self.positions[kept],
            n_train,
            self.train_fraction * fraction,
        )


@dataclass(frozen=True)
class GrowthSample:
    """A bounded number of distinct rows, in an order that does not depend on the user's."""

    rows: Rows
    complete: bool  # whether the sample holds every distinct row
    groups: LeaveOneOutGroups  # rows that stay on one side of a split, such as duplicates
    weight: np.ndarray  # of each row during growth
    total_weight: float  # of all the user's rows, on the scale of `weight`
    T: np.ndarray  # the targets, one-hot for classes, in the user's units
    unit: np.ndarray  # The variances of T / unit sum to one.

    @staticmethod
    def draw(context: FitContext, max_hidden: int) -> "GrowthSample":
        capacity = sample_size(context.rows.X.shape[1], max_hidden)
        sample = RowSample.draw(context.rows, context.sampling_key(context.rng), capacity)
        rows = replace(sample.rows, weight=sample.population_weight())
        # If one row outweighed all the others by far, nodes that fit those would look useless.
        weight = np.minimum(rows.weight, np.median(rows.weight) * max(MAX_WEIGHT_RATIO, len(rows)))
        total_weight = float(context.rows.weight.sum() / rows.weight.sum() * weight.sum())

        T = context.targets.expand(rows.y)
        shifted = T - T[0]  # so that a constant target has a variance of exactly zero
        variance = np.average(np.square(shifted - np.average(shifted, 0, weight)), 0, weight)
        unit = target_unit(variance, context.targets.is_classification) * len(variance) ** 0.5
        return GrowthSample(
            rows,
            sample.complete,
            LeaveOneOutGroups.from_sample(sample),
            weight,
            total_weight,
            T,
            unit,
        )

    def datasets(self, features: FeatureMap) -> list[NetworkData]:
        """The rows of the final network, followed by those of any fold models."""
        Z = features.transform(self.rows.X, HOST)
        return [self._dataset(Z, split) for split in self._splits()]

    def losses(self, out_of_sample: OutOfSample) -> np.ndarray:
        """The squared error of each validation row, as a share of the targets' variance."""
        return HOST.squared_norms(out_of_sample.residuals / self.unit)

    def _splits(self) -> list[Split]:
        groups = self.groups
        all_rows = Subset(np.arange(len(self.rows)), self.weight)
        if len(groups.first_row) < N_FOLDS or not groups.left_out.any():
            return [Split(all_rows, all_rows)]  # No row can be spared, as in a truth table.
        folds = assign_folds(groups.of_row, N_FOLDS, strata=self.rows.y[:, 0])
        splits = k_fold_splits(folds, N_FOLDS, self.weight, groups.left_out[groups.of_row] < 1)
        n_needed = ceil(MIN_VALIDATION_ROWS * N_FOLDS / len(groups.first_row))
        n_affordable = MAX_SAMPLE_VALUES // np.prod(self.rows.X.shape) - 1
        n_fold_models = min(n_needed, n_affordable)
        if n_fold_models <= 1:
            return splits[:1]
        # A small table cannot spare a fold. So the final network trains on all of it, and fold
        # models grow beside it to estimate its validation error.
        no_rows = Subset(np.arange(0), np.zeros(0))
        return [Split(all_rows, no_rows), *splits[:n_fold_models]]

    def _dataset(self, Z: np.ndarray, split: Split) -> NetworkData:
        train, validation = split
        positions = np.concatenate([train.positions, validation.positions])
        left_out = self.groups.left_out[self.groups.of_row[positions]]
        return NetworkData(
            Z[positions],
            self.T[positions] / self.unit,
            weight=np.concatenate([train.weight, validation.weight]) / train.weight.sum(),
            observations=1 / np.maximum(left_out, 1 / MAX_OBSERVATIONS_PER_ROW),
            positions=positions,
            n_train=len(train.positions),
            train_fraction=train.weight.sum() / self.weight.sum(),
        )


def sample_size(n_features: int, max_hidden: int) -> int:
    affordable = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // n_features)
    return max(affordable, MIN_SAMPLE_ROWS, 2 * int(max_hidden))


def growing_bytes(max_hidden: int, n_rows: float, n_inputs: int, n_targets: int) -> float:
    """Estimate the peak memory that the final network and its fold models need together."""
    n_sampled = min(n_rows, sample_size(n_inputs, max_hidden))
    # Each fold model has its own copy of the rows.
    n_stored = min(n_sampled + 3 * N_FOLDS * MIN_VALIDATION_ROWS, (N_FOLDS + 1) * n_sampled)
    inputs = 4 * max(n_sampled * n_inputs, min(n_stored * n_inputs, MAX_SAMPLE_VALUES))
    nodes = max_hidden * (2 * n_stored + 4 * n_sampled + 12 * max_hidden + 8 * n_inputs)
    return 8 * (inputs + nodes + 4 * n_stored * n_targets)
