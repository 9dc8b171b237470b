"""The autoencoder of H-ELM, with an L1 penalty."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import NormalEquations, Solution, Solver
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.backend import Array, Backend
from elmwood.base import FittedAttribute
from elmwood.data.parameters import COUNT, Rules
from elmwood.data.rows import block_slices


@dataclass(eq=False, repr=False, kw_only=True)
class SparseAutoencoder(BaseAutoencoder):
    """The sparse ELM autoencoder, the layer of H-ELM. From B = 0, FISTA minimises

        ‖H B − X‖² + α ‖B‖₁

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The L1 penalty α. By itself, "auto" is a hundredth of the α that would make B zero. In a
        multilayer model it is chosen on validation rows.
    max_iter : int, default=50
        The number of FISTA steps, all of which are taken. They work on HᵀH and HᵀX, so their
        time does not grow with the rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_, weight_scale_, code_scale_ : float
    n_iter_ : int
    precision_ : str
    """

    max_iter: int = 50

    penalty_grid: ClassVar[PenaltyGrid] = {"alpha": (0.01, 1e-4, 1e-3, 0.05)}
    _rules: ClassVar[Rules] = BaseAutoencoder._rules | {"max_iter": COUNT}
    reads_chunks = True

    n_iter_ = FittedAttribute()
    """The number of FISTA steps."""

    def make_solver(self, problem: Reconstruction) -> Solver:
        equations, backend = NormalEquations.from_problem(problem.in_hidden_span()), problem.backend
        largest = float(equations.eigh[0].max())
        step = 1 / max(largest, equations.jitter(equations.HtH))
        factors, HtX = [step * equations.HtH], equations.HtX
        if span := equations.hidden_span:
            # The L1 norm needs a row of B for each node. In the span's basis Q, the full matrix
            # is Q (HᵀH) Qᵀ, which is cheaper to apply as two factors.
            factors = [
                span.inverse_transform(factors[0]).T,
                span.inverse_transform(equations.identity),
            ]
            HtX = span.inverse_transform(HtX.T).T
        factors = [backend.asarray(factor) for factor in factors]
        # k steps reach about as far into the small eigenvalues as a ridge of this size does.
        rounding_limited = equations.is_rounding_limited(largest / self.max_iter**2)
        zero = equations.solution(np.zeros_like(equations.HtX), rounding_limited)
        # The columns of B are independent, and each is zero from this α on.
        zeroing_alpha = 2 * np.abs(HtX).max(axis=0)
        n_columns = backend.block_rows(len(HtX)) // 8  # This many at a time stay in cache.

        def solve(alpha: float) -> Solution:
            B, active = np.zeros(HtX.shape), np.flatnonzero(zeroing_alpha > alpha)
            for part in block_slices(len(active), n_columns):
                C = np.ascontiguousarray(step * HtX[:, active[part]])
                B[:, active[part]] = fista(factors, C, step * alpha / 2, self.max_iter, backend)
            return replace(zero, decoder=B, attributes={"n_iter": self.max_iter})

        return Solver(solve, {"alpha": float(zeroing_alpha.max())})


def fista(
    factors: list[Array], C: np.ndarray, threshold: float, n_steps: int, backend: Backend
) -> np.ndarray:
    """Minimise ½ tr BᵀGB − tr BᵀC + threshold ‖B‖₁, by accelerated proximal gradient steps.

    G is the product of one or two `factors`. Its eigenvalues are at most 1, so the step size is 1.
    """
    C = backend.asarray(C)
    B = Y = backend.zeros(*C.shape)
    t = 1.0
    for _ in range(n_steps):
        # B ← soft_threshold(Y − (G Y − C))
        next_B = Y + C
        right = backend.matmul(factors[1], Y) if len(factors) == 2 else Y
        backend.subtract_product(next_B, factors[0], right)
        next_B -= backend.clip(1 * next_B, -threshold, threshold)
        next_t = (1 + (1 + 4 * t**2) ** 0.5) / 2
        Y = next_B + (t - 1) / next_t * (next_B - B)
        B, t = next_B, next_t
    return backend.to_float64(B)
