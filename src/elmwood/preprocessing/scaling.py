"""Put columns on a common scale, whatever their units, outliers or rarity."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import HOST, Array, Backend
from elmwood.data.rows import CACHED_VALUES, Rows, column_extremes, has_missing, map_blocks

# The share of a column's values, among those off its median, that may be outliers.
OUTLIER_SHARE = 0.02
# Models clip scaled inputs to ± this, about twice the training range, so that one extreme value
# cannot take over a fit. `FitContext.inputs` has the whole rule. A prediction also holds the raw
# inputs to their training range, as `input_range` describes.
INPUT_LIMIT = 8.0
# Inputs that are not clipped still stop here, so that they cannot overflow float32.
MAX_SCALED_INPUT = 1e15
# Fewer columns than this may have similar spreads by chance.
MIN_SHARED_COLUMNS = 50


@dataclass(frozen=True)
class Scaler:
    """z = (x − center) · gain, clipped to ± limit."""

    center: np.ndarray
    gain: np.ndarray
    limit: float = MAX_SCALED_INPUT
    empty: tuple[int, ...] = ()  # columns that had no value, and so have no centre yet

    @property
    def width(self) -> int:
        return len(self.center)

    def to_backend(self, backend: Backend) -> Self:
        return self  # A large offset needs float64 in every precision.

    def __call__(self, X: Any, backend: Backend) -> Array:
        return backend.standardize(X, self.center, self.gain, self.limit)

    def identity(self) -> "Scaler":
        return Scaler(np.zeros(self.width), np.ones(self.width))

    def with_shared_gain(self) -> "Scaler | None":
        """A scaler with one gain for all columns, if many seem to share a unit, as pixels do."""
        gains = self.gain[self.gain > 0]
        if len(gains) < MIN_SHARED_COLUMNS or np.quantile(gains, 0.75) > 3 * np.quantile(
            gains, 0.25
        ):
            return None
        return replace(self, gain=np.where(self.gain > 0, np.median(gains), 0))

    @staticmethod
    def fit(rows: Rows, subsample: Rows) -> "Scaler":
        """Centre on the median; divide by the standard deviation or a quarter of the range.

        The larger of the two is taken: a pixel that is almost always blank has a tiny standard
        deviation but an ordinary range. Both ignore outliers and missing values. A constant column
        gets a gain of 0.
        """
        measure = _measure_sparse if subsample.is_sparse else _measure
        center, spread = measure(subsample.X)
        empty = np.isnan(center)
        center[empty] = 0
        gain = inverse_spread(spread, center)
        # A column that is constant in the subsample may still vary in the other rows.
        if (constant := np.flatnonzero(gain == 0)).size:
            low, high = column_extremes(rows, constant)
            center[constant] = np.where(empty[constant] & (low <= high), low, center[constant])
            gain[constant] = inverse_spread((high - low) / 4, center[constant])
            empty[constant] = low > high
        return Scaler(center, gain, empty=tuple(np.flatnonzero(empty).tolist()))


def _measure(X: np.ndarray, n_zeros: int = 0) -> np.ndarray:
    """`_center_and_spread`, a few columns at a time so that they stay in cache."""
    size = 1 + CACHED_VALUES // 2 // len(X)
    return np.hstack(map_blocks(lambda at: _center_and_spread(X[:, at], n_zeros), X.shape[1], size))


def _measure_sparse(X: sparse.csr_array) -> np.ndarray:
    """Measure each column from its stored values, plus enough zeros to keep its median at zero."""
    columns, found = X.tocsc(), np.empty((2, X.shape[1]))
    # The shortened columns are padded to powers of two, so that many can be measured together.
    heights = np.minimum(2 << np.frexp(np.diff(columns.indptr))[1], X.shape[0])
    for height in np.unique(heights).tolist():
        group = columns[:, heights == height]
        places = np.arange(group.nnz) - group.indptr[:-1].repeat(np.diff(group.indptr))
        short = sparse.csc_array((group.data, places, group.indptr), (height, group.shape[1]))
        found[:, heights == height] = _measure(short.toarray(), X.shape[0] - height)
    return found


def _center_and_spread(X: np.ndarray, n_zeros: int) -> np.ndarray:
    """The centre and the spread of each column, as two rows. An empty column's centre is NaN.

    `n_zeros` further rows of zeros may have been left out, if zero is every column's median.
    """
    columns = np.array(X.T, order="C")
    columns.sort(axis=1)  # NaN sorts last.
    index, counts = np.arange(len(columns)), np.full(len(columns), len(X))
    center = columns[:, (len(X) - 1) // 2].copy()
    if has_missing(columns[:, -1]):
        missing = np.isnan(columns)
        counts = np.maximum(len(X) - missing.sum(axis=1), 1)
        center = columns[index, (counts - 1) // 2]
        columns = np.where(missing, 0, columns - center[:, None])
    else:
        columns -= center[:, None]
    n_outliers = (OUTLIER_SHARE * (columns != 0).sum(axis=1, dtype=np.int32)).astype(int)
    # Winsorise: clip each column to the distance of its farthest value that is not an outlier.
    depth = np.arange(n_outliers.max() + 1)
    ends = np.hstack([-columns[:, depth], columns[index[:, None], counts[:, None] - 1 - depth]])
    bound = np.sort(ends)[index, -1 - n_outliers]
    # Dividing first keeps the squares of extreme units finite.
    with np.errstate(over="ignore"):
        columns /= np.where(bound > 0, bound, 1)[:, None]
    columns.clip(-1, 1, out=columns)
    total = counts + n_zeros
    variance = HOST.squared_norms(columns) / total - np.square(columns.sum(axis=1) / total)
    span = columns[index, counts - 1] - columns[:, 0]
    return np.array([center, bound * np.maximum(np.sqrt(variance), span / 4)])


def inverse_spread(spread: np.ndarray, center: np.ndarray) -> np.ndarray:
    """1 / spread, or 0 where the spread is no more than rounding error."""
    return 1 / np.where(spread > 4 * np.spacing(np.abs(center)) + 1e-300, spread, np.inf)


def positive_median(sizes: np.ndarray) -> float:
    """The median of the positive sizes, or 1 if there are none."""
    positive = sizes[sizes > 0]
    return float(np.median(positive)) if positive.size else 1.0


def robust_deviation(values: np.ndarray) -> float:
    """The median over the rows of their root-mean-square deviation from the columns' medians."""
    middle = np.median(values[:255], axis=0)
    return positive_median(np.square(values - middle).mean(axis=1)) ** 0.5
