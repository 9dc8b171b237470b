"""Cross-validation on a few thousand training rows, for choices that leave-one-out cannot make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import ceil
from typing import TypeAlias

import numpy as np

from elmwood.data.duplicates import group_by
from elmwood.data.hashing import hash_examples
from elmwood.data.rows import Rows
from elmwood.data.splits import Split, Subset, assign_folds, k_fold_splits
from elmwood.data.targets import Targets
from elmwood.ridge.leave_one_out import LeaveOneOutGroups
from elmwood.ridge.sample import RowSample
from elmwood.uncertainty.residuals import OutOfSample

N_FOLDS = 4
# Each split costs a fit of every candidate, so more of a user's splits than this are merged.
MAX_FITS = 10
# More than this, as leave-one-out would give, are refused.
MAX_SPLITS = 1000

Splits: TypeAlias = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class ValidationSet:
    """Some of the training rows, and the splits of them on which candidates are compared."""

    rows: Rows
    targets: Targets
    splits: tuple[Split, ...]
    # Whether the sample's first rows were kept out of this set, so that they can test a final fit.
    spares_test_rows: bool = False

    @staticmethod
    def from_sample(
        sample: RowSample,
        groups: LeaveOneOutGroups,
        targets: Targets,
        count: int,
        n_validation: int,
        n_test: int,
    ) -> "ValidationSet":
        """Split up to `count` rows into folds, and keep enough for `n_validation` validation rows.

        The sample's first `n_test` groups are kept out if there are rows to spare.
        """
        # Rows of a heavily weighted class come first in the sample, and cannot be spared.
        spares_test_rows = len(groups.first_row) >= count + n_test and sample.priority.max() == 1
        start = int(groups.first_row[n_test]) if spares_test_rows else 0
        used = slice(start, start + count)
        rows = sample.rows[used]
        rows = Rows(rows.X, rows.y, sample.population_weight(used.stop)[used])
        group = groups.of_row[used]
        recurring = groups.left_out[group] < 1
        splits = k_fold_splits(assign_folds(group, N_FOLDS), N_FOLDS, rows.weight, recurring)
        splits = splits[: ceil(N_FOLDS * n_validation / len(rows))]
        return ValidationSet(rows, targets, tuple(splits), spares_test_rows)

    @staticmethod
    def from_splits(
        rows: Rows,
        targets: Targets,
        splits: Splits,
        count: int,
        n_validation: int,
        rng: np.random.Generator,
    ) -> "ValidationSet":
        """Take a user's splits from the last one back, and cut each to about `count` rows."""
        rank, chosen, n_chosen = rng.permutation(len(rows)), [], 0

        def thinned(positions: np.ndarray, max_rows: int) -> Subset:
            """A random choice of these rows, in which duplicates are merged."""
            positions = positions[rows.weight[positions] > 0]
            positions = positions[np.argsort(rank[positions])[:max_rows]]
            picked = rows[positions]
            if not len(picked):
                return Subset(positions, picked.weight)
            duplicates = group_by(hash_examples(picked))
            weight = np.bincount(duplicates.of_row, picked.weight)
            return Subset(positions[duplicates.first_row], weight)

        for train, test in reversed(splits):
            split = Split(thinned(train, count - count // N_FOLDS), thinned(test, count // N_FOLDS))
            if n_chosen < n_validation and all(len(side.positions) for side in split):
                chosen.append(split)
                n_chosen += len(split.validation.positions)
        if not chosen:
            raise ValueError("cv gave no split with weighted rows on both sides.")
        used = np.unique(np.concatenate([side.positions for split in chosen for side in split]))
        renumbered = (
            Split(*(Subset(np.searchsorted(used, side.positions), side.weight) for side in split))
            for split in chosen
        )
        return ValidationSet(rows[used], targets, tuple(renumbered))

    def rows_of(self, side: Subset) -> Rows:
        return replace(self.rows[side.positions], weight=side.weight)

    @cached_property
    def unit(self) -> np.ndarray:
        return comparable_unit(self.targets.expand(self.rows.y), self.targets)

    @cached_property
    def T(self) -> np.ndarray:
        """The targets, divided by `unit`."""
        return self.targets.expand(self.rows.y) / self.unit

    def out_of_sample(self, residuals: Sequence[np.ndarray]) -> OutOfSample:
        """Join the residuals of `T` on the validation rows of each split."""
        positions = np.concatenate([split.validation.positions for split in self.splits])
        weight = np.concatenate([split.validation.weight for split in self.splits])
        T = self.targets.expand(self.rows.y[positions])
        return OutOfSample(T, np.concatenate(residuals) * self.unit, weight)


def comparable_unit(T: np.ndarray, targets: Targets) -> np.ndarray:
    """What to divide each target by, so that errors in all of them can be added up."""
    if targets.is_classification:
        return np.ones(T.shape[1])
    spread = T.std(axis=0)
    return np.where(spread > 0, spread, 1)


def merge_splits(splits: Iterable[tuple[np.ndarray, np.ndarray]], n_rows: int) -> Splits:
    """Check a user's splits, and merge many small ones, such as one for each group, into a few.

    A merged split trains on the rows that all its members train on, and validates on the rows that
    any of them validates on. Masks are packed into bits, since there may be a thousand of them.
    """
    masks = []
    for split in islice(splits, MAX_SPLITS + 1):
        sides = np.zeros((2, n_rows), bool)
        try:
            sides[0, split[0]] = sides[1, split[1]] = True
        except IndexError as error:
            raise ValueError(f"cv must give positions among the {n_rows} rows: {error}.") from error
        if sides.all(axis=0).any():
            raise ValueError("cv puts a row on both sides of a split, so it would score itself.")
        masks.append(np.packbits(sides, axis=1))
    if len(masks) > MAX_SPLITS:
        raise ValueError(f"cv gives over {MAX_SPLITS} splits. Use a few, such as GroupKFold(5).")
    tested_twice = np.bitwise_count(masks).sum(axis=(0, 2))[1] > n_rows if masks else True
    if len(masks) > MAX_FITS and not tested_twice:
        masks = [
            np.array([np.bitwise_and.reduce(group[:, 0]), np.bitwise_or.reduce(group[:, 1])])
            for group in np.array_split(np.array(masks), N_FOLDS + 1)
        ]
    unpacked = (np.unpackbits(sides, axis=1) for sides in masks[-MAX_FITS:])
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in unpacked]
