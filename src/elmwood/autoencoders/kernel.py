"""The autoencoder of ML-KELM, whose hidden layer is a kernel."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import NormalEquations, Solution, Solver
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.backend import HOST
from elmwood.backend.linalg import symmetric
from elmwood.base import FittedAttribute
from elmwood.data.parameters import SCALE, Rules, one_of
from elmwood.features.kernels import KERNELS, Kernel, KernelLayer
from elmwood.features.layers import FeatureMap, Step
from elmwood.graph.neighbours import distinct_inputs
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.selection.context import FitContext

# In typical distances between rows. A wide Laplace kernel keeps B smooth, yet is well conditioned.
LAPLACE_LENGTH_SCALE = 5


@dataclass(eq=False, repr=False, kw_only=True)
class KernelAutoencoder(BaseAutoencoder):
    """The kernel autoencoder of Wong et al., the layer of ML-KELM, as we reconstruct it.

    With centres R drawn from the rows and H = k(X, R), it solves

        B = (HᵀH + α k(R, R))⁻¹ HᵀX

    If every row is a centre, this is the exact B = (K + α I)⁻¹ X.

    Parameters not listed here are those of `ELMAutoencoder`, less `weight_scale`.

    Parameters
    ----------
    n_hidden : int, default=500
        The maximum number of centres. The code has a column for each, so it never has more
        columns than there are distinct training rows.
    alpha : float or "auto", default="auto"
        The penalty α. By itself, "auto" makes α k(R, R) a tenth as large as HᵀH. In a multilayer
        model it is chosen on validation rows.
    kernel : {"rbf", "laplace", "polynomial", "linear"}, default="laplace"
        exp(−γ ‖x − z‖²), exp(−γ ‖x − z‖), (γ x·z + 1)³ or x·z.
    gamma : float or "auto", default="auto"
        γ on the scaled inputs. "auto" follows the typical distance between rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_centers, n_features)
    alpha_, gamma_, code_scale_ : float
    precision_ : str
    """

    kernel: str = "laplace"
    gamma: float | str = "auto"
    weight_scale: float | str = field(default="auto", init=False)  # A kernel has no weights.

    # A weaker penalty is no more accurate, and needs float64, since k(R, R) has small eigenvalues.
    penalty_grid: ClassVar[PenaltyGrid] = {"alpha": (0.1, 1)}
    _rules: ClassVar[Rules] = BaseAutoencoder._rules | {"kernel": one_of(KERNELS), "gamma": SCALE}
    is_rotation_invariant = True

    gamma_ = FittedAttribute()
    """The γ in use."""

    def draw_hidden(
        self, inputs: FeatureMap, X: Any, context: FitContext
    ) -> tuple[Step, dict[str, float]]:
        rows = context.subsample
        if 2 * self.n_hidden > len(rows):  # The subsample may miss rows that an exact fit needs.
            rows = context.rows[distinct_inputs(context.rows, self.n_hidden)[0]]
        centers = inputs.to_backend(HOST).apply_keeping_sparse(rows.X[: self.n_hidden], HOST)
        distance = robust_deviation(HOST.asarray(X)) * (2 * X.shape[1]) ** 0.5
        if not isinstance(self.gamma, str):
            gamma = float(self.gamma)
        elif self.kernel == "laplace":
            gamma = 1 / (LAPLACE_LENGTH_SCALE * distance)
        else:
            gamma = 1 / distance**2
        return Kernel(self.kernel, gamma).at(centers), {"gamma": gamma}

    def make_solver(self, problem: Reconstruction) -> Solver:
        assert isinstance(problem.hidden, KernelLayer)
        K = symmetric(problem.hidden.gram(HOST))
        equations = NormalEquations.from_problem(problem)

        def solve(alpha: float) -> Solution:
            # B = (HᵀH + α k(R, R))⁻¹ HᵀX
            return equations.solve(equations.HtH + alpha * K, equations.HtX)

        return Solver(solve, {"alpha": equations.unit_of(K)})

    def _working_bytes(self, width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        return super()._working_bytes(int(min(width, n_rows)), itemsize, n_rows, n_inputs)
