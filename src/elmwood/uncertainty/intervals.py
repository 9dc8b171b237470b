"""Conformal prediction intervals, wider where the errors were larger."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from elmwood.uncertainty.residuals import OutOfSample

# The coverages whose quantiles are kept. Any other is rounded up to the next.
COVERAGES = np.r_[1:100, 99.5, 99.8, 99.9, 99.95] / 100
# The size of the errors is measured in bins of the prediction, each of at least this many rows.
ROWS_PER_BIN = 200
MAX_BINS = 8


@dataclass(frozen=True)
class Intervals:
    """ŷ ± q s(ŷ), where s is the usual size of an error at ŷ and q a quantile of |e| / s."""

    knots: np.ndarray  # (n_targets, n_bins), predictions
    sizes: np.ndarray  # (n_targets, n_bins), s at the knots
    quantiles: np.ndarray  # (n_coverages, n_targets), for those that the rows can vouch for
    coverages: np.ndarray

    @staticmethod
    def fit(out_of_sample: OutOfSample) -> "Intervals":
        scores, errors, n_rows = (
            out_of_sample.scores,
            np.abs(out_of_sample.residuals),
            len(out_of_sample.weight),
        )
        # Uneven weights leave fewer rows that count.
        n_effective = 1 / np.square(out_of_sample.weight / out_of_sample.weight.sum()).sum()
        n_bins = min(max(round(n_effective) // ROWS_PER_BIN, 1), MAX_BINS)
        bins = np.array_split(scores.argsort(axis=0, kind="stable"), n_bins)
        knots, sizes = (
            np.column_stack([np.take_along_axis(values, rows, 0).mean(axis=0) for rows in bins])
            for values in (scores, errors)
        )
        # A bin without errors must not promise that there will be none.
        sizes = np.maximum(sizes, 0.05 * sizes.mean(axis=1, keepdims=True)) + 1e-300
        # The new row counts as one more, with an error above all the others.
        levels = COVERAGES * (n_effective + 1) / n_effective
        known = COVERAGES * (n_rows + 1) / n_rows <= 1 + 1e-9
        quantiles = np.quantile(
            errors / _interpolate(scores, knots, sizes),
            (levels[known] - 1e-9).clip(max=1),
            axis=0,
            weights=out_of_sample.weight,
            method="inverted_cdf",
        )
        return Intervals(knots, sizes, quantiles, COVERAGES[known])

    def __call__(self, scores: np.ndarray, coverage: float) -> np.ndarray:
        """Lower and upper bounds, of shape (n_rows, n_targets, 2)."""
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
        level = np.searchsorted(self.coverages, coverage - 1e-9)
        if level == len(self.coverages):
            raise ValueError(
                f"The model has scored too few unseen rows to promise coverage={coverage}. "
                f"Ask for at most {self.coverages[-1]:g}."
            )
        reach = self.quantiles[level] * _interpolate(scores, self.knots, self.sizes)
        return np.stack([scores - reach, scores + reach], axis=-1)


def _interpolate(scores: np.ndarray, knots: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.column_stack(list(map(np.interp, scores.T, knots, sizes)))
