"""Solve a ridge system, and choose its penalty by exact leave-one-out error.

A system holds means and not sums, so its penalty is a = α / n, where n is the total weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend import Array
from elmwood.backend.linalg import retry_with_jitter
from elmwood.data.rows import block_slices
from elmwood.data.subsample import MAX_WEIGHT_RATIO
from elmwood.predictor import Readout
from elmwood.ridge.factorization import Cholesky, Factorization, Spectral
from elmwood.ridge.line_search import descend
from elmwood.ridge.systems import System
from elmwood.uncertainty.residuals import OutOfSample

# Beyond this size, one eigendecomposition costs more than the few Cholesky factors of a descent.
MAX_SPECTRAL_SIZE = 1500
# With more targets than this, scoring every penalty costs more than the eigendecomposition.
MAX_SCANNED_TARGETS = 32
# Errors within this share of the least count as equal, and the larger penalty is the safer one.
ERROR_TOLERANCE = 1e-4
# Rounding limits a fit if it could move the scores by this share of their squared error. The
# estimate for floats is a cautious bound, while that for int8 is reached, so it gets less room.
MAX_FLOAT_ERROR = 0.015
MAX_INT8_ERROR = 0.003
# An error has levelled out if it fell by less than this over the last tenfold cut of the penalty.
LEVELLED_OUT = 0.03


@dataclass(frozen=True)
class PenaltySearch:
    """What a search for the penalty found, on rows of this total weight."""

    weight: float
    alpha: float
    path: np.ndarray
    # Only in a deep RVFL: the search of each layer, and how often the direct links were shrunk.
    layers: tuple["PenaltySearch", ...] = ()
    link_steps: int = 0


@dataclass(frozen=True)
class RidgeFit:
    readout: Readout
    alpha: float
    error: float  # leave-one-out, as a share of the targets' variance
    residuals: np.ndarray  # of the scored rows, each from the fit without that row
    path: np.ndarray  # a row (alpha, error) for each penalty tried
    rounding_limited: bool  # whether a wider type might fit noticeably better

    def attributes(self, validation: OutOfSample | None = None) -> dict[str, Any]:
        """The fitted attributes. If there are validation rows, the error is theirs."""
        unit = self.readout.unit
        error = validation.widened(len(unit)).error(unit) if validation else self.error
        return {"alpha": self.alpha, "loo_error": error, "penalty_path": self.path}

    def search(self, weight: float) -> PenaltySearch:
        return PenaltySearch(weight, self.alpha, self.path)


def solve_system(
    system: System, alpha: float | str, left_out: np.ndarray, importance: np.ndarray | None = None
) -> RidgeFit:
    """Fit with the penalty `alpha`, or with the best one if it is "auto".

    `left_out` is the share of each scored row's weight that leave-one-out takes away.
    `importance` weighs the errors of those rows, by default as the fit weighs the rows.
    """
    jitter = system.jitter(system.backend.dtype)
    scoring = left_out, system.shares if importance is None else importance
    parts = system.matrix, system.rhs, system.scored_rows, system.backend
    cholesky = Cholesky(*parts, system.penalty, jitter)
    if not isinstance(alpha, str):
        return _solve_fixed(system, cholesky, alpha, *scoring)

    # Penalties range from the jitter to a hundred times the trace.
    n_decades = np.log10(100 * max(system.trace / jitter, 1))
    is_spectral = len(system.matrix) <= MAX_SPECTRAL_SIZE and system.penalty is None
    path = _PenaltyPath(system, Spectral(*parts) if is_spectral else cholesky, jitter, *scoring)

    def error(decade: int) -> float:
        a = jitter * 10**decade
        if is_spectral or cholesky.factorize(a):
            return path.evaluate([a])
        path.jitter = max(path.jitter, 10 * a)  # Rounding is worse than estimated.
        return np.inf

    if is_spectral and len(system.unit) <= MAX_SCANNED_TARGETS:
        path.evaluate((jitter * 10 ** np.arange(0, n_decades, 0.5)).tolist())
    else:
        descend(error, max(0, int(n_decades) - 7), 0, int(n_decades))
    if (between := path.interpolated_minimum()) is not None:
        path.evaluate([between])
    return path.best_fit()


def _solve_fixed(
    system: System, cholesky: Cholesky, alpha: float, left_out: np.ndarray, importance: np.ndarray
) -> RidgeFit:
    """A penalty that is lost in rounding is raised, which gives the pseudo-inverse."""
    jitter = system.jitter(system.backend.dtype)
    # The dual's leverages need a positive penalty, and float32 a finite one.
    a = min(max(alpha / system.weight, 1e-9 * jitter), 1e18 * jitter)
    if cholesky.factorize(a):
        path = _PenaltyPath(system, cholesky, jitter, left_out, importance)
        path.evaluate([a])
        fit = path.best_fit(alpha)
        if a >= jitter or not fit.rounding_limited:
            return fit
    least = max(a, jitter)
    raised = retry_with_jitter(
        lambda added: least + added if cholesky.factorize(least + added) else None, 3 * least
    )
    path = _PenaltyPath(system, cholesky, raised, left_out, importance)
    path.evaluate([raised])
    # The raised penalty hides whatever lies below it, so this fit cannot show what was lost.
    return replace(path.best_fit(), rounding_limited=True)


class _PenaltyPath:
    """The leave-one-out error at each penalty a that was tried, and the residuals at the best."""

    def __init__(
        self,
        system: System,
        factorization: Factorization,
        jitter: float,
        left_out: np.ndarray,
        importance: np.ndarray,
    ) -> None:
        self.jitter = jitter
        self._system, self._factorization = system, factorization
        # A row that holds most of the weight cannot be predicted by a fit to the rest.
        self._left_out = np.where(system.shares > 0.5, 0, left_out)[:, None]
        # Nor may a few such rows choose the penalty alone, or it would flatten all the others.
        max_ratio = max(MAX_WEIGHT_RATIO, len(importance))
        importance = np.minimum(importance, max_ratio * np.median(importance[importance > 0]))
        self._importance = importance / importance.sum()
        self._errors: dict[float, float] = {}
        self._best = 0.0

    def evaluate(self, penalties: Sequence[float]) -> float:
        """Score these penalties, and return the error of the last."""
        system, left_out, n_targets = self._system, self._left_out, len(self._system.unit)
        for part in block_slices(len(penalties), max(1, 128 // n_targets)):
            batch = penalties[part]
            residuals, slack = system.residuals(np.array(batch), *self._factorization.score(batch))
            # Taking away a share f of a row turns its residual e into e / (1 − f ℓ).
            residuals /= (1 - left_out + left_out * slack)[:, :, None]
            squares = np.einsum("iat,iat->ia", residuals, residuals)
            errors = np.einsum("i,ia->a", self._importance, squares)
            for index, a in enumerate(batch):
                self._errors[a] = float(errors[index]) / n_targets
                tolerated = min(self._errors.values()) * (1 + ERROR_TOLERANCE)
                if a == max(tried for tried, error in self._errors.items() if error <= tolerated):
                    self._best, self._residuals = a, residuals[:, index]
        return self._errors[penalties[-1]]

    def interpolated_minimum(self) -> float | None:
        """The lowest point of a parabola through the best penalty and its neighbours, if any."""
        penalties = sorted(self._errors)
        best = penalties.index(self._best)
        if not 0 < best < len(penalties) - 1:
            return None
        below, least, above = (self._errors[a] for a in penalties[best - 1 : best + 2])
        curvature = below - 2 * least + above
        if curvature <= 1e-3 * least:
            return None
        # Rounded, so that the last digits of the errors cannot move the result.
        offset = round(4 * (below - above) / (2 * curvature)) / 4
        return self._best * (penalties[best + 1] / self._best) ** offset if offset else None

    def best_fit(self, alpha: float | None = None) -> RidgeFit:
        """The fit at the best penalty. It reports `alpha` as its penalty, if that is given."""
        system, a = self._system, self._best
        solution = self._factorization.solve(a, system.rhs)
        return RidgeFit(
            system.readout(solution),
            a * system.weight if alpha is None else float(alpha),
            self._errors[a],
            self._residuals * system.unit,
            np.array(sorted(self._errors.items())) * [system.weight, 1],
            self._is_rounding_limited(solution),
        )

    def _is_rounding_limited(self, solution: Array) -> bool:
        system, a = self._system, self._best
        error = self._errors[a] * len(system.unit)

        def score_change(diagonal_error: Any) -> float:
            change = system.backend.asarray(np.reshape(diagonal_error, (-1, 1))) * solution
            return system.score_change(change, lambda rhs: self._factorization.solve(a, rhs))

        tolerated = min(MAX_INT8_ERROR * max(a / self.jitter, 1) ** 2, MAX_FLOAT_ERROR)
        if np.any(system.noise) and not score_change(system.noise) <= tolerated * error:
            return True
        if system.is_classification and self._has_levelled_out():
            return False  # Classes are noisy targets, whose error will not fall again.
        return not score_change(self.jitter - np.median(system.noise)) <= MAX_FLOAT_ERROR * error

    def _has_levelled_out(self) -> bool:
        larger = [a for a in self._errors if a > 9 * self._best]
        bound = (1 + LEVELLED_OUT) * self._errors[self._best]
        return bool(larger) and self._errors[min(larger)] < bound
