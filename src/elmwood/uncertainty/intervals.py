"""Conformal prediction intervals, which widen where the errors were larger."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from elmwood.uncertainty.residuals import OutOfSample

# The coverages whose quantiles are kept. Any other is rounded up to the next.
COVERAGES = np.r_[1:100, 99.5, 99.8, 99.9, 99.95] / 100
# The mean absolute error is measured in bins of the predicted value.
MIN_ROWS_PER_BIN = 200
MAX_BINS = 8


@dataclass(frozen=True)
class Intervals:
    """ŷ ± q s(ŷ), where s is the mean absolute error near ŷ and q a quantile of |e| / s."""

    knots: np.ndarray  # (n_targets, n_bins), predictions
    sizes: np.ndarray  # (n_targets, n_bins), s at the knots
    quantiles: np.ndarray  # (n_coverages, n_targets), q
    coverages: np.ndarray  # those that the number of rows can support

    @staticmethod
    def fit(out_of_sample: OutOfSample) -> "Intervals":
        scores, errors = out_of_sample.scores, np.abs(out_of_sample.residuals)
        n_rows = len(errors)
        n_effective = 1 / np.square(out_of_sample.weight / out_of_sample.weight.sum()).sum()
        n_bins = min(max(round(n_effective) // MIN_ROWS_PER_BIN, 1), MAX_BINS)
        bins = np.array_split(scores.argsort(axis=0, kind="stable"), n_bins)
        knots, sizes = (
            np.column_stack([np.take_along_axis(values, rows, 0).mean(axis=0) for rows in bins])
            for values in (scores, errors)
        )
        # A leave-one-out score moves slightly against its own target. If the scores vary by no more
        # than that, as on pure noise, the bins would sort the rows by their errors.
        is_flat = scores.std(axis=0) < errors.mean(axis=0) / n_effective**0.5
        sizes[is_flat] = sizes[is_flat].mean(axis=1, keepdims=True)
        # A bin that happens to have no error must not get an interval of zero width.
        sizes = np.maximum(sizes, 0.05 * sizes.mean(axis=1, keepdims=True)) + 1e-300
        # The conformal correction counts the new row too, as if it had the largest error.
        levels = COVERAGES * (n_effective + 1) / n_effective
        supported = COVERAGES * (n_rows + 1) / n_rows <= 1 + 1e-9
        quantiles = np.quantile(
            errors / _interpolate(scores, knots, sizes),
            (levels[supported] - 1e-9).clip(max=1),
            axis=0,
            weights=out_of_sample.weight,
            method="inverted_cdf",
        )
        return Intervals(knots, sizes, quantiles, COVERAGES[supported])

    def __call__(self, scores: np.ndarray, coverage: float) -> np.ndarray:
        """Lower and upper bounds, of shape (n_rows, n_targets, 2)."""
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
        level = np.searchsorted(self.coverages, coverage - 1e-9)
        if level == len(self.coverages):
            raise ValueError(
                f"The model was calibrated on too few rows to promise coverage={coverage}. "
                f"Ask for at most {self.coverages[-1]:g}."
            )
        half_width = self.quantiles[level] * _interpolate(scores, self.knots, self.sizes)
        return np.stack([scores - half_width, scores + half_width], axis=-1)


def _interpolate(scores: np.ndarray, knots: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.column_stack(list(map(np.interp, scores.T, knots, sizes)))
