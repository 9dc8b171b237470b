"""The extreme learning machine with one hidden layer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from elmwood.backend import Backend
from elmwood.base import FittedAttribute
from elmwood.data.parameters import Rules
from elmwood.data.rows import Rows
from elmwood.estimators.hidden_layer import HIDDEN_LAYER_RULES, HiddenLayer
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.selection.context import FitContext


@dataclass(eq=False, repr=False)
class _ELM(RidgeELM):
    n_hidden: int = 1000
    _: KW_ONLY
    activation: str = "tanh"
    alpha: float | str = "auto"
    weights: str = "data"
    weight_scale: float | str = "auto"
    direct_links: bool = False
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = HIDDEN_LAYER_RULES

    weight_scale_ = FittedAttribute()
    """The factor on the hidden layer's weights."""

    def _width(self) -> int:
        return int(self.n_hidden)

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        inputs = context.inputs(self.scale_inputs, clip=not self.direct_links)
        return HiddenLayer.from_parameters(self, self._width()).build(inputs, context)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        layer = HiddenLayer.from_parameters(self, self._width())
        layer.require_memory("n_hidden", n_rows, rows.X.shape[1], self._targets.n_columns, backend)


@dataclass(eq=False, repr=False)
class ELMRegressor(Regressor, _ELM):
    """An extreme learning machine for real targets.

    The hidden layer H = g(X W + b) is drawn, not trained. The output weights minimise

        Σᵢ wᵢ ‖hᵢ B + c − tᵢ‖² + α ‖B‖²

    Parameters
    ----------
    n_hidden : int, default=1000
        Hidden nodes.
    activation : {"tanh", "sigmoid", "relu", "sine", "rbf"}, default="tanh"
        The function g. An RBF node computes exp(−γ ‖x − centre‖²).
    alpha : float or "auto", default="auto"
        The ridge penalty α, the papers' 1 / C. "auto" has the least leave-one-out error, and
        0 gives the pseudo-inverse.
    weights : {"data", "random", "uniform"}, default="data"
        "data" puts each node between two nearby rows with unlike targets. "random" takes
        Gaussian directions through the data. "uniform" is the papers' U(−1, 1).
    weight_scale : float or "auto", default="auto"
        A factor on W and b, or on γ. "auto" is the best in a small trial fit.
    direct_links : bool, default=False
        Whether the readout also sees the inputs, which makes an RVFL network.
    scale_inputs : bool, default=True
        Whether columns are first put on a common scale.
    handle_outliers : bool, default=True
        Whether a regressor bounds wild targets, and takes codes such as −9999 for missing values.
    fit_intercept : bool, default=True
        Whether there is an intercept c. It is never penalised.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        "int8" takes the largest products in 8 bits, and the rest in float32. "auto" is float64
        for small jobs, and else the narrowest type whose rounding does not limit the fit.
    device : str, default="cpu"
        "cpu", "cuda" or "cuda:N".
    random_state : int, Generator, RandomState or None, default=None
        The seed of all that is drawn.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    alpha_, weight_scale_ : float
    precision_ : str
    loo_error_ : float
    penalty_path_ : ndarray of shape (n_penalties, 2)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ELMClassifier(Classifier, _ELM):
    """An extreme learning machine for classes: `ELMRegressor` on one-hot targets.

    y holds a label for each row, a row of 0s and 1s (multilabel), or several labels for each row.

    Parameters and attributes not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: Any = None
