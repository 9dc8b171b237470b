"""ELM-AE: the autoencoder with a ridge penalty."""

from typing import ClassVar

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import NormalEquations, Solver
from elmwood.autoencoders.reconstruction import Reconstruction


class ELMAutoencoder(BaseAutoencoder):
    """The ELM autoencoder of Kasun et al.

    With H = g(X W + b) for random orthogonal W, it solves

        B = (HᵀH + α I)⁻¹ HᵀX

    and encodes rows as g(X Bᵀ).

    Parameters
    ----------
    n_hidden : int, default=500
        The number of nodes, which is also the length of the code.
    alpha : float or "auto", default="auto"
        The ridge penalty α, the papers' 1 / C. By itself, "auto" is a thousandth of the leading
        eigenvalues of HᵀH. In a multilayer model it is chosen on validation rows.
    activation : {"tanh", "sigmoid", "relu", "sine"}, default="tanh"
        The function g.
    activate : bool, default=True
        If False, `transform` gives the linear code X Bᵀ.
    weight_scale : float or "auto", default="auto"
        A factor on W and b. The papers use 1. "auto" scales W to keep g nearly linear on the data,
        and centres the nodes on its median.
    code_scale : float or "auto", default="auto"
        A factor on X Bᵀ. The papers use 1. "auto" scales it to where g starts to bend.
    scale_inputs : bool, default=True
        Whether columns are first put on a common scale.
    fit_intercept : bool, default=True
        Whether X and H are centred. The papers do not centre.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        "auto" is float32 for a large job whose penalties outweigh the rounding, and otherwise
        float64. "int8" is taken as float32: only a multilayer model sums in 8 bits.
    device : str, default="cpu"
        "cpu", "cuda" or "cuda:N".
    random_state : int, Generator, RandomState or None, default=None
        The seed of W and b.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_, weight_scale_, code_scale_ : float
    precision_ : str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> ELMAutoencoder(10, random_state=0).fit_transform(load_digits().data).shape
    (1797, 10)
    """

    penalty_grid: ClassVar[PenaltyGrid] = {"alpha": (1e-3, 1e-5, 1e-4, 1e-2, 0.03, 0.1, 1)}
    reads_chunks = True
    is_rotation_invariant = True

    def make_solver(self, problem: Reconstruction) -> Solver:
        equations = NormalEquations.from_problem(problem.in_hidden_span())
        return Solver(equations.solve_ridge, units={"alpha": equations.ridge_unit})
