"""Solve a ridge system, choosing its penalty by exact leave-one-out error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Array
from elmwood.backend.linalg import retry_with_jitter
from elmwood.data.rows import block_slices
from elmwood.ridge.factorization import Cholesky, Factorization, PenalizedCholesky, Spectral
from elmwood.ridge.line_search import descend
from elmwood.ridge.systems import Readout, System
from elmwood.uncertainty.residuals import OutOfSample

# Beyond this size one eigendecomposition costs more than the few Cholesky factors of a descent.
LARGEST_SPECTRAL = 1500
# With more targets, scoring every penalty costs more than the eigendecomposition.
MAX_SCANNED_TARGETS = 32
# Rounding "limits" a fit when it could move the scores by this share of their squared error.
NOTICEABLE = 0.015
# The floor of floating point is a cautious bound. That of 8 bits is reached, so less is tolerated
# of a penalty near it.
NOTICEABLE_IN_BYTES = 0.003
# An error that fell by less over the last tenfold cut of the penalty has levelled out.
STILL_FALLING = 0.03
# Errors this near the least count as equal, and the larger penalty is then the safer one.
EQUAL = 1e-4


@dataclass(frozen=True)
class PenaltySearch:
    """What a search for the penalty found, on rows of this total weight."""

    weight: float
    alpha: float
    path: np.ndarray
    # Of an ensemble: the search of each layer, and how often the direct links were shrunk.
    layers: tuple["PenaltySearch", ...] = ()
    link_steps: int = 0


@dataclass(frozen=True)
class RidgeFit:
    readout: Readout
    alpha: float
    error: float  # leave-one-out, as a share of the targets' variance
    residuals: np.ndarray  # of the probe rows, each from the fit without that row
    path: np.ndarray  # rows of (alpha, error), for every penalty tried
    rounding_limited: bool

    def attributes(self, held_out: OutOfSample | None = None) -> dict[str, Any]:
        """The fitted attributes. Held-out rows, if any, give the error."""
        unit = self.readout.unit
        error = held_out.widened(len(unit)).error(unit) if held_out else self.error
        return {"alpha": self.alpha, "loo_error": error, "penalty_path": self.path}

    def search(self, weight: float) -> PenaltySearch:
        return PenaltySearch(weight, self.alpha, self.path)


def solve_ridge(
    system: System, alpha: float | str, left_out: np.ndarray, importance: np.ndarray | None = None
) -> RidgeFit:
    """Fit with the penalty `alpha`, or with the best one if it is "auto".

    `left_out` is the share of each probe row's weight that leave-one-out takes away. A penalty
    too small to matter beside rounding is raised until it does, which gives the pseudo-inverse.
    `importance` weighs the probes' errors, by default as the fit weighs their rows.
    """
    floor = system.floor(system.backend.dtype)
    scoring = left_out, system.shares if importance is None else importance
    parts = system.matrix, system.rhs, system.probes, system.backend
    plain = system.penalty is None
    cholesky = Cholesky(*parts) if plain else PenalizedCholesky(*parts, system.penalty, floor)
    if not isinstance(alpha, str):
        return _solve_fixed(_Path(system, cholesky, *scoring), cholesky, alpha)
    decades = np.log10(100 * max(system.trace / floor, 1))
    is_spectral = len(system.matrix) <= LARGEST_SPECTRAL and plain
    path = _Path(system, Spectral(*parts) if is_spectral else cholesky, *scoring)

    def error(decade: int) -> float:
        shift = floor * 10**decade
        if is_spectral or cholesky.factorize(shift):
            return path.evaluate([shift])
        path.floor = max(path.floor, 10 * shift)  # Rounding is worse than estimated.
        return np.inf

    if is_spectral and len(system.unit) <= MAX_SCANNED_TARGETS:
        path.evaluate((floor * 10 ** np.arange(0, decades, 0.5)).tolist())
    else:
        descend(error, max(0, int(decades) - 7), 0, int(decades))
    if (between := path.interpolated_minimum()) is not None:
        path.evaluate([between])
    return path.fit()


def _solve_fixed(path: "_Path", cholesky: Cholesky, alpha: float) -> RidgeFit:
    system = path.system
    # The dual's leverages need a positive shift, and float32 a finite one.
    shift = min(max(alpha / system.weight, 1e-9 * path.floor), 1e18 * path.floor)
    if cholesky.factorize(shift):
        path.evaluate([shift])
        fit = path.fit(alpha)
        if shift >= path.floor or not fit.rounding_limited:
            return fit
    least = max(shift, path.floor)
    shift = retry_with_jitter(
        lambda added: least + added if cholesky.factorize(least + added) else None, 3 * least
    )
    raised = _Path(system, cholesky, path.left_out, path.importance)
    raised.floor = shift
    raised.evaluate([shift])
    return raised.fit()


class _Path:
    """The leave-one-out error at each shift tried, and the residuals at the best."""

    def __init__(
        self,
        system: System,
        factorization: Factorization,
        left_out: np.ndarray,
        importance: np.ndarray,
    ) -> None:
        self.system, self.left_out, self.importance = system, left_out, importance
        self.floor = system.floor(system.backend.dtype)
        self._factorization = factorization
        self._errors: dict[float, float] = {}
        self._shift = 0.0

    def evaluate(self, shifts: Sequence[float]) -> float:
        """Score the shifts, and return the error of the last."""
        system = self.system
        # A row that holds most of the weight cannot be judged by a fit to the rest.
        left_out = np.where(system.shares > 0.5, 0, self.left_out)[:, None]
        shares = self.importance / self.importance.sum()
        for part in block_slices(len(shifts), max(1, 128 // len(system.unit))):
            batch = shifts[part]
            residuals, slack = system.residuals(np.array(batch), *self._factorization.probe(batch))
            residuals /= (1 - left_out + left_out * slack)[:, :, None]
            errors = np.einsum("i,ia->a", shares, np.einsum("iat,iat->ia", residuals, residuals))
            for index, shift in enumerate(batch):
                self._errors[shift] = float(errors[index]) / len(system.unit)
                tolerated = min(self._errors.values()) * (1 + EQUAL)
                if shift == max(s for s, error in self._errors.items() if error <= tolerated):
                    self._shift, self._residuals = shift, residuals[:, index]
        return self._errors[shifts[-1]]

    def interpolated_minimum(self) -> float | None:
        """The lowest point of a parabola through the best shift and its neighbours, if it helps."""
        shifts = sorted(self._errors)
        best = shifts.index(self._shift)
        if not 0 < best < len(shifts) - 1:
            return None
        below, least, above = (self._errors[shift] for shift in shifts[best - 1 : best + 2])
        bend = below - 2 * least + above
        if bend <= 1e-3 * least:
            return None
        # Rounded, so that the last digits of the errors cannot move the result.
        offset = round(4 * (below - above) / (2 * bend)) / 4
        return self._shift * (shifts[best + 1] / self._shift) ** offset if offset else None

    def fit(self, alpha: float | None = None) -> RidgeFit:
        system, shift, error = self.system, self._shift, self._errors[self._shift]
        solution = self._factorization.solve(shift, system.rhs)
        path = np.array(sorted(self._errors.items())) * [system.weight, 1]
        return RidgeFit(
            system.readout(solution),
            shift * system.weight if alpha is None else float(alpha),
            error,
            self._residuals * system.unit,
            path,
            self._is_rounding_limited(solution),
        )

    def _is_rounding_limited(self, solution: Array) -> bool:
        system, shift = self.system, self._shift
        error = self._errors[shift] * len(system.unit)

        def moved(doubt: Any) -> float:
            change = system.backend.asarray(np.reshape(doubt, (-1, 1))) * solution
            return system.disturbance(change, lambda rhs: self._factorization.solve(shift, rhs))

        noticeable = min(NOTICEABLE_IN_BYTES * max(shift / self.floor, 1) ** 2, NOTICEABLE)
        if np.any(system.noise) and not moved(system.noise) <= noticeable * error:
            return True
        if system.is_classification and self._has_levelled_out():
            return False  # Classes are noisy targets, whose error will not fall again.
        return not moved(self.floor - np.median(system.noise)) <= NOTICEABLE * error

    def _has_levelled_out(self) -> bool:
        larger = [shift for shift in self._errors if shift > 9 * self._shift]
        bound = (1 + STILL_FALLING) * self._errors[self._shift]
        return bool(larger) and self._errors[min(larger)] < bound
