"""The autoencoder of ML-KELM, whose hidden layer is a kernel."""

from dataclasses import replace
from typing import Any, ClassVar

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.backend import HOST
from elmwood.base import FittedAttribute
from elmwood.data.parameters import SCALE, keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.features.kernels import KERNELS, Kernel, KernelLayer
from elmwood.features.layers import FeatureMap, Step
from elmwood.graph.neighbours import distinct_inputs
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.selection.context import FitContext

# In usual distances between rows. A wide Laplace kernel keeps B smooth, yet is well conditioned.
LAPLACE_REACH = 5


class KernelAutoencoder(BaseAutoencoder):
    """The kernel autoencoder of Wong et al., the layer of ML-KELM, as we reconstruct it.

    With centres R drawn from the rows and H = k(X, R), it solves

        B = (HᵀH + α k(R, R))⁻¹ HᵀX

    If every row is a centre, this is the exact B = (K + α I)⁻¹ X.

    Parameters not listed here are those of `ELMAutoencoder`, less `weight_scale`.

    Parameters
    ----------
    n_hidden : int, default=500
        The most centres. The code has a column for each, so it is no wider than there are
        distinct training rows.
    alpha : float or "auto", default="auto"
        The penalty α. By itself, "auto" makes α k(R, R) a tenth as large as HᵀH. In a multilayer
        model it is what predicts held-out rows best.
    kernel : {"rbf", "laplace", "polynomial", "linear"}, default="laplace"
        exp(−γ ‖x − z‖²), exp(−γ ‖x − z‖), (γ x·z + 1)³ or x·z.
    gamma : float or "auto", default="auto"
        γ on the scaled inputs. "auto" follows the usual distance between rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_centers, n_features)
    alpha_, gamma_, code_scale_ : float
    precision_ : str
    """

    kernel: str
    gamma: float | str

    _candidates: ClassVar = {"alpha": (0.1, 1e-5, 1e-3, 0.01, 1)}
    _rules: ClassVar = BaseAutoencoder._rules | {"kernel": one_of(KERNELS), "gamma": SCALE}

    gamma_ = FittedAttribute()
    """The kernel's γ."""

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        alpha: float | str = "auto",
        kernel: str = "laplace",
        gamma: float | str = "auto",
        activation: str = "tanh",
        activate: bool = True,
        code_scale: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _working_bytes(self, width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        return super()._working_bytes(int(min(width, n_rows)), itemsize, n_rows, n_inputs)

    def _draw_hidden(
        self, inputs: FeatureMap, Z: Any, context: FitContext
    ) -> tuple[Step, dict[str, float]]:
        rows = context.subsample if 2 * self.n_hidden <= len(context.subsample) else context.rows
        if rows is context.rows:  # The anchors may miss some rows, and an exact fit needs all.
            rows = rows[distinct_inputs(rows, self.n_hidden)[0]]
        distance = robust_deviation(HOST.asarray(Z)) * (2 * Z.shape[1]) ** 0.5
        natural = 1 / (LAPLACE_REACH * distance) if self.kernel == "laplace" else 1 / distance**2
        gamma = natural if isinstance(self.gamma, str) else self.gamma
        centers = inputs.to_backend(HOST).apply_keeping_sparse(rows.X[: self.n_hidden], HOST)
        return Kernel(self.kernel, gamma).at(centers), {"gamma": float(gamma)}

    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        centers = problem.hidden
        assert isinstance(centers, KernelLayer)
        # With fewer rows than centres, k(R, R) can still favour a B outside the rows' span.
        problem = replace(problem, in_span=False)
        spectrum, penalty = problem.spectrum(problem.sums()), centers.gram(HOST)
        solve = spectrum.penalised(penalty)
        return Decoder(lambda alpha: solve(alpha, 0.0), {"alpha": spectrum.unit_of(penalty)})
