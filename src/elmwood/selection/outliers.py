"""Bound the influence of wild regression targets, since squared error would chase them.

A target is wild if it meets two conditions:

1. It is one of a few values that a gap separates from all the others. This is quick to check, and
   clean data nearly always stops here.
2. Its out-of-sample residual is far larger than that of any other row. So a value that the inputs
   explain is real, and so is one from a heavy tail, where other rows have large residuals too.

Its row is still learnt, but its residual is winsorised: cut down to the largest of the others.
Only a row whose target is a missing-value code is left out, which a target of NaN stands for here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST
from elmwood.data.duplicates import group_by
from elmwood.data.hashing import hash_examples
from elmwood.data.rows import Rows, block_slices, missing_mask
from elmwood.data.subsample import draw_subsample
from elmwood.data.targets import NO_TARGETS
from elmwood.features.nodes import data_nodes
from elmwood.predictor import Predictor
from elmwood.preprocessing.input_range import MIN_ROWS, rounded_outward
from elmwood.preprocessing.missing_codes import ALL_NINES, MIN_OTHER_VALUES, find_codes, may_be_code
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import TRIAL_FIT_WIDTH, TrialData, fit_trial
from elmwood.uncertainty.intervals import Intervals

# Beyond a gap, a value is at least this many times as far from the median as the next one.
MIN_GAP_RATIO = 2
# A wild residual is at least this many times the largest of the others.
MIN_RESIDUAL_RATIO = 5
# A trial fit takes a subsample, and at most this many suspects, or they would explain each other.
# It also takes as many of the next farthest rows, which show how heavy the tail is.
MAX_TRIAL_SUSPECTS = 32


def max_outliers(n_rows: float) -> int:
    """More far targets than this are a part of the data, not mistakes."""
    return max(3, int(0.02 * n_rows))


@dataclass(frozen=True)
class TargetRange:
    """The usual targets so far, against which `partial_fit` checks a batch."""

    bounds: np.ndarray  # (2, n_targets), rounded outward; NaN for a target of few values
    codes: np.ndarray  # those that were found so far
    n_wild: int = 0  # wild targets since the last usual one

    @staticmethod
    def from_intervals(predictor: Predictor) -> "TargetRange | None":
        """The range for a model whose fit measured none, if it has enough rows by now."""
        intervals = predictor.calibration
        assert isinstance(intervals, Intervals)
        if (coverage := intervals.coverages[-1]) < 1 - 1.5 / MIN_ROWS:
            return None
        ends = intervals(intervals.knots.T, coverage)
        return TargetRange(np.array([ends.min(axis=(0, 2)), ends.max(axis=(0, 2))]), np.empty(0))

    def screen(
        self, rows: Rows, solve: Callable[[], Predictor]
    ) -> "tuple[TargetRange, np.ndarray]":
        """The range with a later batch included, and the targets to learn for that batch."""
        if not ((rows.y < self.bounds[0]) | (rows.y > self.bounds[1])).any():
            return TargetRange(self.bounds, self.codes), rows.y
        y = self.winsorized(rows, solve)
        codes, is_wild = np.union1d(self.codes, rows.y[np.isnan(y)]), wild_rows(rows.y, y)
        n_wild = self.n_wild + int(is_wild.sum())
        if n_wild > max_outliers(len(y)):  # The targets have moved to a new level.
            y[is_wild], is_wild[:] = rows.y[is_wild], False
        known = np.vstack([self.bounds, y[(rows.weight > 0) & ~np.isnan(y).any(axis=1)]])
        bounds = rounded_outward(np.array([known.min(axis=0), known.max(axis=0)]))
        return TargetRange(bounds, codes, n_wild if is_wild.all() else 0), y

    def winsorized(self, rows: Rows, solve: Callable[[], Predictor]) -> np.ndarray:
        """The targets with NaN for a code, and each wild one moved to the model's widest interval.

        `solve` gives the current model. It is called only if a target lies beyond a gap.
        """
        y, (low, high), is_used = rows.y.copy(), self.bounds, rows.weight > 0
        for column, known in zip(y.T, self.bounds.T, strict=True):
            codes = np.r_[self.codes, find_codes(column[is_used], known)]
            column[np.isin(column, codes[(codes < known[0]) | (codes > known[1])])] = np.nan
        # The first rows of a new regime have no others like them yet. So the gap is twice as wide
        # as in a fit, and is measured from a range that includes the batch's nearer targets.
        for _ in range(2):
            is_far = np.abs(y - (low + high) / 2) > MIN_GAP_RATIO * (high - low)
            near = np.vstack([self.bounds, np.where(is_far, low, y)[is_used]])
            low, high = np.fmin.reduce(near), np.fmax.reduce(near)
        is_far &= ~np.isnan(self.bounds[0])
        if len(far := np.flatnonzero(is_far.any(axis=1) & is_used)):
            predictor = solve()
            intervals, scores = predictor.calibration, predictor.scores(rows.X[far])
            assert isinstance(intervals, Intervals)
            lower, upper = np.moveaxis(intervals(scores, intervals.coverages[-1]), 2, 0)
            is_wild = is_far[far] & (
                np.abs(y[far] - scores) > MIN_RESIDUAL_RATIO * (upper - scores)
            )
            y[far] = np.where(is_wild, y[far].clip(lower, upper), y[far])
        return y


def wild_rows(given: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """A mask of the rows with a target that was winsorised, and with no code."""
    return np.abs(given - learnt).max(axis=1) > 0


def screen_targets(rows: Rows) -> tuple[TargetRange | None, np.ndarray]:
    """The range of the usual targets, if the rows show one, and the targets to learn."""
    y, is_used = rows.y, rows.weight > 0
    if is_used.sum() < MIN_ROWS:
        return None, y
    has_code, is_far, bounds = _find_suspects(y, rows.weight)
    if has_code.any() or is_far.any():
        y = _corrected(rows, has_code, is_far)
        extremes = [np.fmin.reduce(y[is_used]), np.fmax.reduce(y[is_used])]
        bounds = np.where(np.isnan(bounds), np.nan, extremes)
    return TargetRange(rounded_outward(bounds), np.unique(rows.y[np.isnan(y)])), y


def suspect_targets(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A mask of the rows that `screen_targets` may change, found without looking at the inputs."""
    has_code, is_far, _ = _find_suspects(y, weight)
    return (has_code | is_far).any(axis=1) & (np.count_nonzero(weight) >= MIN_ROWS)


def _find_suspects(y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the targets that look like codes and of those beyond a gap, and the range of y."""
    (has_code, is_far), bounds = np.zeros((2, *y.shape), bool), np.full((2, y.shape[1]), np.nan)
    is_used = weight > 0
    for target, column in enumerate(y.T):
        values = np.unique(column[is_used])
        if may_be_code(values[[0, -1]]).any() and len(codes := find_codes(column[is_used])):
            has_code[:, target] = np.isin(column, codes) & is_used
            values = np.setdiff1d(values, codes)
        if len(values) < MIN_OTHER_VALUES:
            continue
        bounds[:, target], median = values[[0, -1]], values[len(values) // 2]
        n_allowed = max_outliers(is_used.sum())
        n_outer = min(n_allowed, len(values) // 4) + 1
        outer = np.sort(np.abs(np.r_[values[:n_outer], values[-n_outer:]] - median))[-n_outer:]
        for distance in outer[1:][outer[1:] > MIN_GAP_RATIO * outer[:-1]]:
            is_beyond = (np.abs(column - median) >= distance) & is_used & ~has_code[:, target]
            if is_beyond.sum() <= n_allowed:
                is_far[:, target] = is_beyond
                break
    return has_code, is_far, bounds


def _corrected(rows: Rows, has_code: np.ndarray, is_far: np.ndarray) -> np.ndarray:
    """The targets once a trial fit has decided on the suspects."""
    is_suspect = (has_code | is_far).any(axis=1)
    usual = replace(rows, weight=np.where(is_suspect, 0, rows.weight))
    if np.count_nonzero(usual.weight) < MIN_ROWS / 2:
        return np.where(has_code, np.nan, rows.y)
    # On this log-like scale no row dominates the trial fit. The spread is a mean, since most
    # deviations are tiny in a target that is nearly always zero.
    median = np.quantile(rows.y, 0.5, axis=0, weights=usual.weight, method="inverted_cdf")
    spread = np.average(np.abs(rows.y - median), axis=0, weights=usual.weight)
    spread[spread == 0] = 1
    T = np.arcsinh((rows.y - median) / spread)
    at = np.flatnonzero(is_suspect)
    suspects = replace(rows, y=T)[at].on_host()
    residuals, usual_sizes = _trial_residuals(suspects, replace(usual, y=T))
    is_unexplained = np.abs(residuals) > np.abs(T[at]) / 3

    # In a heavy tail, the step from one record to the next is exponential on this scale, with the
    # mean excess of the largest values as its mean (Hill's estimator). Few exceed four times that.
    tail = np.sort(usual_sizes, axis=0)[-10:]
    margin = np.maximum(np.log(MIN_RESIDUAL_RATIO), 4 * (tail[1:] - tail[0]).mean(axis=0))
    is_wild = is_far[at] & is_unexplained
    for _ in range(MAX_TRIAL_SUSPECTS):  # Each suspect that is cleared raises the bar for the rest.
        cleared = np.where(is_far[at] & ~is_wild, np.abs(residuals), 0)
        largest = np.maximum(tail[-1], cleared.max(axis=0))
        is_wild &= np.abs(residuals) > largest + margin
    winsorized = median + spread * np.sinh(T[at] - residuals + residuals.clip(-largest, largest))
    y = rows.y.copy()
    y[at] = np.where(is_wild, winsorized, y[at])

    # A price of 999 is real if the inputs explain it, unless they do so by being missing too. It is
    # also real if it continues a heavy tail, as a cap on amounts does.
    is_unexplained |= missing_mask(suspects.X).any(axis=1, keepdims=True)
    is_unexplained &= (rows.y[at] < 0) | (np.abs(residuals) > largest + margin)
    for code in np.unique(rows.y[has_code]):
        is_coded = has_code & (rows.y == code)
        if -code in ALL_NINES or is_unexplained[is_coded[at]].mean() > 0.5:
            y[is_coded] = np.nan
    return y


def _trial_residuals(suspects: Rows, usual: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The out-of-sample residuals of the suspects, and the sizes of those of usual rows."""
    rng = np.random.default_rng(0)
    distinct = group_by(hash_examples(suspects))
    tested = rng.permutation(len(distinct.first_row))[:MAX_TRIAL_SUSPECTS]
    used = np.flatnonzero(usual.weight)
    _, by_distance = np.unique(np.abs(usual.y[used]).max(axis=1), return_index=True)
    tail = usual[np.sort(used[by_distance[-MAX_TRIAL_SUSPECTS:]])].on_host()
    sample = draw_subsample(usual, 16 * MAX_TRIAL_SUSPECTS, rng)
    trial = Rows.concatenate([suspects[distinct.first_row[tested]], tail, sample])
    trial = trial[group_by(hash_examples(trial)).first_row]
    trial = replace(trial, weight=np.ones(len(trial)))

    context = FitContext.from_rows(trial, NO_TARGETS, len(trial), 0, HOST, verbose=False)
    inputs = context.inputs(scaled=True, clip=False)
    Z = np.arcsinh(inputs.transform(trial.X, HOST))
    nodes = data_nodes(Z, trial.y, TRIAL_FIT_WIDTH, "tanh", rng)
    H = np.hstack([Z, nodes(Z, HOST)])
    data, n_tested = TrialData(H, trial.y, trial.weight), len(tested)
    with_suspects, _ = fit_trial(H, data, "auto", HOST)
    # A wild target would inflate the residuals of its neighbours, so theirs come from another fit.
    without, _ = fit_trial(H[n_tested:], data[n_tested:], "auto", HOST)

    residuals = suspects.y[distinct.first_row]
    for part in block_slices(len(residuals), 4096):
        Z = np.arcsinh(inputs.transform(suspects.X[distinct.first_row[part]], HOST))
        residuals[part] -= with_suspects.readout(np.hstack([Z, nodes(Z, HOST)]), HOST)
    residuals[tested] = with_suspects.residuals[:n_tested]  # These are leave-one-out residuals.
    return residuals[distinct.of_row], np.abs(without.residuals)
