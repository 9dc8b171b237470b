"""Piecewise-linear functions of single columns: the quantile transform and a binned encoding.

They help with the skewed columns and sharp thresholds on which trees do well.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import special

from elmwood.backend import Array, Backend
from elmwood.data.rows import block_slices

# A column's distribution function is approximated by this many linear pieces.
N_PIECES = 64
# The encoding aims at this many features in all, with at most MAX_BINS for a continuous column.
N_FEATURES = 256
MAX_BINS = 16

# One feature: its column, the knots, and the feature's values at the knots.
Curve: TypeAlias = tuple[int, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class PiecewiseLinear:
    """Each feature is an increasing, piecewise-linear function of one column z:

    Σₖ riseₖ · clip((z − startₖ) · slopeₖ, 0, 1) − offset
    """

    columns: np.ndarray  # (width,)
    start: Array  # (n_pieces, width), as are the next two
    slope: Array
    rise: Array
    offset: Array  # (width,)

    @property
    def width(self) -> int:
        return len(self.columns)

    def to_backend(self, backend: Backend) -> Self:
        names = "start", "slope", "rise", "offset"
        return replace(self, **{name: backend.asarray(getattr(self, name)) for name in names})

    def __call__(self, X: Any, backend: Backend) -> Array:
        Z = backend.take(backend.asarray(X), self.columns)
        features = backend.zeros(len(Z), self.width)
        size = max(1, backend.values_at_a_time // (len(self.start) * self.width))
        for part in block_slices(len(Z), size):
            pieces = Z[part, None] - self.start
            pieces *= self.slope
            backend.clip(pieces, 0, 1)
            pieces *= self.rise
            features[part] = pieces.sum(1) - self.offset
        return features

    @staticmethod
    def from_curves(curves: list[Curve]) -> "PiecewiseLinear":
        n_pieces = max(1, *(len(knots) - 1 for _, knots, _ in curves))
        start, slope, rise = np.zeros((3, n_pieces, len(curves)))
        for feature, (_, knots, heights) in enumerate(curves):
            used = slice(len(knots) - 1), feature
            start[used], rise[used] = knots[:-1], np.diff(heights)
            slope[used] = 1 / np.maximum(np.diff(knots), 1e-20)
        columns = np.array([column for column, _, _ in curves])
        return PiecewiseLinear(columns, start, slope, rise, rise.sum(axis=0) / 2)


def quantile_transform(Z: np.ndarray) -> PiecewiseLinear:
    """Fit a transform that maps each column's quantiles to those of a standard normal."""
    curves = []
    for column, values in enumerate(Z.T):
        knots, ranks = _knots(values, special.ndtri)
        heights = special.ndtri(ranks)
        # A rare value would otherwise be magnified without limit.
        spread = max(np.interp(values, knots, heights).std(), np.ptp(heights) / 6)
        curves.append((column, knots, heights / (spread or 1)))
    return PiecewiseLinear.from_curves(curves)


def piecewise_linear_encoding(Z: np.ndarray, steps: Sequence[Curve] = ()) -> PiecewiseLinear:
    """Fit an encoding with a feature for each quantile bin, which rises linearly across its bin.

    Distances then grow more slowly than the difference in a column, and a learnt metric can single
    out one bin. `steps` are further features to include.
    """
    curves = list(steps)
    usual_bins = min(MAX_BINS, max(3, N_FEATURES // Z.shape[1]))
    for column, values in enumerate(Z.T):
        knots, ranks = _knots(values, lambda ranks: ranks)
        # Each value of a code, such as a shop's number, may have an effect of its own.
        is_code = len(knots) <= len(Z) / 8 and np.isin(values, knots).all()
        max_bins = N_PIECES if is_code and len(curves) < 2 * N_FEATURES else usual_bins
        n_bins = max(1, min(max_bins, len(knots) - 1))
        for pieces in np.array_split(np.arange(1, len(knots)), n_bins):
            span = slice(pieces[0] - 1, pieces[-1] + 1) if len(pieces) else slice(None)
            heights = ranks[span] / (np.ptp(ranks[span]) or 1) / n_bins**0.5
            curves.append((column, knots[span], heights))
    return PiecewiseLinear.from_curves(curves)


def _knots(
    values: np.ndarray, scale: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Pick values of a column, with their ranks in (0, 1), so that `scale(ranks)` is even."""
    distinct, counts = np.unique(values, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(values)
    if len(distinct) <= N_PIECES + 1:
        return distinct, ranks
    heights = scale(ranks)
    wanted = np.linspace(heights[0], heights[-1], N_PIECES + 1)
    picks = np.unique(np.searchsorted(heights, wanted).clip(max=len(distinct) - 1))
    return distinct[picks], ranks[picks]
