"""Sufficient statistics: all that a ridge readout remembers of its rows."""

from dataclasses import dataclass

import numpy as np

from elmwood.backend import Backend
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import Targets
from elmwood.features.augmentation import n_augmented_copies
from elmwood.features.cascade import Cascade
from elmwood.features.kernels import KernelLayer
from elmwood.features.layers import FeatureMap
from elmwood.ridge.accumulate import (
    OptionalMoments,
    readout_columns,
    sum_layer_moments,
    sum_moments,
)
from elmwood.ridge.penalty import MAX_SPECTRAL_SIZE
from elmwood.ridge.sample import RowSample, SamplingKey
from elmwood.ridge.systems import prefers_dual
from elmwood.uncertainty.residuals import OutOfSample

# Leave-one-out errors are computed for at most this many rows.
MAX_SCORED_ROWS = 4096


@dataclass(frozen=True)
class SufficientStatistics:
    """The moments of H and T, and a bounded sample of the rows for leave-one-out errors."""

    sample: RowSample
    # One for each readout: a cascade has a readout for each layer, and any other map has one.
    # It is None while nodes outnumber rows. The sample then holds every row, for the dual system.
    moments: OptionalMoments

    @property
    def summed_weight(self) -> float:
        """The total weight of all rows, or zero while the sample stands in for any moments."""
        return min(moments.weight if moments else 0.0 for moments in self.moments)

    def leave_one_out(self, residuals: np.ndarray, targets: Targets) -> OutOfSample:
        """A fit's residuals, which belong to the first rows of the sample, with their targets."""
        T = targets.expand(self.sample.rows.y[: len(residuals)])
        return OutOfSample(T, residuals, self.sample.population_weight(len(residuals)))

    def merge(
        self,
        other: "SufficientStatistics",
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
    ) -> "SufficientStatistics":
        """The statistics of both sets of rows."""
        sample = self.sample.merge(other.sample)
        needed = _needs_moments(sample, features)
        first, second = (
            _complete(part.moments, needed, part.sample.rows, features, targets, backend, None)
            for part in (self, other)
        )
        merged = (a.merge(b) if a and b else None for a, b in zip(first, second, strict=True))
        return SufficientStatistics(sample, tuple(merged))


def accumulate(
    rows: Rows,
    features: FeatureMap,
    targets: Targets,
    sampling_key: SamplingKey,
    backend: Backend,
    progress: str | None = None,
    capacity: int | None = None,
) -> SufficientStatistics:
    """Sample and sum the rows in one pass. Each chunk is handled by itself, and then merged."""
    # By default the sample has room for every row as long as the dual system is the smaller one.
    capacity = capacity or max(MAX_SCORED_ROWS, features.width + 1)

    def of_chunk(chunk: Rows, progress: str | None) -> SufficientStatistics:
        sample = RowSample.draw(chunk, sampling_key, capacity)
        needed = _needs_moments(sample, features)
        distinct = sample.rows if sample.complete else chunk
        none_yet = (None,) * len(needed)
        moments = _complete(none_yet, needed, distinct, features, targets, backend, progress)
        return SufficientStatistics(sample, moments)

    return rows.map_reduce(of_chunk, lambda a, b: a.merge(b, features, targets, backend), progress)


def _needs_moments(sample: RowSample, features: FeatureMap) -> list[bool]:
    """For each readout, whether it solves the primal system. Kernel centres always do."""
    if isinstance(features.steps[-1], KernelLayer):
        return [True]
    widths = map(len, readout_columns(features))
    n_rows = len(sample.rows) * n_augmented_copies(features)
    return [not (sample.complete and prefers_dual(n_rows, width)) for width in widths]


def _complete(
    known: OptionalMoments,
    needed: list[bool],
    rows: Rows,
    features: FeatureMap,
    targets: Targets,
    backend: Backend,
    progress: str | None,
) -> OptionalMoments:
    """The `known` moments, with those that are `needed` but absent summed from `rows`."""
    absent = [is_needed and not moments for is_needed, moments in zip(needed, known, strict=True)]
    if not any(absent):
        return known
    if not isinstance(features.steps[-1], Cascade):
        return (sum_moments(rows, features, targets, backend, progress),)
    found = sum_layer_moments(rows, features, absent, targets, backend, progress)
    return tuple(old or new for old, new in zip(known, found, strict=True))


def working_bytes(width: int, n_rows: float, n_inputs: int, n_targets: int, itemsize: int) -> float:
    """An estimate of the peak memory of drawing a layer, summing the rows and solving."""
    size = min(width, n_rows)
    scored_rows = n_rows if n_rows <= width else min(n_rows, MAX_SCORED_ROWS)
    solving = 2.2 * size**2 + 3 * scored_rows * width
    factorizing = max(size**2, 3 * min(size, MAX_SPECTRAL_SIZE) ** 2)
    merging = 2 * width**2 if n_rows > 2**17 else 0
    drawing = n_inputs * (3 * width + 4 * min(n_rows, max_subsample_size(n_inputs)))
    scoring = n_targets * (4 * width + 6 * min(n_rows, MAX_SCORED_ROWS))
    return itemsize * solving + 8 * (factorizing + merging + drawing + scoring + 8 * width)
