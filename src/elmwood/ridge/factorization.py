"""Two ways to apply (S + a I)⁻¹ for a symmetric S.

Both answer the same questions about a right-hand side R and probe rows Q.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.backend.linalg import retry_with_jitter


class Factorization(Protocol):
    def solve(self, shift: float, rhs: Array) -> Array:
        """(S + a I)⁻¹ rhs."""

    def probe(self, shifts: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Q (S + a I)⁻¹ R and the diagonal of Q (S + a I)⁻¹ Qᵀ, for each shift a.

        Their shapes are (n_probes, n_shifts, n_targets) and (n_probes, n_shifts).
        """


class Spectral:
    """S = U diag(e) Uᵀ, so (S + a I)⁻¹ = U diag(1 / (e + a)) Uᵀ: one factorisation for every a."""

    def __init__(self, matrix: Array, rhs: Array, probes: Array, backend: Backend) -> None:
        self._backend = backend
        values, self._vectors = backend.eigh(matrix)
        self._values = backend.clip(values, 0, None)[:, None]
        self._rhs = backend.matmul(self._vectors.T, rhs)
        self._probes = backend.matmul(probes, self._vectors)
        self._squared_probes = self._probes * self._probes

    def solve(self, shift: float, rhs: Array) -> Array:
        rotated = self._backend.matmul(self._vectors.T, rhs)
        return self._backend.matmul(self._vectors, rotated / (self._values + shift))

    def probe(self, shifts: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        backend = self._backend
        inverse = 1 / (self._values + backend.asarray(shifts))
        solutions = (inverse[:, :, None] * self._rhs[:, None]).reshape(len(inverse), -1)
        values = backend.to_float64(backend.matmul(self._probes, solutions))
        diagonal = backend.to_float64(backend.matmul(self._squared_probes, inverse))
        return values.reshape(len(values), len(shifts), -1), diagonal


class Cholesky:
    """S + a I = F Fᵀ: a fifteenth of the cost of `Spectral`, but for one a at a time."""

    def __init__(self, matrix: Array, rhs: Array, probes: Array, backend: Backend) -> None:
        self._matrix, self._rhs, self._probes, self._backend = matrix, rhs, probes, backend
        self._shift: float | None = None
        self._factor: Array | None = None

    def factorize(self, shift: float) -> bool:
        """Whether S + a I is positive definite in this precision."""
        if shift != self._shift:
            self._factor = None  # Freed first: two factors may not fit.
            self._factor, self._shift = self._factorized(shift), shift
        return self._factor is not None

    def _factorized(self, shift: float) -> Array | None:
        return self._backend.cholesky(self._matrix, shift)

    def _forward(self, shift: float, rhs: Array) -> Array:
        if not self.factorize(shift):
            raise np.linalg.LinAlgError(f"A shift of {shift} is lost in rounding.")
        return self._backend.solve_lower(self._factor, rhs)

    def solve(self, shift: float, rhs: Array) -> Array:
        forward = self._forward(shift, rhs)
        return self._backend.solve_lower(self._factor, forward, transposed=True)

    def probe(self, shifts: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        backend, values, diagonals = self._backend, [], []
        for shift in shifts:
            probes = self._forward(shift, self._probes.T).T
            product = backend.matmul(probes, self._forward(shift, self._rhs))
            values.append(backend.to_float64(product))
            diagonals.append(backend.to_float64(backend.squared_norms(probes)))
        return np.stack(values, axis=1), np.stack(diagonals, axis=1)


class PenalizedCholesky(Cholesky):
    """With a P in place of a I. S and P may share a null space, so a little of I stays."""

    def __init__(
        self,
        matrix: Array,
        rhs: Array,
        probes: Array,
        backend: Backend,
        penalty: Array,
        floor: float,
    ) -> None:
        super().__init__(matrix, rhs, probes, backend)
        self._penalty, self._floor = penalty, floor

    def _factorized(self, shift: float) -> Array:
        penalized = self._penalty * shift
        penalized += self._matrix
        return retry_with_jitter(
            lambda added: self._backend.cholesky(penalized, self._floor + added), 3 * self._floor
        )
