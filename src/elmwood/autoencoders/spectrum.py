"""The eigenvectors of G = HᵀH, in which a decoder is cheap to solve for any strength."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from elmwood.backend import HOST, Backend
from elmwood.backend.linalg import solve_positive_definite, symmetric
from elmwood.data.moments import Moments


@dataclass(frozen=True)
class Solution:
    decoder: np.ndarray  # B, (n_hidden, n_inputs)
    input_mean: np.ndarray  # zero without an intercept
    found: dict[str, float] = field(default_factory=dict, kw_only=True)  # fitted attributes


@dataclass(frozen=True)
class Spectrum:
    """G / N = U diag(e) Uᵀ, with N the total weight. Decoders are solved for Uᵀ B."""

    moments: Moments
    values: np.ndarray  # e
    vectors: np.ndarray  # U, in the coordinates of the blocks
    nodes: np.ndarray  # U, with a row for each node
    cross: np.ndarray  # Uᵀ HᵀX / N
    floor: float

    @property
    def alpha_unit(self) -> float:
        """The penalty that halves a leading direction."""
        return self.moments.weight * leading(self.values)

    def shifted(self, alpha: float) -> np.ndarray:
        """e + α / N, as a column."""
        return (self.values + max(alpha / self.moments.weight, self.floor))[:, None]

    def unrotate(self, decoder: np.ndarray) -> Solution:
        return Solution(HOST.matmul(self.nodes, decoder), self.moments.target_mean)

    def ridge(self, alpha: float) -> Solution:
        """B = (G + α I)⁻¹ HᵀX."""
        return self.unrotate(self.cross / self.shifted(alpha))

    def penalised(self, penalty: np.ndarray) -> Callable[[float, float], Solution]:
        """From λ and α to B = (G + α I + λ S)⁻¹ HᵀX, for S in the coordinates of the blocks."""
        rotated = HOST.matmul(self.vectors.T, HOST.matmul(symmetric(penalty), self.vectors))

        def solve(strength: float, alpha: float) -> Solution:
            matrix = strength / self.moments.weight * rotated + np.diagflat(self.shifted(alpha))
            return self.unrotate(solve_positive_definite(matrix, self.cross, self.floor))

        return solve

    def unit_of(self, penalty: np.ndarray) -> float:
        """The strength at which a penalty matrix weighs as much as G."""
        return float(self.moments.weight * self.values.sum() / (penalty.trace() or 1.0))


def leading(values: np.ndarray) -> float:
    """Σ e² / Σ e: the size of the eigenvalues that carry the variance."""
    return float(np.square(values).sum() / values.sum()) if values.any() else 1.0


def eigh(covariance: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = map(backend.to_float64, backend.eigh(backend.asarray(covariance)))
    return values.clip(0), vectors
