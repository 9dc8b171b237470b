"""What a model predicts for inputs outside the range that it was trained on.

There, nonlinear nodes swing to arbitrary values. So the model f is evaluated at the nearest point
c within the range, and only a linear trend is carried further:

    ŷ = f(c) + slopes · (x − c)

A column has a slope only where the training rows clearly show one, so a row number has none, and
a classifier follows no trend. For a regressor, a code or an absurdly far value counts as missing.

Nodes can also swing in empty corners within the range, so a regressor's f is bounded too.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from elmwood.backend import HOST, DeviceMatrix
from elmwood.backend.linalg import solve_positive_definite, symmetric
from elmwood.data.chunked_rows import ChunkedRows, ReadCache
from elmwood.data.rows import CACHED_VALUES, Rows, block_slices, column_extremes
from elmwood.data.subsample import draw_subsample
from elmwood.preprocessing.missing_codes import find_codes, may_be_code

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
OUTWARD = np.array([[-1], [1]])


@dataclass(frozen=True)
class RangeSample:
    """What a range is measured from: all the rows, for their extremes, and a subsample."""

    all_rows: Rows
    rows: Rows  # dense

    @staticmethod
    def draw(rows: Rows, size: int, seed: int) -> "RangeSample | None":
        """With the size and the seed of the fit's own subsample, chunks are read once for both."""
        if rows.X.shape[1] > MAX_COLUMNS:
            return None
        sample = draw_subsample(rows, size, np.random.default_rng(seed))[:SUBSAMPLE_SIZE]
        if len(sample) < MIN_ROWS:
            return None
        if isinstance(rows, ChunkedRows):
            rows.X.cache.wants_extremes = True
        return RangeSample(rows, replace(sample, X=HOST.asarray(sample.X)))

    @cached_property
    def extremes(self) -> np.ndarray:
        return _extremes(self.all_rows)

    def find_codes(self) -> np.ndarray:
        """The codes next to each column's real values, below and above them, or else ∓∞."""
        codes = OUTWARD * np.full((2, self.rows.X.shape[1]), np.inf)
        if self.all_rows.is_sparse or isinstance(self.all_rows.X, DeviceMatrix):
            return codes
        extremes = _extremes(self.rows) if isinstance(self.all_rows, ChunkedRows) else self.extremes
        for column in np.flatnonzero(may_be_code(extremes).any(axis=0)):
            values = self.rows.X[:, column]
            codes[:, column] = _nearest_codes(
                np.r_[values, np.setdiff1d(extremes[:, column], values)]
            )
        return codes


@dataclass(frozen=True)
class InputRange:
    """Each array has a row for the lower end and a row for the upper end of the columns."""

    bounds: np.ndarray  # (2, n_features), padded; infinite for a column that never varied
    codes: np.ndarray  # (2, n_features); a value at or beyond these is missing
    slopes: np.ndarray  # (2, n_features, n_targets); one target of zeros for a classifier
    # (2, n_targets): the targets' range, roughly. It is infinite if predictions are not bounded.
    target_bounds: np.ndarray
    clips: bool  # false for a model that is meant to extrapolate by its own formula
    max_distance: float  # in widths of the range; a value farther out is missing

    @staticmethod
    def fit(
        sample: RangeSample, codes: np.ndarray | None, clips: bool, is_regression: bool
    ) -> "InputRange":
        """Measure rows that hold no codes any more. `codes` is None if none are looked for."""
        rows, X, extremes = sample.all_rows, sample.rows.X, sample.extremes
        with np.errstate(over="ignore", invalid="ignore"):
            bounds = extremes + np.array([-_padding(-X, -extremes[0]), _padding(X, extremes[1])])
            is_bounded = (extremes[1] > extremes[0]) & np.isfinite(np.ptp(bounds, axis=0))
        bounds[:, ~is_bounded] = OUTWARD * np.inf
        slopes, target_bounds = np.zeros((2, X.shape[1], 1)), OUTWARD * np.inf
        if is_regression:
            slopes = slopes.repeat(rows.y.shape[1], axis=2)
            target_bounds = (
                _target_bounds(rows) if clips else target_bounds.repeat(rows.y.shape[1], 1)
            )
            if clips and is_bounded.any():
                columns = X[:, is_bounded], extremes[:, is_bounded]
                slopes[:, is_bounded] = _end_slopes(*columns, sample.rows)
        if codes is None:
            no_codes = OUTWARD * np.full(bounds.shape, np.inf)
            return InputRange(bounds, no_codes, slopes, target_bounds, clips, np.inf)
        # In a column that was never negative, −99 or less is a code even if none was seen.
        unseen_code = np.where(extremes[0] >= 0, np.minimum(-99, bounds[0]), -np.inf)
        codes = np.array([np.maximum(codes[0], unseen_code), codes[1]])
        return InputRange(bounds, codes, slopes, target_bounds, clips, MAX_DISTANCE)

    def including(self, rows: Rows, finds_codes: bool) -> "tuple[InputRange, Rows]":
        """Widen the range to hold a later batch. Also return it with NaN in place of any code."""
        bounds, codes, extremes = self.bounds, self.codes.copy(), _extremes(rows)
        is_beyond = (np.fmax(bounds, codes)[0] >= extremes[0]) | (
            np.fmin(bounds, codes)[1] <= extremes[1]
        )
        if finds_codes and is_beyond.any() and isinstance(rows.X, np.ndarray):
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
        with np.errstate(over="ignore", invalid="ignore"):
            # The range grows in steps, so that no bound is a row's value.
            step, excess = (bounds[1] - bounds[0]) / 32, OUTWARD * (extremes - bounds)
            widened = bounds + OUTWARD * step * (np.ceil(excess / step) + 1)
            bounds = np.where((excess > 0) & np.isfinite(widened), widened, bounds)
        target_bounds = self.target_bounds
        if ((rows.y < target_bounds[0]) | (rows.y > target_bounds[1])).any():
            target_bounds = _target_bounds(rows, target_bounds)
        return replace(self, bounds=bounds, codes=codes, target_bounds=target_bounds), rows

    @cached_property
    def score_bounds(self) -> np.ndarray:
        """f may leave the targets' range by half its width, but not cross zero if they did not."""
        low, high = self.target_bounds
        margin = (high - low) / 2
        return np.array([np.maximum(low - margin, self.min_prediction), high + margin])

    @cached_property
    def min_prediction(self) -> np.ndarray:
        return np.where(self.target_bounds[0] >= 0, 0, -np.inf)

    @cached_property
    def valid(self) -> np.ndarray:
        """A value at or beyond these limits counts as missing."""
        if not self.clips:
            return self.codes
        (low, high), (below, above) = self.bounds, self.codes
        with np.errstate(over="ignore"):
            reach = self.max_distance * (high - low)
            return np.array([np.maximum(low - reach, below), np.minimum(high + reach, above)])

    @cached_property
    def _unchanged(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest values that `clip` leaves as they are."""
        low, high = np.nextafter(self.valid, -OUTWARD * np.inf)
        if not self.clips:
            return low, high
        return np.maximum(low, self.bounds[0]), np.minimum(high, self.bounds[1])

    def rows_outside(self, X: Any) -> np.ndarray:
        """The positions of the rows of X that `clip` would change."""
        (low, high), found = self._unchanged, []
        if isinstance(X, DeviceMatrix):
            lowest, highest = X.extremes(np.ones(X.shape[0], bool))
            if not ((lowest < low) | (highest > high)).any():
                return np.empty(0, int)
            X = np.asarray(X)
        for part in block_slices(X.shape[0], CACHED_VALUES // len(low)):
            block = X[part] if isinstance(X, np.ndarray) else X[part].toarray()
            if (is_outside := (block < low) | (block > high)).any():
                found.append(part.start + np.unique(np.flatnonzero(is_outside) // len(low)))
        return np.concatenate(found) if found else np.empty(0, int)

    def clip(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest rows c within the range, and the trend slopes · (x − c) of each."""
        X = _without(self.valid, X)
        inside = X.clip(*self.bounds) if self.clips else X
        excess = np.nan_to_num(X - inside)
        below, above = excess.clip(max=0), excess.clip(min=0)
        return inside, HOST.matmul(below, self.slopes[0]) + HOST.matmul(above, self.slopes[1])

    def add_trend(self, scores: np.ndarray, trend: np.ndarray) -> np.ndarray:
        """A trend may leave the targets' range, but it stops at zero if none was negative."""
        return np.maximum(scores.clip(*self.score_bounds) + trend, self.min_prediction)


def without_codes(rows: Rows, codes: np.ndarray) -> Rows:
    """The rows with NaN in place of the values at or beyond the codes."""
    if not isinstance(rows, ChunkedRows):
        return replace(rows, X=_without(codes, rows.X))
    check = partial(_checked_without, rows.X.check, codes)
    return replace(rows, X=replace(rows.X, check=check, cache=ReadCache()))


def _checked_without(check: Any, codes: np.ndarray, chunk: Any) -> np.ndarray:
    return _without(codes, check(chunk))


def _extremes(rows: Rows) -> np.ndarray:
    if len(rows) == 1 and rows.weight[0] and isinstance(rows.X, np.ndarray):
        return np.array([np.fmin(rows.X[0], np.inf), np.fmax(rows.X[0], -np.inf)], float)
    if isinstance(rows, ChunkedRows) and rows.X.cache.extremes:
        return np.array(rows.X.cache.extremes)
    return np.array(column_extremes(rows, np.arange(rows.X.shape[1])))


def _target_bounds(rows: Rows, earlier: np.ndarray | None = None) -> np.ndarray:
    y = rows.y[rows.weight > 0]
    y = y if earlier is None else np.vstack([y, earlier])
    return rounded_outward(np.array([y.min(axis=0), y.max(axis=0)]))


def rounded_outward(bounds: np.ndarray) -> np.ndarray:
    """Round to about a tenth of the range, so that no bound gives a row's target away."""
    step = np.ldexp(1.0, np.frexp(bounds[1] - bounds[0])[1] - 4)
    return np.array([np.floor(bounds[0] / step), np.ceil(bounds[1] / step)]) * step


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
    threshold = (MIN_SLOPE_SIGNIFICANCE**2 * variance).reshape(2, len(width), -1)
    slopes = slopes.reshape(threshold.shape)
    for column in np.flatnonzero((np.square(slopes) > threshold).any(axis=(0, 2))):
        threshold[:, column] *= _variance_inflation(residuals[U[:, column].argsort()])
    # The non-negative garrote: it zeroes doubtful slopes, and hardly shrinks clear ones.
    is_clear = np.square(slopes) > threshold
    slopes = np.where(is_clear, slopes - threshold / np.where(is_clear, slopes, 1), 0)
    return slopes / width[:, None]


def _variance_inflation(residuals: np.ndarray) -> np.ndarray:
    """(1 + r) / (1 − r), for the autocorrelation r of residuals in the order of a column.

    Without it, the drift of a random walk would pass for a clear trend in time.
    """
    squares = np.square(residuals).sum(axis=0)
    r = (residuals[1:] * residuals[:-1]).sum(axis=0) / np.where(squares > 0, squares, 1)
    r = r.clip(0, 1 - 1 / len(residuals))
    return (1 + r) / (1 - r)
