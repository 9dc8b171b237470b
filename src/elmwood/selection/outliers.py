"""Find the rows of a regression whose target is a mistake, since squared error would chase it.

A target is ignored if it is a missing-value code or an outlier. An outlier meets two conditions:

1. It is one of a few values that a gap separates from all the others. This is quick to check, and
   clean data nearly always stops here.
2. Its out-of-sample residual is far larger than that of any other row. So a value that the inputs
   explain is kept, and so is one from a heavy tail, where other rows have large residuals too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.data.targets import NO_TARGETS
from elmwood.features.nodes import data_nodes
from elmwood.predictor import Predictor
from elmwood.preprocessing.missing_codes import MIN_OTHER_VALUES, find_codes
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import TRIAL_FIT_WIDTH, TrialData, fit_trial
from elmwood.uncertainty.intervals import Intervals

# Fewer rows do not show what is usual.
MIN_ROWS = 30
# More far targets than both of these are a part of the data, not mistakes.
MAX_OUTLIERS = 3
MAX_OUTLIER_SHARE = 0.02
# Beyond a gap, a value is at least this many times as far from the median as the next one.
MIN_GAP_RATIO = 2.0
# On a log scale, an outlier's residual exceeds the largest of the others by this: a factor of 4.
MIN_LOG_RESIDUAL_GAP = 1.4
# In a later batch, it is at least this many times the half-width of the model's widest interval.
MIN_INTERVAL_RATIO = 4.0
TRIAL_ROWS = 512
# The trial fit also takes this many of the next farthest rows, which show how heavy the tail is.
N_TAIL_ROWS = 32


@dataclass(frozen=True)
class TargetRange:
    """The usual targets so far, against which `partial_fit` checks a batch."""

    bounds: np.ndarray  # (2, n_targets), rounded outward; NaN for a target of few values
    n_ignored: int = 0  # outliers since the last row that was learnt

    def screen(
        self, rows: Rows, solve: Callable[[], Predictor]
    ) -> "tuple[TargetRange, np.ndarray]":
        """The range with a later batch included, and a mask of the batch's rows to ignore.

        `solve` gives the current model. It is called only if a target is suspect.
        """
        (low, high), has_code = self.bounds, np.zeros(len(rows), bool)
        if not ((rows.y < low) | (rows.y > high)).any():
            return TargetRange(self.bounds), has_code
        for column, known in zip(rows.y.T, self.bounds.T, strict=True):
            has_code |= np.isin(column, find_codes(column, known)) & (rows.weight > 0)
        rows = ignoring(rows, has_code)
        reach = (MIN_GAP_RATIO - 1) * (high - low)
        is_far = ((rows.y < low - reach) | (rows.y > high + reach)).any(axis=1) & (rows.weight > 0)
        if self.n_ignored + is_far.sum() > _max_outliers(len(rows)):
            is_far[:] = False  # The targets have moved to a new level.
        if is_far.any():
            is_far[is_far] = _is_far_outside_interval(rows[np.flatnonzero(is_far)], solve())
            is_far = _has_wild_residual(rows, is_far)
        if not len(kept := rows.y[(rows.weight > 0) & ~is_far]):
            return TargetRange(self.bounds, self.n_ignored + int(is_far.sum())), has_code | is_far
        bounds = np.array([np.minimum(low, kept.min(axis=0)), np.maximum(high, kept.max(axis=0))])
        if not np.array_equal(bounds, self.bounds, equal_nan=True):
            bounds = _rounded_outward(bounds)
        return TargetRange(bounds), has_code | is_far


def screen_targets(rows: Rows) -> tuple[TargetRange | None, np.ndarray]:
    """The range of the usual targets, if the rows show one, and a mask of the rows to ignore."""
    has_code, is_far, is_checked = _suspects(rows.y, rows.weight)
    is_ignored = has_code | _has_wild_residual(ignoring(rows, has_code), is_far)
    kept = rows.y[~is_ignored & (rows.weight > 0)]
    if not (is_checked.any() and len(kept)):
        return None, is_ignored
    bounds = np.where(is_checked, [kept.min(axis=0), kept.max(axis=0)], np.nan)
    return TargetRange(_rounded_outward(bounds)), is_ignored


def suspect_targets(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A mask of the rows that `screen_targets` may ignore, found without looking at the inputs."""
    has_code, is_far, _ = _suspects(y, weight)
    return has_code | is_far


def ignoring(rows: Rows, is_ignored: np.ndarray) -> Rows:
    """The rows with weight zero where `is_ignored`."""
    if not is_ignored.any():
        return rows
    return replace(rows, weight=np.where(is_ignored, 0, rows.weight))


def _max_outliers(n_rows: int) -> int:
    return max(MAX_OUTLIERS, int(MAX_OUTLIER_SHARE * n_rows))


def _suspects(y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the rows with a code, of the rows beyond a gap, and of the targets checked."""
    (has_code, is_far), is_checked = np.zeros((2, len(y)), bool), np.zeros(y.shape[1], bool)
    if np.count_nonzero(weight) < MIN_ROWS:
        return has_code, is_far, is_checked
    for target, column in enumerate(y.T):
        is_coded = np.isin(column, find_codes(column[weight > 0])) & (weight > 0)
        has_code |= is_coded
        used = np.flatnonzero(~is_coded & (weight > 0))
        if len(values := np.unique(column[used])) >= MIN_OTHER_VALUES:
            is_checked[target] = True
            is_far[used[_is_beyond_gap(column[used], values)]] = True
    return has_code, is_far & ~has_code, is_checked


def _is_beyond_gap(column: np.ndarray, distinct_values: np.ndarray) -> np.ndarray:
    """A mask of the most values, up to the limit on outliers, that lie beyond a gap."""
    median, max_outliers = np.median(distinct_values), _max_outliers(len(column))
    n_outer = min(max_outliers, len(distinct_values) // 4) + 1
    outer = np.sort(np.abs(distinct_values - median))[::-1][:n_outer]
    for distance in outer[:-1][outer[:-1] > MIN_GAP_RATIO * outer[1:]][::-1]:
        if (is_beyond := np.abs(column - median) >= distance).sum() <= max_outliers:
            return is_beyond
    return np.zeros(len(column), bool)


def _has_wild_residual(rows: Rows, is_far: np.ndarray) -> np.ndarray:
    """Narrow the mask `is_far` to the rows with a wild leave-one-out residual in a trial fit.

    Inputs and targets are put on the log-like scale of arcsinh, where no row dominates the fit.
    """
    others = ignoring(rows, is_far)
    if not is_far.any() or np.count_nonzero(others.weight) < MIN_ROWS:
        return is_far
    rng = np.random.default_rng(0)
    weighted = np.flatnonzero(others.weight)
    median = np.median(rows.y[weighted], axis=0)
    # The mean, since most deviations are tiny in a target that is nearly always zero.
    spread = np.abs(rows.y[weighted] - median).mean(axis=0)
    T = np.arcsinh((rows.y - median) / np.where(spread > 0, spread, 1))
    # Suspects stay a small share of the trial, or they would explain each other.
    tested = rng.permutation(np.flatnonzero(is_far))[: TRIAL_ROWS // 16]
    tail = weighted[np.argsort(np.abs(T[weighted]).max(axis=1))[-N_TAIL_ROWS:]]
    chosen = np.unique(np.concatenate([tested, tail, rng.permutation(weighted)[:TRIAL_ROWS]]))

    trial_rows = rows[chosen].on_host()
    context = FitContext.from_rows(trial_rows, NO_TARGETS, len(chosen), 0, HOST, verbose=False)
    inputs = context.inputs(scaled=True, clip=False)
    Z, T = np.arcsinh(inputs.transform(trial_rows.X, HOST)), T[chosen]
    H = np.hstack([Z, data_nodes(Z, T, TRIAL_FIT_WIDTH, "tanh", rng)(Z, HOST)])
    fit, _ = fit_trial(H, TrialData(H, T, np.ones(len(T))), "auto", HOST)

    residuals, is_tested = np.abs(fit.residuals), is_far[chosen]
    is_wild = is_tested & (residuals > np.abs(T) / 2).any(axis=1)
    for _ in tested:  # Each suspect that is cleared raises the bar for the rest.
        bar = residuals[~is_wild].max(axis=0) + MIN_LOG_RESIDUAL_GAP
        is_wild &= (residuals > bar).any(axis=1)
    # Suspects that were not tested follow the majority.
    result = is_far & (is_wild[is_tested].mean() > 0.5)
    result[chosen] = is_wild
    return result


def _is_far_outside_interval(rows: Rows, predictor: Predictor) -> np.ndarray:
    intervals, scores = predictor.calibration, predictor.scores(rows.X)
    assert isinstance(intervals, Intervals)
    half_width = intervals(scores, intervals.coverages[-1])[:, :, 1] - scores
    return (np.abs(rows.y - scores) > MIN_INTERVAL_RATIO * half_width).any(axis=1)


def _rounded_outward(bounds: np.ndarray) -> np.ndarray:
    """Round to about a tenth of the range, so that no bound gives a row's target away."""
    step = np.ldexp(1.0, np.frexp(bounds[1] - bounds[0])[1] - 4)
    return np.array([np.floor(bounds[0] / step), np.ceil(bounds[1] / step)]) * step
