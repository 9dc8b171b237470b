"""The HI-DKIELM estimators. The algorithm itself is in `growth/hi_dkielm.py`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.layer import SUBSAMPLE_SIZE
from elmwood.autoencoders.stack import require_feasible
from elmwood.backend import HOST, Backend
from elmwood.backend.memory import require_memory
from elmwood.base import FittedAttribute
from elmwood.data.parameters import AUTO, COMMON_RULES, COUNT, SCALE, Rule, Rules, either
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.growth import hi_dkielm
from elmwood.growth.hi_dkielm_auto import default_layer_sizes, fit_best
from elmwood.growth.sample import growing_bytes
from elmwood.growth.stopping import Stopping
from elmwood.optimize import Optimizer
from elmwood.optimize.methods import get_method
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext

_EMPTY = Rule(lambda value: np.shape(value) == (0,), "()")


@dataclass(eq=False, repr=False)
class _DeepKernelELM(RidgeELM):
    hidden_layer_sizes: Sequence[int] | str = "auto"
    _: KW_ONLY
    max_hidden: int = 50
    optimizer: str | type[Optimizer] | None = "hcobso"
    max_evals: int = 900
    target_error: float = 0.0
    patience: int | None = 20
    gamma: float | str = "auto"
    alpha: float | str = "auto"
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = {
        "gamma": SCALE,
        "hidden_layer_sizes": either(AUTO, _EMPTY, COMMON_RULES["hidden_layer_sizes"]),
        "max_evals": COUNT,
    }

    gamma_ = FittedAttribute()
    """The gamma that DKIELM's nodes share, or that the search for each node starts from."""
    growth_curve_ = FittedAttribute()
    """As in `IncrementalELMRegressor`."""

    def _width(self) -> int:
        return int(self.max_hidden)

    def _subsample_size(self) -> int:
        return SUBSAMPLE_SIZE

    def _growth_settings(self, n_features: int) -> hi_dkielm.Settings:
        sizes, optimizer = self.hidden_layer_sizes, self.optimizer
        return hi_dkielm.Settings(
            default_layer_sizes(n_features) if isinstance(sizes, str) else tuple(sizes),
            Stopping(self._width(), self.target_error, self.patience),
            optimizer=None if optimizer is None else get_method(optimizer, argument="optimizer"),
            max_evals=int(self.max_evals),
            alpha=None if self.alpha == "auto" else float(self.alpha),
            gamma=None if self.gamma == "auto" else float(self.gamma),
            scale_inputs=self.scale_inputs,
            fit_intercept=self.fit_intercept,
        )

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        settings = self._growth_settings(context.rows.X.shape[1])
        grown = fit_best(context, settings, isinstance(self.hidden_layer_sizes, str))
        attributes = {"alpha": grown.alpha, "gamma": grown.gamma, "growth_curve": grown.curve}
        # The terms in a narrow node's exponent cancel, and so few nodes are cheap in float64.
        return BuiltFeatures(grown.features, attributes, "float64", grown.out_of_sample)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        n_features, n_targets = rows.X.shape[1], self._targets.n_columns
        stack = hi_dkielm.autoencoders(self._growth_settings(n_features).hidden_layer_sizes)
        n_encoded = require_feasible(stack, self._targets, n_rows, n_features, HOST)
        # "auto" also grows a network without the autoencoders.
        n_inputs = n_features if isinstance(self.hidden_layer_sizes, str) else n_encoded

        def bytes_needed(width: int, itemsize: int) -> float:
            growing = growing_bytes(width, n_rows, n_inputs, n_targets)
            return max(growing, working_bytes(width, n_rows, n_inputs, n_targets, itemsize))

        require_memory(bytes_needed, "max_hidden", self._width(), backend)

    def _stored_parameters(self) -> dict[str, Any]:
        if isinstance(self.optimizer, type):
            raise TypeError(
                "A model file holds no code, so it cannot hold an optimizer given as a class. "
                "Give it by name, such as set_params(optimizer='hcobso'), or save with joblib."
            )
        return super()._stored_parameters()

    @property
    def n_hidden_(self) -> int:
        """The number of nodes kept."""
        return self.predictor_.features.width

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        """The widths of the autoencoder layers in use."""
        return tuple(step.width for step in self.predictor_.features.steps[1:-1])


@dataclass(eq=False, repr=False)
class DeepKernelELMRegressor(Regressor, _DeepKernelELM):
    """HI-DKIELM for regression: a very small network in which an optimiser places every node.

    After any autoencoder layers, Gaussian nodes exp(−Σⱼ γⱼ (xⱼ − cⱼ)²) are added one at a time.
    For each, the optimiser searches for the centre c and the gammas γ that lower the penalised
    error most, on a sample of the rows. The output weights are a ridge fit to all rows.

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        The width of each autoencoder layer, or () for none. "auto" tries one layer of 100 if X
        has more columns than that, and keeps it only if the validation error is clearly lower.
    max_hidden : int, default=50
        The maximum number of Gaussian nodes, the paper's L.
    optimizer : str, subclass of Optimizer or None, default="hcobso"
        Any method of `elmwood.optimize`. None gives DKIELM, in which the centres are training
        rows and all nodes share one gamma.
    max_evals : int, default=900
        The maximum number of candidates that the optimiser evaluates for each node.
    target_error : float, default=0.0
        Growth stops at this training error, as a share of the targets' variance: 1 − R².
    patience : int or None, default=20
        Growth stops once this many nodes have not lowered the validation error. The largest
        network within 1 % of the lowest error is kept. None keeps every node.
    gamma : float or "auto", default="auto"
        The gamma that DKIELM's nodes share, and that the search for a node starts from.
    alpha : float or "auto", default="auto"
        The ridge penalty, the paper's 1 / C. "auto" is proportional to the training error.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        The precision of the final solve and of predictions. "auto" is float64.

    Attributes
    ----------
    n_hidden_ : int
    growth_curve_ : ndarray of shape (n_nodes_added, 3)
    hidden_layer_sizes_ : tuple of int
    alpha_, gamma_, loo_error_ : float

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = DeepKernelELMRegressor(max_hidden=10, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    """


@dataclass(eq=False, repr=False, kw_only=True)
class DeepKernelELMClassifier(Classifier, _DeepKernelELM):
    """HI-DKIELM for classification: `DeepKernelELMRegressor` on one-hot targets.

    Parameters and attributes not listed here are those of `DeepKernelELMRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: Any = None
