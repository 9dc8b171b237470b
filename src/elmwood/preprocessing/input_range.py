"""What a regressor predicts for inputs outside the range that it was trained on.

There, nonlinear nodes swing to arbitrary values. So the model f is evaluated at the nearest point
c within the range, and only a linear trend is carried further:

    ŷ = f(c) + slopes · (x − c)

A column has a slope only where the training rows clearly show one, so a row number has none. A
value that is absurdly far out, or is a missing-value code, counts as missing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from elmwood.backend import HOST, DeviceMatrix
from elmwood.backend.linalg import solve_positive_definite, symmetric
from elmwood.data.rows import Rows, block_slices, column_extremes
from elmwood.data.subsample import draw_subsample
from elmwood.preprocessing.missing_codes import find_codes

# Wider rows are mostly pixels, words or embeddings, and their slopes would be slow to fit.
MAX_COLUMNS = 256
# Fewer rows say little about the range of a column.
MIN_ROWS = 30
SUBSAMPLE_SIZE = 1024
# The range is padded by twice the mean distance of this many outermost values from the extreme.
# New rows like the training rows then hardly ever leave it, whatever the shape of their tails.
N_OUTERMOST = 20
# A value more than this many widths outside the range counts as missing.
MAX_DISTANCE = 10
# A slope within this many standard errors of zero is set to zero.
MIN_SLOPE_SIGNIFICANCE = 3
# Later rows widen the range in steps of this share of it, so that no bound is a row's value.
WIDENING_STEP = 1 / 32


@dataclass(frozen=True)
class InputRange:
    """Each array has a row for the lower end and a row for the upper end of the columns."""

    bounds: np.ndarray  # (2, n_features), padded; infinite for a column that never varied
    codes: np.ndarray  # (2, n_features); a value at or beyond these is missing
    slopes: np.ndarray  # (2, n_features, n_targets)
    min_prediction: np.ndarray  # (n_targets,); a trend stops at zero if no target was negative
    clips: bool  # false for a model that is meant to extrapolate by its own formula

    @staticmethod
    def fit(
        rows: Rows, clips: bool, earlier: "InputRange | None"
    ) -> "tuple[InputRange | None, Rows]":
        """Measure rows that are in memory. Also return them with NaN in place of any code.

        The codes of an `earlier` range of the same rows stay known.
        """
        n_features = rows.X.shape[1]
        if n_features > MAX_COLUMNS or np.count_nonzero(rows.weight) < MIN_ROWS:
            return None, rows
        sample = draw_subsample(rows, SUBSAMPLE_SIZE, np.random.default_rng(0))
        X, extremes = HOST.asarray(sample.X), _extremes(rows)
        codes = np.repeat([[-np.inf], [np.inf]], n_features, axis=1)
        if isinstance(rows.X, np.ndarray):
            codes = np.column_stack(list(map(_nearest_codes, np.vstack([X, extremes]).T)))
        if np.isfinite(codes).any():
            rows, X = replace(rows, X=_without(codes, rows.X)), _without(codes, X)
            extremes = _extremes(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            bounds = extremes + np.array([-_padding(-X, -extremes[0]), _padding(X, extremes[1])])
            is_bounded = (extremes[1] > extremes[0]) & np.isfinite(np.ptp(bounds, axis=0))
        bounds[:, ~is_bounded] = [[-np.inf], [np.inf]]
        # In a column that was never negative, −99 or less is a code even if none was seen.
        unseen_code = np.minimum(-99, bounds[0])
        codes[0] = np.where(extremes[0] >= 0, np.maximum(codes[0], unseen_code), codes[0])
        if earlier is not None:
            codes = np.array([np.fmax(codes, earlier.codes)[0], np.fmin(codes, earlier.codes)[1]])
        slopes = np.zeros((2, n_features, rows.y.shape[1]))
        if clips and is_bounded.any():
            slopes[:, is_bounded] = _end_slopes(X[:, is_bounded], extremes[:, is_bounded], sample)
        return InputRange(bounds, codes, slopes, _min_prediction(rows), clips), rows

    def including(self, rows: Rows) -> "tuple[InputRange, Rows]":
        """Widen the range to hold a later batch. Also return it with NaN in place of any code."""
        min_prediction = np.minimum(self.min_prediction, _min_prediction(rows))
        bounds, codes, extremes = self.bounds, self.codes.copy(), _extremes(rows)
        is_beyond = (bounds[0] > extremes[0]) | (bounds[1] < extremes[1])
        if not (is_beyond | self._is_outside(extremes).any(axis=0)).any():
            return replace(self, min_prediction=min_prediction), rows
        if isinstance(rows.X, np.ndarray):
            is_code = (codes[0] == rows.X) | (codes[1] == rows.X)
            for column in np.flatnonzero(is_beyond):
                below, above = _nearest_codes(rows.X[:, column], bounds[:, column])
                is_code[:, column] |= (rows.X[:, column] <= below) | (rows.X[:, column] >= above)
                codes[:, column] = max(codes[0, column], below), min(codes[1, column], above)
            if is_code.any():
                rows = replace(rows, X=np.where(is_code, np.nan, rows.X))
                extremes = _extremes(rows)
        codes[0, extremes[0] <= codes[0]] = -np.inf  # Real values have come this far.
        codes[1, extremes[1] >= codes[1]] = np.inf
        outward = np.array([[-1], [1]])
        with np.errstate(over="ignore", invalid="ignore"):
            step, excess = WIDENING_STEP * (bounds[1] - bounds[0]), outward * (extremes - bounds)
            widened = bounds + outward * step * (np.ceil(excess / step) + 1)
            bounds = np.where((excess > 0) & np.isfinite(widened), widened, bounds)
        return replace(self, bounds=bounds, codes=codes, min_prediction=min_prediction), rows

    @cached_property
    def valid(self) -> np.ndarray:
        """A value at or beyond these limits counts as missing."""
        if not self.clips:
            return self.codes
        (low, high), (below, above) = self.bounds, self.codes
        with np.errstate(over="ignore"):
            reach = MAX_DISTANCE * (high - low)
            return np.array([np.maximum(low - reach, below), np.minimum(high + reach, above)])

    def rows_outside(self, X: Any) -> np.ndarray:
        """The positions of the rows of X that `clip` would change."""
        if isinstance(X, DeviceMatrix):
            if not self._is_outside(np.array(X.extremes(np.ones(X.shape[0], bool)))).any():
                return np.empty(0, int)
            X = np.asarray(X)
        masks = [
            self._is_outside(HOST.asarray(X[part])).any(axis=1)
            for part in block_slices(X.shape[0], 1024)
        ]
        return np.flatnonzero(np.concatenate(masks))

    def _is_outside(self, X: np.ndarray) -> np.ndarray:
        is_missing = (self.valid[0] >= X) | (self.valid[1] <= X)
        if not self.clips:
            return is_missing
        return is_missing | (self.bounds[0] > X) | (self.bounds[1] < X)

    def clip(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest rows c within the range, and the trend slopes · (x − c) of each."""
        X = _without(self.valid, X)
        inside = X.clip(*self.bounds) if self.clips else X
        excess = np.nan_to_num(X - inside)
        below, above = excess.clip(max=0), excess.clip(min=0)
        return inside, HOST.matmul(below, self.slopes[0]) + HOST.matmul(above, self.slopes[1])

    def add_trend(self, scores: np.ndarray, trend: np.ndarray) -> np.ndarray:
        return np.maximum(scores + trend, np.minimum(scores, self.min_prediction))


def _extremes(rows: Rows) -> np.ndarray:
    if len(rows) == 1 and rows.weight[0] and isinstance(rows.X, np.ndarray):
        return np.array([np.fmin(rows.X[0], np.inf), np.fmax(rows.X[0], -np.inf)], float)
    return np.array(column_extremes(rows, np.arange(rows.X.shape[1])))


def _min_prediction(rows: Rows) -> np.ndarray:
    return np.where((rows.y[rows.weight > 0] >= 0).all(axis=0), 0, -np.inf)


def _nearest_codes(column: np.ndarray, known: np.ndarray | None = None) -> tuple[float, float]:
    """The codes next to the real values, below them and above them."""
    codes = find_codes(column.astype(float), known)
    if not len(codes):
        return -np.inf, np.inf
    real = np.nanmedian(column[~np.isin(column, codes)]) if known is None else known[0]
    return codes[codes < real].max(initial=-np.inf), codes[codes > real].min(initial=np.inf)


def _without(limits: np.ndarray, X: np.ndarray) -> np.ndarray:
    """A copy of X with NaN in place of the values at or beyond the limits."""
    return np.where((limits[0] >= X) | (limits[1] <= X), np.nan, X)


def _padding(X: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    distances = np.sort(maximum - X, axis=0)[:N_OUTERMOST]  # NaN sorts last.
    return 2 * np.nansum(distances, axis=0) / np.maximum((~np.isnan(distances)).sum(axis=0), 1)


def _end_slopes(X: np.ndarray, extremes: np.ndarray, sample: Rows) -> np.ndarray:
    """Fit an additive model with a slope for each half of each column's range.

    One slope for the whole range would overshoot where an effect levels off.
    """
    shares, width = sample.weight / sample.weight.sum(), extremes[1] - extremes[0]
    U = (X - extremes[0]) / width - 0.5
    A = np.hstack([U.clip(max=0), U.clip(min=0)])
    is_known = ~np.isnan(A)
    means = np.average(np.nan_to_num(A), 0, shares) / np.average(is_known, 0, shares).clip(1e-300)
    A = np.where(is_known, A - means, 0) * np.sqrt(shares)[:, None]
    T = (sample.y - np.average(sample.y, 0, shares)) * np.sqrt(shares)[:, None]
    n_free = len(A) - A.shape[1] - 1
    if n_free < MIN_ROWS / 2:
        return np.zeros((2, len(width), T.shape[1]))
    identity = np.eye(A.shape[1])
    inverse = solve_positive_definite(symmetric(HOST.gram(A)) + 1e-10 * identity, identity, 1e-10)
    slopes = HOST.matmul(inverse, HOST.matmul(A.T, T))
    residuals = T - HOST.matmul(A, slopes)
    variance = np.outer(inverse.diagonal(), np.square(residuals).sum(axis=0) / n_free)
    inflation = [_variance_inflation(residuals[order]) for order in U.argsort(axis=0).T]
    threshold = MIN_SLOPE_SIGNIFICANCE**2 * variance * np.tile(inflation, (2, 1))
    # The non-negative garrote: it zeroes doubtful slopes, and hardly shrinks clear ones.
    is_clear = np.square(slopes) > threshold
    slopes = np.where(is_clear, slopes - threshold / np.where(is_clear, slopes, 1), 0)
    return slopes.reshape(2, len(width), -1) / width[:, None]


def _variance_inflation(residuals: np.ndarray) -> np.ndarray:
    """(1 + r) / (1 − r), for the autocorrelation r of residuals in the order of a column.

    Without it, the drift of a random walk would pass for a clear trend in time.
    """
    squares = np.square(residuals).sum(axis=0)
    r = (residuals[1:] * residuals[:-1]).sum(axis=0) / np.where(squares > 0, squares, 1)
    r = r.clip(0, 1 - 1 / len(residuals))
    return (1 + r) / (1 - r)
