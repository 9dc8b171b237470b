"""FELM-AE: the ELM autoencoder that is penalised for scatter within the classes.

The numbers are those of the equations in the ML-FELM paper, which writes β for our B.

    (7, 9)     H = g(X W + b)                      with random orthogonal W and b
    (12)       Sb = Σᵢ nᵢ (h̄ᵢ − h̄)(h̄ᵢ − h̄)ᵀ        between the classes i
    (13)       Sw = Σᵢ Σⱼ (hᵢⱼ − h̄ᵢ)(hᵢⱼ − h̄ᵢ)ᵀ    within them
    (16)       S = Sw / (D Sb)                     where the paper sets D = I
    (17)       minimise ½ λ tr(Bᵀ S B) + ½ ‖X − H B‖²
    (18, 19)   B = (λ S + HᵀH)⁻¹ HᵀX
    (20)       the code, which is the next layer's X, is g(X Bᵀ)

Equations 12 to 19 follow below. Equations 7, 9 and 20 are those of every autoencoder, and are
`orthogonal_hidden_layer` and `encoding_layer` in `scales.py`. Our own variant, which is the
default, comes after the paper's, and the estimator comes last.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import (
    NormalEquations,
    Solution,
    Solver,
    eigh,
    leading_eigenvalue,
)
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.sums import sum_rows
from elmwood.backend import HOST
from elmwood.backend.linalg import symmetric
from elmwood.base import FittedAttribute
from elmwood.data.moments import Moments
from elmwood.data.parameters import Rule, Rules, one_of
from elmwood.features.subspace import Subspace, row_space

# With more columns, the scatter matrices of X would be too large, so they are taken in a subspace.
MAX_SCATTER_COLUMNS = 4096


# The paper's method: scatter="hidden"


def scatter_matrices(by_class: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Sw and Sb, equations 12 to 15, from the moments of H with the one-hot labels.

    Both are divided by the number of rows N, which cancels in equation 16. The means h̄ᵢ and h̄ of
    equations 14 and 15 are needed only as their difference.
    """
    present = by_class.target_mean > 0
    shares = by_class.target_mean[present, None]  # nᵢ / N
    # The covariance of H with the label of class i is (nᵢ / N)(h̄ᵢ − h̄).
    deviations = by_class.cross.T[present] / shares  # h̄ᵢ − h̄

    # (12)   Sb = Σᵢ nᵢ (h̄ᵢ − h̄)(h̄ᵢ − h̄)ᵀ
    Sb = HOST.matmul(deviations.T, shares * deviations)
    # (13)   Sw = Σᵢ Σⱼ (hᵢⱼ − h̄ᵢ)(hᵢⱼ − h̄ᵢ)ᵀ, which is the total scatter less Sb.
    Sw = symmetric(by_class.covariance) - Sb
    return Sw, Sb


def fisher_matrix(Sw: np.ndarray, Sb: np.ndarray) -> np.ndarray:
    """Equation 16, read as S = Sw / tr Sb.

    Erratum: the paper divides by the matrix Sb, which has no inverse, since its rank is below the
    number of classes. Dividing by the trace also keeps S symmetric, as equation 18 assumes.
    """
    # The lower bound keeps S finite if the class means coincide.
    return Sw / (max(Sb.trace(), 1e-6 * Sw.trace()) or 1.0)


def solve_decoder(
    equations: NormalEquations, S: np.ndarray, fisher: float, alpha: float
) -> Solution:
    """Equation 19, which minimises equation 17. The ridge term is ours: the paper has α = 0.

    Erratum: the paper's second form, for fewer rows than nodes, adds matrices of different sizes.
    The first form holds for any number of rows, so we always use it. If the rows are few, the
    matrices come in the coordinates of their span, which gives the same B from a smaller system.
    """
    # (19)   B = (λ S + HᵀH + α I)⁻¹ HᵀX
    return equations.solve(fisher * S + equations.HtH + alpha * equations.identity, equations.HtX)


def hidden_scatter_solver(problem: Reconstruction) -> Solver:
    """Sum over the rows, form S from H, and solve for B."""
    moments, by_class = sum_rows(problem, by_class="H")
    equations = NormalEquations.from_moments(moments, problem)
    S = fisher_matrix(*scatter_matrices(by_class))
    units = {"fisher": equations.unit_of(S), "alpha": equations.ridge_unit}
    return Solver(partial(solve_decoder, equations, S), units)


# Our variant: scatter="code"


def code_scatter_solver(problem: Reconstruction, power: int) -> Solver:
    """Penalise the scatter of the code X Bᵀ itself, as the paper's prose asks.

    S is formed as above, but from X. The penalty ½ λ tr(B Sᵖ Bᵀ) gives a Sylvester equation,

        (HᵀH + α I) B + λ B Sᵖ = HᵀX

    With HᵀH = U diag(e) Uᵀ and Sᵖ = V diag(s) Vᵀ, its solution for any α and λ is

        (Uᵀ B V)ᵢⱼ = (Uᵀ HᵀX V)ᵢⱼ / (eᵢ + α + λ sⱼ)
    """
    span = _scatter_span(problem)
    moments, by_class = sum_rows(problem, by_class="X", span=span)
    equations = NormalEquations.from_moments(moments, problem)
    S = fisher_matrix(*scatter_matrices(by_class))
    eigenvalues, V = eigh(S, problem.backend)
    s, s_jitter = eigenvalues**power, equations.jitter(S) ** power
    inside = span(equations.UtHtX, HOST) if span else equations.UtHtX
    UtHtXV = HOST.matmul(inside, V)
    # Directions outside the span have no scatter, so only the ridge penalty acts on them.
    outside = equations.UtHtX - span.inverse_transform(inside) if span else None

    def solve(fisher: float, alpha: float) -> Solution:
        BV = equations.solve_diagonal(UtHtXV, alpha + fisher * s, fisher * s_jitter)
        B = HOST.matmul(BV.decoder, V.T)
        if span and outside is not None:
            B = span.inverse_transform(B) + equations.solve_diagonal(outside, alpha).decoder
        return replace(BV, decoder=B)

    units = {"fisher": equations.ridge_unit / leading_eigenvalue(s), "alpha": equations.ridge_unit}
    return Solver(solve, units)


def _scatter_span(problem: Reconstruction) -> Subspace | None:
    """For wide X, the span of its rows, or of the subsample's if the rows are many too."""
    n_rows = len(problem.rows)
    if problem.input_span or problem.inputs.width <= min(n_rows, MAX_SCATTER_COLUMNS):
        return None
    rows = problem.rows if n_rows < MAX_SCATTER_COLUMNS else problem.subsample
    return row_space(problem.inputs.to_backend(HOST).apply_keeping_sparse(rows.X, HOST))


@dataclass(eq=False, repr=False, kw_only=True)
class FisherAutoencoder(BaseAutoencoder):
    """The Fisher ELM autoencoder, which uses labels to draw each class's codes together.

    Let S = Sw / tr Sb, from the scatter within and between classes. The paper's scatter is that
    of H = g(X W + b), and ours is that of X, which penalises the code X Bᵀ itself:

        scatter="hidden"   (HᵀH + α I + λ S) B = HᵀX
        scatter="code"     (HᵀH + α I) B + λ B Sᵖ = HᵀX

    Rows are encoded as g(X Bᵀ).

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    n_hidden : int, default=500
        The number of nodes, which is also the length of the code.
    fisher : float or "auto", default="auto"
        The penalty λ. "auto" is the value whose code lets a small ELM predict validation rows best.
    alpha : float or "auto", default="auto"
        The ridge penalty α, with "auto" chosen in the same way. The paper has none.
    scatter : {"code", "hidden"}, default="code"
        Whose scatter is penalised. "hidden" is the paper's method.
    scatter_power : {1, 2}, default=2
        The exponent p of the code scatter. With 1, a large λ only stretches the directions that
        separate class means. With 2 it also evens out the spread within classes, so that
        directions of small variance count.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    fisher_, alpha_, weight_scale_, code_scale_ : float
    precision_ : str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> FisherAutoencoder(10, scatter="hidden", random_state=0).fit_transform(X, y).shape
    (1797, 10)
    """

    fisher: float | str = "auto"
    scatter: str = "code"
    scatter_power: int = 2

    penalty_grid: ClassVar[PenaltyGrid] = {
        "fisher": (0.1, 0.01, 1, 5, 30, 300, 1e4),
        "alpha": (1e-5, 1e-3, 0.03),
    }
    _rules: ClassVar[Rules] = BaseAutoencoder._rules | {
        "scatter": one_of(["code", "hidden"]),
        "scatter_power": Rule(lambda value: value in (1, 2), "1 or 2"),
    }
    needs_labels = True
    reads_chunks = True
    is_rotation_invariant = True

    fisher_ = FittedAttribute()
    """The Fisher penalty λ in use."""

    def make_solver(self, problem: Reconstruction) -> Solver:
        problem = problem.in_hidden_span()
        if self.scatter == "hidden":
            return hidden_scatter_solver(problem)
        return code_scatter_solver(problem, self.scatter_power)
