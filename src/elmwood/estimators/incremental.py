"""The incremental ELM estimators. Their algorithms are in `growth/incremental.py`."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from elmwood.backend import HOST, select
from elmwood.backend.memory import require_memory
from elmwood.base import BaseELM, FittedAttribute
from elmwood.data.parameters import FLAG, Rules, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.features.activations import ADDITIVE
from elmwood.features.nodes import NODES
from elmwood.growth.incremental import Grower, GrowthState
from elmwood.growth.proposals import METHODS
from elmwood.growth.sample import GrowthSample, growing_bytes
from elmwood.growth.stopping import Stopping
from elmwood.predictor import Predictor, calibrate
from elmwood.ridge.accumulate import sum_moments
from elmwood.selection.context import FitContext


def _require_match(name: str, now: object, before: object) -> None:
    if now != before:
        raise ValueError(
            f"{name} is {now!r}, but the network that warm_start would grow has {before!r}. "
            "Match it, or set warm_start=False to start anew."
        )


@dataclass(eq=False, repr=False)
class _IncrementalELM(BaseELM):
    max_hidden: int = 200
    _: KW_ONLY
    method: str = "em"
    target_error: float = 0.0
    patience: int | None = 30
    warm_start: bool = False
    activation: str = "tanh"
    weights: str = "data"
    weight_scale: float | str = "auto"
    scale_inputs: bool = True
    fit_intercept: bool = True
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = {
        "activation": one_of([*ADDITIVE, "rbf"]),
        "method": one_of(METHODS),
        "warm_start": FLAG,
        "weights": one_of(NODES),
    }

    _training: GrowthState | None = field(init=False)

    weight_scale_ = FittedAttribute()
    """The factor on the weights of random nodes."""
    growth_curve_ = FittedAttribute()
    """A row (nodes, training error, validation error) for each node that was added.

    Errors are mean squares, as a share of the targets' variance. The curve goes on past
    `n_hidden_` if the last nodes did not help.
    """

    @property
    def _reads_chunks(self) -> bool:
        return True

    def _fit_rows(self, rows: Rows) -> Predictor:
        earlier = self._training if self.warm_start else None
        self._require_feasible(rows, earlier)
        seed, backend = earlier.seed if earlier else self._seed, select(self.device, np.float64)
        context = FitContext.from_rows(rows, self._targets, 2048, seed, backend, self.verbose)
        inputs = earlier.inputs if earlier else context.inputs(self.scale_inputs)
        sample = GrowthSample.draw(context, self.max_hidden)
        datasets = sample.datasets(inputs)

        # Choose the nodes on the sample.
        method = METHODS[self.method]
        grower = Grower(method, self.activation, self.weights, self.fit_intercept, seed)
        stopping = Stopping(int(self.max_hidden), self.target_error, self.patience)
        if self.weight_scale != "auto":
            scale = float(self.weight_scale)
        elif earlier:
            scale = earlier.weight_scale
        else:
            scale = grower.choose_weight_scale(datasets, stopping.max_hidden)
        warm_layers = earlier.layers if earlier else ()
        growth = grower.grow(datasets, scale, stopping, warm_layers, context.progress("nodes"))
        layers = tuple(network.layer(growth.n_hidden) for network in growth.networks)
        self._training = GrowthState(seed, rows.X.shape[1], inputs, layers, scale)

        # Find their output weights on all rows.
        features, all_rows = inputs.then(layers[0]), sample.rows if sample.complete else rows
        progress = context.progress("readout")
        moments = sum_moments(all_rows, features, self._targets, backend, progress).on_host()
        readout = grower.readout(moments, sample.unit)
        calibration = calibrate(growth.out_of_sample(sample), self._targets)
        attributes = {"growth_curve": growth.curve(), "weight_scale": scale}
        return Predictor(features, readout, "float64", self._targets, calibration, attributes)

    def _require_feasible(self, rows: Rows, earlier: GrowthState | None) -> None:
        n_features = rows.X.shape[1]
        if self.method in {"b", "pc"} and self.activation not in ADDITIVE:
            raise ValueError(
                f"method={self.method!r} moves the weights of additive nodes, which "
                f"activation={self.activation!r} does not have. Use one of {ADDITIVE}."
            )
        if self.method == "b" and not self.fit_intercept:
            raise ValueError(
                "method='b' shifts the residual into the activation's range, and the intercept "
                "shifts it back. Use fit_intercept=True."
            )
        if earlier:
            layer = earlier.layers[0]
            _require_match("The width of X", n_features, earlier.n_features)
            _require_match("activation", self.activation, layer.activation)
            _require_match("max_hidden", min(self.max_hidden, layer.width), layer.width)

        def bytes_needed(width: int, itemsize: int) -> float:
            return growing_bytes(width, len(rows), n_features, self._targets.n_columns)

        require_memory(bytes_needed, "max_hidden", int(self.max_hidden), HOST)

    @property
    def n_hidden_(self) -> int:
        """The number of nodes kept."""
        return self.predictor_.features.width


@dataclass(eq=False, repr=False)
class IncrementalELMRegressor(Regressor, _IncrementalELM):
    """An ELM for regression that adds hidden nodes until they stop helping.

    Nodes are chosen on a sample of the rows. The method's own rule then gives their output
    weights on all rows, with no penalty.

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    max_hidden : int, default=200
        The maximum number of hidden nodes.
    method : {"i", "ci", "ei", "em", "b", "pc", "ag", "op"}, default="em"
        I-, CI-, EI-, EM-, B-, PC-, AG- or OP-ELM. "em", "ag" and "op" solve all weights by least
        squares. The others take one step for each node, and need many more nodes.
    target_error : float, default=0.0
        Growth stops at this training error, as a share of the targets' variance: 1 − R².
    patience : int or None, default=30
        Growth stops once this many nodes have not lowered the validation error, and the nodes
        after the lowest error are dropped. None keeps every node.
    warm_start : bool, default=False
        Whether `fit` continues from the fitted nodes, for example after raising `max_hidden`.
    weight_scale : float or "auto", default="auto"
        A factor on the weights of random nodes. "auto" tries several on small trial networks.

    Attributes
    ----------
    n_hidden_ : int
    growth_curve_ : ndarray of shape (n_nodes_added, 3)
    weight_scale_ : float

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = IncrementalELMRegressor(10, method="ei", warm_start=True, random_state=0)
    >>> model.fit(X, y).n_hidden_
    10
    >>> model.set_params(max_hidden=20, patience=None).fit(X, y).n_hidden_
    20
    """


@dataclass(eq=False, repr=False, kw_only=True)
class IncrementalELMClassifier(Classifier, _IncrementalELM):
    """An incremental ELM for classification: `IncrementalELMRegressor` on one-hot targets.

    Parameters and attributes not listed here are those of `IncrementalELMRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: Any = None
