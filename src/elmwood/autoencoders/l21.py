"""The autoencoder of H-LR21-ELM, with L21 norms for its loss and its penalty."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import NormalEquations, Solution, Solver
from elmwood.autoencoders.reconstruction import Block, Reconstruction
from elmwood.backend import HOST, Backend
from elmwood.base import FittedAttribute
from elmwood.data.moments import MomentAccumulator
from elmwood.data.parameters import AMOUNT, COUNT, Rules
from elmwood.data.subsample import max_subsample_size
from elmwood.features.subspace import row_space
from elmwood.preprocessing.scaling import positive_median

# Reweighting divides by norms, so they count as at least this share of their typical size.
MIN_NORM = 1e-4


@dataclass(eq=False, repr=False, kw_only=True)
class L21Autoencoder(BaseAutoencoder):
    """The L21 autoencoder of Li et al., the layer of H-LR21-ELM. It minimises

        Σᵢ ‖row i of H B − X‖ + α Σⱼ ‖row j of B‖

    so an outlying row counts for less, and whole nodes drop out. Our solver is iteratively
    reweighted least squares: a series of ridge fits, none of which raises that sum.

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The penalty α. By itself, "auto" is about a hundredth of the α that would make B zero. In
        a multilayer model it is chosen on validation rows.
    max_iter : int, default=10
        The maximum number of ridge fits, each of which reads the rows once.
    tol : float, default=0.01
        The fits stop when one lowers the sum by less than this share.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_, weight_scale_, code_scale_ : float
    n_iter_ : int
    precision_ : str
    """

    max_iter: int = 10
    tol: float = 0.01

    penalty_grid: ClassVar[PenaltyGrid] = {"alpha": (0.01, 1e-4, 1e-3, 0.1)}
    _rules: ClassVar[Rules] = BaseAutoencoder._rules | {"max_iter": COUNT, "tol": AMOUNT}
    is_rotation_invariant = True

    n_iter_ = FittedAttribute()
    """The number of ridge fits."""

    def make_solver(self, problem: Reconstruction) -> Solver:
        row_norm, node_norm, unit = _typical_sizes(problem)
        is_small = len(problem.rows) <= max_subsample_size(problem.inputs.width)
        cached_blocks = list(problem.blocks()) if is_small else None

        def solve(alpha: float) -> Solution:
            solution, previous = None, np.inf
            for n_iter in range(1, self.max_iter + 1):
                blocks = cached_blocks or problem.blocks()
                objective, solution = _reweighted_ridge(
                    problem, blocks, solution, alpha, row_norm, node_norm
                )
                solution = replace(solution, attributes={"n_iter": n_iter})
                if previous - objective < self.tol * objective:
                    break
                previous = objective
            assert solution is not None
            return solution

        return Solver(solve, {"alpha": unit})


def _typical_sizes(problem: Reconstruction) -> tuple[float, float, float]:
    """The typical norms of a row of X and of B, and roughly the α that would make B zero."""
    few = problem.on_subsample(problem.subsample[:256])
    X, H = map(HOST.asarray, few.make_block(few.rows)[:2])
    if problem.fit_intercept:
        X, H = X - X.mean(axis=0), H - H.mean(axis=0)
    x_norm, h_norm, cross_norm = (
        positive_median(HOST.squared_norms(matrix)) ** 0.5 for matrix in (X, H, HOST.matmul(H.T, X))
    )
    return x_norm, x_norm / h_norm, float(problem.rows.weight.sum()) / len(X) * cross_norm / x_norm


def _reweighted_ridge(
    problem: Reconstruction,
    blocks: Iterable[Block],
    last: Solution | None,
    alpha: float,
    row_norm: float,
    node_norm: float,
) -> tuple[float, Solution]:
    """The objective at the `last` solution, and the next solution,

        B = (HᵀPH + α Q)⁻¹ HᵀPX,   Pᵢᵢ = 1 / ‖row i of H B − X‖,   Qⱼⱼ = 1 / ‖row j of B‖

    The first fit takes the typical `row_norm` and `node_norm` in place of those norms.
    """
    backend = problem.backend
    objective, node_norms = np.inf, np.full(problem.hidden.width, node_norm)
    if last:
        node_norms = np.sqrt(HOST.squared_norms(last.decoder)).clip(MIN_NORM * node_norm)
        objective = alpha * node_norms.sum()
    # With the columns of H scaled by these gains, the penalty is a plain ridge.
    gains, span = np.sqrt(node_norms / node_norm), None
    if problem.has_few_rows:
        blocks = list(blocks)
        span = row_space(np.concatenate([backend.to_float64(H) for _, H, _ in blocks]) * gains)

    total = MomentAccumulator(backend)
    for X, H, rows in blocks:
        X, errors = backend.asarray(X), np.full(len(rows), row_norm)
        if last:
            errors = _residual_norms(X, H, last, backend).clip(MIN_NORM * row_norm)
        objective += (rows.weight * errors).sum()
        H = H * backend.asarray(gains)
        total.add(span.to_backend(backend)(H, backend) if span else H, X, rows.weight / errors)

    equations = replace(NormalEquations.from_moments(total.result(), problem), hidden_span=span)
    scaled = equations.solve(equations.HtH + alpha / node_norm * equations.identity, equations.HtX)
    decoder, hidden_mean = gains[:, None] * scaled.decoder, scaled.hidden_mean / gains
    return float(objective), replace(scaled, decoder=decoder, hidden_mean=hidden_mean)


def _residual_norms(X: Any, H: Any, solution: Solution, backend: Backend) -> np.ndarray:
    offset = solution.input_mean - HOST.matmul(solution.hidden_mean[None], solution.decoder)[0]
    residuals = backend.project(H, backend.asarray(solution.decoder), backend.asarray(offset))
    residuals -= X
    return np.sqrt(backend.to_float64(backend.squared_norms(residuals)))
