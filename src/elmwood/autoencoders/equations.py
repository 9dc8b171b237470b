"""The normal equations HᵀH B = HᵀX, and two ways to solve them with a penalty.

`solve` takes any penalised matrix. `solve_diagonal` works in the eigenvectors of HᵀH, where every
further penalty costs only a division. Both leave out the directions that are lost in rounding, as
a pseudo-inverse does, and report whether rounding limits the result.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.sums import sum_rows
from elmwood.backend import HOST, Backend
from elmwood.backend.linalg import solve_positive_definite, symmetric
from elmwood.data.moments import Moments
from elmwood.features.subspace import Subspace
from elmwood.ridge.systems import rounding_jitter

# Rounding limits a solution if an eigenvalue of its penalised matrix is under this many jitters.
MIN_JITTERS = 5


@dataclass(frozen=True)
class Solution:
    """The reconstruction is X ≈ (H − hidden_mean) B + input_mean."""

    decoder: np.ndarray  # B, (n_hidden, n_inputs)
    hidden_mean: np.ndarray  # Both means are zero without an intercept.
    input_mean: np.ndarray
    rounding_limited: bool  # whether sums in a wider type could give a clearly different B
    attributes: dict[str, float] = field(default_factory=dict)  # fitted ones, such as "n_iter"


class Solver(NamedTuple):
    """What an autoencoder prepares from the rows."""

    solve: Callable[..., Solution]  # takes the penalties as keyword arguments
    units: dict[str, float]  # for each penalty, the size at which it matters much on these rows


@dataclass(frozen=True)
class NormalEquations:
    """Weighted sums over the rows, of centred H and X if there is an intercept."""

    HtH: np.ndarray
    HtX: np.ndarray
    hidden_mean: np.ndarray
    input_mean: np.ndarray
    backend: Backend  # the one that took the sums
    hidden_span: Subspace | None  # as in `Reconstruction`

    @staticmethod
    def from_problem(problem: Reconstruction) -> "NormalEquations":
        """Sum over the rows."""
        return NormalEquations.from_moments(sum_rows(problem)[0], problem)

    @staticmethod
    def from_moments(moments: Moments, problem: Reconstruction) -> "NormalEquations":
        moments = moments if problem.fit_intercept else moments.about_origin()
        return NormalEquations(
            moments.weight * symmetric(HOST.asarray(moments.covariance)),
            moments.weight * moments.cross,
            moments.mean,
            moments.target_mean,
            problem.backend,
            problem.hidden_span,
        )

    @property
    def identity(self) -> np.ndarray:
        return np.eye(len(self.HtH))

    @cached_property
    def eigh(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues e and eigenvectors U in HᵀH = U diag(e) Uᵀ."""
        return eigh(self.HtH, self.backend)

    @cached_property
    def UtHtX(self) -> np.ndarray:
        return HOST.matmul(self.eigh[1].T, self.HtX)

    @property
    def ridge_unit(self) -> float:
        """The ridge penalty that halves the leading directions of B."""
        return leading_eigenvalue(self.eigh[0])

    def unit_of(self, penalty_matrix: np.ndarray) -> float:
        """The factor that makes a penalty matrix as large as HᵀH."""
        return float(self.HtH.trace() / (penalty_matrix.trace() or 1.0))

    def jitter(self, matrix: np.ndarray) -> float:
        """A bound on the rounding error in the eigenvalues of a matrix built from these sums."""
        return rounding_jitter(float(matrix.trace()), len(matrix), self.backend.dtype)

    def solve(self, matrix: np.ndarray, rhs: np.ndarray) -> Solution:
        """B = matrix⁻¹ rhs, for a positive semi-definite matrix."""
        jitter = self.jitter(matrix)
        # This factor exists only if every eigenvalue is above what is subtracted.
        if HOST.cholesky(matrix, -MIN_JITTERS * jitter) is not None:
            return self.solution(solve_positive_definite(matrix, rhs, jitter), False)
        values, vectors = eigh(matrix, self.backend)
        rotated = _divide(HOST.matmul(vectors.T, rhs), values[:, None], jitter)
        return self.solution(HOST.matmul(vectors, rotated), True)

    def solve_diagonal(
        self, rhs: np.ndarray, penalty: float | np.ndarray, penalty_jitter: float = 0.0
    ) -> Solution:
        """B = U R, where Rᵢⱼ = rhsᵢⱼ / (eᵢ + penaltyⱼ). The penalty may have its own rounding."""
        e, U = self.eigh
        decoder = HOST.matmul(U, _divide(rhs, e[:, None] + penalty, self.jitter(self.HtH)))
        least_penalty = float(np.min(penalty)) - MIN_JITTERS * penalty_jitter
        return self.solution(decoder, self.is_rounding_limited(least_penalty))

    def solve_ridge(self, alpha: float) -> Solution:
        """B = (HᵀH + α I)⁻¹ HᵀX = U diag(1 / (e + α)) UᵀHᵀX."""
        return self.solve_diagonal(self.UtHtX, alpha)

    def is_rounding_limited(self, alpha: float) -> bool:
        """Whether rounding limits a solve with the matrix HᵀH + α I."""
        return bool(self.eigh[0].min() + alpha < MIN_JITTERS * self.jitter(self.HtH))

    def solution(self, decoder: np.ndarray, rounding_limited: bool) -> Solution:
        """Wrap a decoder that was solved from these sums."""
        hidden_mean = self.hidden_mean
        if span := self.hidden_span:
            decoder, hidden_mean = (
                span.inverse_transform(decoder.T).T,
                span.inverse_transform(hidden_mean[None])[0],
            )
        return Solution(decoder, hidden_mean, self.input_mean, rounding_limited)


def eigh(matrix: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of a positive semi-definite matrix, in float64."""
    exact = backend.with_dtype(np.float64)
    values, vectors = map(exact.to_numpy, exact.eigh(exact.asarray(matrix)))
    return values.clip(0), vectors


def leading_eigenvalue(values: np.ndarray) -> float:
    """Σ e² / Σ e, which is the size of the eigenvalues that carry the variance."""
    return float((values / values.sum() * values).sum()) if values.any() else 1.0


def _divide(rhs: np.ndarray, eigenvalues: np.ndarray, jitter: float) -> np.ndarray:
    """rhs / eigenvalues, but zero where an eigenvalue may be rounding alone."""
    return rhs / np.where(eigenvalues > jitter, eigenvalues, np.inf)
