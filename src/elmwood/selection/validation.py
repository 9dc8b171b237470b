"""A few training rows, split so that choices are judged on rows that they did not see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import ceil
from typing import TypeAlias

import numpy as np

from elmwood.data.rows import Rows
from elmwood.data.splits import Split, Subset, k_fold_splits
from elmwood.data.targets import Targets
from elmwood.ridge.leave_one_out import Folds
from elmwood.ridge.sample import RowSample
from elmwood.uncertainty.residuals import OutOfSample

N_FOLDS = 4
# A user's splits are merged into fewer if there are more than this, and refused past the second.
MAX_FITS = 10
MAX_SPLITS = 1000

Splits: TypeAlias = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class ValidationSet:
    rows: Rows
    targets: Targets
    parts: tuple[Split, ...]
    # Whether the sample's first rows, which score a final fit, are not among these.
    apart: bool = False

    @staticmethod
    def of_sample(
        sample: RowSample, folds: Folds, targets: Targets, count: int, n_held: int, n_scored: int
    ) -> "ValidationSet":
        """Up to `count` rows, of which quarters are held out in turn until `n_held` have been."""
        # The rows of a favoured class come first, and cannot be spared.
        apart = len(folds.first) >= count + n_scored and sample.priority.max() == 1
        start = int(folds.first[n_scored]) if apart else 0
        used = slice(start, start + count)
        rows = sample.rows[used]
        rows = Rows(rows.X, rows.y, rows.weight * sample.stands_for(used.stop)[used])
        fold = folds.fold[used]
        parts = k_fold_splits(fold % N_FOLDS, N_FOLDS, rows.weight, folds.left_out[fold] < 1)
        parts = parts[: ceil(N_FOLDS * n_held / len(rows))]
        return ValidationSet(rows, targets, tuple(parts), apart)

    @staticmethod
    def of_splits(
        rows: Rows,
        targets: Targets,
        splits: Splits,
        count: int,
        n_held: int,
        rng: np.random.Generator,
    ) -> "ValidationSet":
        """A user's splits, from the last, each cut to about `count` rows."""
        rank, chosen, n_chosen = rng.permutation(len(rows)), [], 0

        def some(positions: np.ndarray, most: int) -> Subset:
            """In random order, and with equal rows joined."""
            positions = positions[rows.weight[positions] > 0]
            positions = np.sort(positions[np.argsort(rank[positions])[:most]])
            if not len(positions):
                return Subset(positions, rows.weight[positions])
            picked = rows[positions]
            _, first, copy_of = np.unique(picked.hashes(), True, True)
            return Subset(positions[first], np.bincount(copy_of, picked.weight))

        for train, test in reversed(splits):
            part = Split(some(train, count - count // N_FOLDS), some(test, count // N_FOLDS))
            if n_chosen < n_held and all(len(side.positions) for side in part):
                chosen.append(part)
                n_chosen += len(part.validation.positions)
        if not chosen:
            raise ValueError("cv gave no split with weighted rows on both sides.")
        used = np.unique(np.concatenate([side.positions for part in chosen for side in part]))
        parts = (
            Split(*(Subset(np.searchsorted(used, side.positions), side.weight) for side in part))
            for part in chosen
        )
        return ValidationSet(rows[used], targets, tuple(parts))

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
        """From the residuals of `T` in each part."""
        held = np.concatenate([part.validation.positions for part in self.parts])
        weight = np.concatenate([part.validation.weight for part in self.parts])
        T = self.targets.expand(self.rows.y[held])
        return OutOfSample(T, np.concatenate(residuals) * self.unit, weight)


def comparable_unit(T: np.ndarray, targets: Targets) -> np.ndarray:
    """What to divide each target by, so that errors in all of them can be added up."""
    spread = T.std(axis=0) * (not targets.is_classification)
    return np.where(spread > 0, spread, 1)


def few_splits(splits: Iterable[tuple[np.ndarray, np.ndarray]], n_rows: int) -> Splits:
    """Many small splits, such as one for each group, joined into few. No side gains a wrong row."""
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
