"""Two ways to apply (S + a I)⁻¹, for a symmetric matrix S and any penalty a.

Both are given S, a right-hand side R, and the rows Q whose leave-one-out errors are wanted.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.backend.linalg import retry_with_jitter


class Factorization(Protocol):
    def solve(self, a: float, rhs: Array) -> Array:
        """(S + a I)⁻¹ rhs."""

    def score(self, penalties: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Q (S + a I)⁻¹ R and the diagonal of Q (S + a I)⁻¹ Qᵀ, for each penalty a.

        Their shapes are (n_scored, n_penalties, n_targets) and (n_scored, n_penalties).
        """


class Spectral:
    """S = U diag(e) Uᵀ, so (S + a I)⁻¹ = U diag(1 / (e + a)) Uᵀ: one factorisation for every a."""

    def __init__(self, matrix: Array, rhs: Array, scored_rows: Array, backend: Backend) -> None:
        self._backend = backend
        values, self._vectors = backend.eigh(matrix)
        self._values = backend.clip(values, 0, None)[:, None]
        self._rhs = backend.matmul(self._vectors.T, rhs)
        self._scored_rows = backend.matmul(scored_rows, self._vectors)
        self._squared_rows = self._scored_rows * self._scored_rows

    def solve(self, a: float, rhs: Array) -> Array:
        rotated = self._backend.matmul(self._vectors.T, rhs)
        return self._backend.matmul(self._vectors, rotated / (self._values + a))

    def score(self, penalties: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        backend = self._backend
        inverse = 1 / (self._values + backend.asarray(penalties))
        solutions = (inverse[:, :, None] * self._rhs[:, None]).reshape(len(inverse), -1)
        values = backend.to_float64(backend.matmul(self._scored_rows, solutions))
        diagonal = backend.to_float64(backend.matmul(self._squared_rows, inverse))
        return values.reshape(len(values), len(penalties), -1), diagonal


class Cholesky:
    """S + a I = F Fᵀ: a fifteenth of the cost of `Spectral`, but for one a at a time.

    With a `penalty` matrix P it factorises S + a P. The two may share a null space, so `jitter`
    is then added to the diagonal as well.
    """

    def __init__(
        self,
        matrix: Array,
        rhs: Array,
        scored_rows: Array,
        backend: Backend,
        penalty: Array | None = None,
        jitter: float = 0.0,
    ) -> None:
        self._matrix, self._rhs, self._scored_rows = matrix, rhs, scored_rows
        self._backend, self._penalty, self._jitter = backend, penalty, jitter
        self._a: float | None = None
        self._factor: Array | None = None

    def factorize(self, a: float) -> bool:
        """Whether S + a I is positive definite in this precision."""
        if a != self._a:
            self._factor = None  # Freed first, since two factors may not fit in memory.
            self._factor, self._a = self._factorized(a), a
        return self._factor is not None

    def _factorized(self, a: float) -> Array | None:
        if self._penalty is None:
            return self._backend.cholesky(self._matrix, a)
        penalized = self._penalty * a
        penalized += self._matrix
        return retry_with_jitter(
            lambda added: self._backend.cholesky(penalized, self._jitter + added), 3 * self._jitter
        )

    def _forward(self, a: float, rhs: Array) -> Array:
        if not self.factorize(a):
            raise np.linalg.LinAlgError(f"A penalty of {a} is lost in rounding.")
        return self._backend.solve_lower(self._factor, rhs)

    def solve(self, a: float, rhs: Array) -> Array:
        forward = self._forward(a, rhs)
        return self._backend.solve_lower(self._factor, forward, transposed=True)

    def score(self, penalties: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        backend, values, diagonals = self._backend, [], []
        for a in penalties:
            rows = self._forward(a, self._scored_rows.T).T
            product = backend.matmul(rows, self._forward(a, self._rhs))
            values.append(backend.to_float64(product))
            diagonals.append(backend.to_float64(backend.squared_norms(rows)))
        return np.stack(values, axis=1), np.stack(diagonals, axis=1)
