"""Orthonormal coordinates for the span of some rows, for when columns far outnumber rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from elmwood.backend import HOST, Array, Backend

# A sparse row is linearly dependent if the others leave less than this share of its squared norm.
RANK_TOLERANCE = 1e-10


def row_space(rows: Any) -> "Subspace":
    """The subspace that these dense or sparse rows span."""
    if not (sparse.issparse(rows) and rows.count_nonzero()):
        basis, _ = linalg.qr(HOST.asarray(rows).T, mode="economic", check_finite=False)
        return DenseSubspace(basis)
    rows = rows.astype(np.float64)
    lengths = np.sqrt(HOST.squared_norms(rows))
    rows = sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows
    factor, order, rank, _ = linalg.lapack.dpstrf(
        (rows @ rows.T).toarray(), RANK_TOLERANCE, lower=True
    )
    return SparseSubspace(rows[order[:rank] - 1], np.ascontiguousarray(factor[:rank, :rank]))


@dataclass(frozen=True)
class DenseSubspace:
    """x ↦ x Q, for orthonormal columns Q."""

    basis: Array

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    def to_backend(self, backend: Backend) -> Self:
        return replace(self, basis=backend.asarray(self.basis))

    def __call__(self, X: Any, backend: Backend) -> Array:
        return backend.project(X, self.basis, backend.zeros(1, self.width)[0])

    def inverse_transform(self, coordinates: np.ndarray) -> np.ndarray:
        """Map coordinates back to the original space."""
        return HOST.matmul(coordinates, self.basis.T)


@dataclass(frozen=True)
class SparseSubspace:
    """x ↦ x Q, where Q = Rᵀ F⁻ᵀ for sparse rows R with R Rᵀ = F Fᵀ. Q is never formed."""

    rows: sparse.csr_array
    factor: np.ndarray

    @property
    def width(self) -> int:
        return len(self.factor)

    def to_backend(self, backend: Backend) -> Self:
        return self  # F magnifies rounding, so this stays on the host in float64.

    def __call__(self, X: Any, backend: Backend) -> Array:
        products = self.rows @ (X if sparse.issparse(X) else backend.to_numpy(X)).T
        return backend.asarray(HOST.solve_lower(self.factor, HOST.asarray(products)).T)

    def inverse_transform(self, coordinates: np.ndarray) -> np.ndarray:
        return (self.rows.T @ HOST.solve_lower(self.factor, coordinates.T, transposed=True)).T


Subspace = DenseSubspace | SparseSubspace
