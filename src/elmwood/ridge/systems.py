"""Weighted ridge regression as a symmetric system, in its primal and its dual form.

With row shares p that sum to one, centred H and T, and a = α / n for the total weight n:

    primal   B = (Hᵀ P H + a I)⁻¹ Hᵀ P T
    dual     B = Hᵀ √P (√P H Hᵀ √P + a I)⁻¹ √P T

Leaving a row out turns its residual e into e / (1 − ℓ), where ℓ is its leverage. Each form gives
e and 1 − ℓ for the scored rows, so no refit is needed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.data.moments import Moments
from elmwood.predictor import Readout


def rounding_jitter(trace: float, size: int, dtype: Any) -> float:
    """The least addition to the diagonal that outweighs the rounding in a covariance matrix.

    An entry is off by a few eps · trace / size, and such errors add up to √size times that.
    """
    return 4 * float(np.finfo(dtype).eps) * (trace or 1.0) / size**0.5


def prefers_dual(n_rows: int, width: int) -> bool:
    """Whether the nodes and the intercept can pass through every row."""
    return n_rows <= width + 1


@dataclass(frozen=True)
class HiddenRows:
    """Hidden outputs, with the targets and weights of their rows."""

    H: Array
    T: np.ndarray
    weight: np.ndarray


class System(ABC):
    """(matrix + a I) solution = rhs, and how to read the readout and residuals off its solution."""

    backend: Backend
    matrix: Array
    trace: float
    rhs: Array  # in the targets' `unit`
    penalty: Array = None  # P, to penalise tr(Bᵀ P B) in place of ‖B‖²
    noise: Any = 0.0  # the variance that quantisation added to each node

    scored_rows: Array  # Q of `Factorization`
    shares: np.ndarray  # of each scored row in the total weight

    weight: float  # n
    mean: np.ndarray  # of H
    target_mean: np.ndarray
    unit: np.ndarray  # the spread of each target
    is_classification: bool  # Then all targets share one unit.

    @abstractmethod
    def residuals(
        self, penalties: np.ndarray, values: np.ndarray, diagonal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """e and 1 − ℓ from what `Factorization.probe` returned."""

    @abstractmethod
    def score_change(self, change: Array, solve: Callable[[Array], Array]) -> float:
        """A bound on the mean squared move of the scores if the right-hand side changes."""

    @abstractmethod
    def _output_weights(self, solution: Array) -> Array:
        """B."""

    def jitter(self, dtype: Any) -> float:
        """The least penalty a that is safe from rounding."""
        # Centring a constant node leaves only rounding, which must not pass for variation.
        centring = float(30 * np.finfo(dtype).eps) ** 2 * np.square(self.mean).sum()
        noise = np.median(self.noise)
        return rounding_jitter(self.trace, len(self.matrix), dtype) + float(centring + noise)

    def readout(self, solution: Array) -> Readout:
        weights = self.backend.to_numpy(self._output_weights(solution))
        intercept = self.target_mean - np.einsum("i,ij->j", self.mean, weights) * self.unit
        return Readout(np.ascontiguousarray(weights), self.unit, intercept)


class Primal(System):
    """An equation for each node. It needs only the moments of the rows."""

    def __init__(
        self,
        moments: Moments,
        scored_rows: HiddenRows,
        backend: Backend,
        fit_intercept: bool,
        is_classification: bool,
    ) -> None:
        moments = moments if fit_intercept else moments.about_origin()
        self.backend, self.weight, self.noise = backend, moments.weight, moments.noise
        self.mean, self.target_mean = moments.mean, moments.target_mean
        self.is_classification = is_classification
        self.unit = target_unit(moments.target_variance, is_classification)
        self.matrix = backend.asarray(moments.covariance)
        self.trace = float(moments.covariance.trace(dtype=np.float64))
        self.rhs = backend.asarray(moments.cross / self.unit)
        self.scored_rows = scored_rows.H - backend.asarray(self.mean)
        self.shares = scored_rows.weight / self.weight
        self._targets = (scored_rows.T - self.target_mean) / self.unit
        self._fit_intercept = fit_intercept

    def residuals(
        self, penalties: np.ndarray, values: np.ndarray, diagonal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        slack = 1 - self.shares[:, None] * (diagonal + self._fit_intercept)
        residuals = self._targets[:, None] - values
        # For a row that the fit passes through, both subtractions leave only rounding. Left out,
        # such a row counts as no better predicted than by the mean.
        least = np.finfo(self.backend.dtype).eps ** 0.5
        rows, columns = np.nonzero(slack < least)
        residuals[rows, columns] = least * self._targets[rows]
        return residuals, np.maximum(slack, least)

    def score_change(self, change: Array, solve: Callable[[Array], Array]) -> float:
        return float((change * solve(change)).sum())

    def _output_weights(self, solution: Array) -> Array:
        return solution


class Dual(System):
    """An equation for each row. It needs all rows, and scores the first `n_scored`."""

    def __init__(
        self,
        rows: HiddenRows,
        n_scored: int,
        backend: Backend,
        fit_intercept: bool,
        is_classification: bool,
    ) -> None:
        self.backend, self.weight = backend, float(rows.weight.sum())
        shares = rows.weight / self.weight
        roots = np.sqrt(shares)[:, None]
        mean = backend.matmul(backend.asarray(fit_intercept * shares[None]), rows.H)
        self.mean = backend.to_float64(mean)[0]
        # The mean is measured from the first row, so that a constant target leaves exact zeros.
        self.target_mean = fit_intercept * (
            rows.T[0] + (shares[:, None] * (rows.T - rows.T[0])).sum(0)
        )
        T = (rows.T - self.target_mean) * roots
        self.is_classification = is_classification
        self.unit = target_unit(np.square(T).sum(axis=0), is_classification)
        self.rhs = backend.asarray(T / self.unit)
        self._H = rows.H - mean
        self._H *= backend.asarray(roots)
        self.matrix = backend.gram(self._H.T)
        self.trace = float(self.matrix.trace())
        # Centring leaves √p with eigenvalue zero. Lifting it changes no solution, and spares
        # the leverages a cancellation.
        self._lift = self.trace / len(shares) if fit_intercept else np.inf
        if fit_intercept:
            backend.add_gram(self.matrix, backend.asarray(self._lift**0.5 * roots.T))
        self.shares = shares[:n_scored]
        self.scored_rows = backend.asarray(
            np.eye(len(self.shares), len(shares), dtype=backend.dtype)
        )

    def residuals(
        self, penalties: np.ndarray, values: np.ndarray, diagonal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shares = self.shares[:, None]
        slack = penalties * (diagonal - shares / (self._lift + penalties))
        return values * (penalties / np.sqrt(shares))[:, :, None], np.maximum(slack, 1e-100)

    def score_change(self, change: Array, solve: Callable[[Array], Array]) -> float:
        return float((change * change).sum())

    def jitter(self, dtype: Any) -> float:
        # What no node can fit enters the solution as residual / a, and must cancel in B.
        return 30 * super().jitter(dtype)

    def _output_weights(self, solution: Array) -> Array:
        return self.backend.matmul(self._H.T, solution)


def target_unit(variance: np.ndarray, is_classification: bool) -> np.ndarray:
    """The standard deviation of each target. Classes share one, to keep scores comparable."""
    variance = np.full_like(variance, variance.mean()) if is_classification else variance
    return np.sqrt(np.where(variance > 0, variance, 1.0))
