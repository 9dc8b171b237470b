"""Put columns on a common scale, whatever their units, outliers or rarity."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import HOST, Array, Backend
from elmwood.data.rows import CACHED_VALUES, Rows, column_extremes, has_missing, map_blocks

# The share of a column's values, among those off its median, that may be outliers.
OUTLIER_SHARE = 0.02
# Scaled inputs are cut off here, so that a wild value cannot overflow float32 into NaN.
LARGEST_INPUT = 1e15
# A cut-off at about twice the training range.
NEAR_LIMIT = 8.0
MIN_ALIKE = 50


@dataclass(frozen=True)
class Scaler:
    """z = (x − center) · gain, cut off at ± limit."""

    center: np.ndarray
    gain: np.ndarray
    limit: float = LARGEST_INPUT
    empty: tuple[int, ...] = ()  # columns that had no value, and so have no centre yet

    @property
    def width(self) -> int:
        return len(self.center)

    def on(self, backend: Backend) -> Self:
        return self  # A large offset needs float64 in every precision.

    def __call__(self, X: Any, backend: Backend) -> Array:
        return backend.standardize(X, self.center, self.gain, self.limit)

    def identity(self) -> "Scaler":
        return Scaler(np.zeros(self.width), np.ones(self.width))

    def shared(self) -> "Scaler | None":
        """One gain for all, if there are many columns that look to share a unit, as pixels do."""
        gains = self.gain[self.gain > 0]
        if len(gains) < MIN_ALIKE or np.quantile(gains, 0.75) > 3 * np.quantile(gains, 0.25):
            return None
        return replace(self, gain=np.where(self.gain > 0, np.median(gains), 0))

    @staticmethod
    def fit(rows: Rows, subsample: Rows) -> "Scaler":
        """Centre on the median; divide by the standard deviation or a quarter of the range.

        The larger of the two is taken: a pixel that is almost always blank has a tiny standard
        deviation but an ordinary range. Both ignore outliers and gaps. A constant column gets no
        gain.
        """
        center, spread = (_measure_sparse if subsample.is_sparse else _measure)(subsample.X)
        blank = np.isnan(center)
        center[blank] = 0
        gain = gain_of(spread, center)
        if (unseen := np.flatnonzero(gain == 0)).size:
            low, high = column_extremes(rows, unseen)
            center[unseen] = np.where(blank[unseen] & (low <= high), low, center[unseen])
            gain[unseen] = gain_of((high - low) / 4, center[unseen])
            blank[unseen] = low > high
        return Scaler(center, gain, empty=tuple(np.flatnonzero(blank).tolist()))


def _measure(X: np.ndarray, n_zeros: int = 0) -> np.ndarray:
    size = 1 + CACHED_VALUES // 2 // len(X)
    return np.hstack(map_blocks(lambda at: _center_and_spread(X[:, at], n_zeros), X.shape[1], size))


def _measure_sparse(X: sparse.csr_array) -> np.ndarray:
    """A column is cut down to its stored values, and enough zeros that they remain its median."""
    columns, found = X.tocsc(), np.empty((2, X.shape[1]))
    # Heights are powers of two, so that columns can be measured together.
    heights = np.minimum(2 << np.frexp(np.diff(columns.indptr))[1], X.shape[0])
    for height in np.unique(heights).tolist():
        alike = columns[:, heights == height]
        places = np.arange(alike.nnz) - alike.indptr[:-1].repeat(np.diff(alike.indptr))
        short = sparse.csc_array((alike.data, places, alike.indptr), (height, alike.shape[1]))
        found[:, heights == height] = _measure(short.toarray(), X.shape[0] - height)
    return found


def _center_and_spread(X: np.ndarray, n_zeros: int) -> np.ndarray:
    """Two rows, with an entry for each column. One without values has the centre NaN.

    `n_zeros` further rows of zeros may have been left out, if zero is every column's median.
    """
    columns = np.array(X.T, order="C")
    columns.sort(axis=1)  # Gaps go last.
    each, counts = np.arange(len(columns)), np.full(len(columns), len(X))
    center = columns[:, (len(X) - 1) // 2].copy()
    if has_missing(columns[:, -1]):
        missing = np.isnan(columns)
        counts = np.maximum(len(X) - missing.sum(axis=1), 1)
        center = columns[each, (counts - 1) // 2]
        columns = np.where(missing, 0, columns - center[:, None])
    else:
        columns -= center[:, None]
    n_outliers = (OUTLIER_SHARE * (columns != 0).sum(axis=1, dtype=np.int32)).astype(int)
    # The farthest values stand at the two ends.
    depth = np.arange(n_outliers.max() + 1)
    ends = np.hstack([-columns[:, depth], columns[each[:, None], counts[:, None] - 1 - depth]])
    reach = np.sort(ends)[each, -1 - n_outliers]
    # Dividing first keeps the squares of extreme units finite.
    with np.errstate(over="ignore"):
        columns /= np.where(reach > 0, reach, 1)[:, None]
    columns.clip(-1, 1, out=columns)
    total = counts + n_zeros
    variance = HOST.squared_norms(columns) / total - np.square(columns.sum(axis=1) / total)
    span = columns[each, counts - 1] - columns[:, 0]
    return np.array([center, reach * np.maximum(np.sqrt(variance), span / 4)])


def gain_of(spread: np.ndarray, center: np.ndarray) -> np.ndarray:
    """1 / spread, or 0 where the spread is no more than rounding."""
    return 1 / np.where(spread > 4 * np.spacing(np.abs(center)) + 1e-300, spread, np.inf)


def typical(sizes: np.ndarray) -> float:
    """The median of the positive sizes, or 1 if there are none."""
    positive = sizes[sizes > 0]
    return float(np.median(positive)) if positive.size else 1.0


def typical_deviation(values: np.ndarray) -> float:
    """How far an entry usually lies from the middle of its column; outlying rows do not count."""
    middle = np.median(values[:255], axis=0)
    return typical(np.square(values - middle).mean(axis=1)) ** 0.5
