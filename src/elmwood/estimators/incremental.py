"""The incremental ELMs: eight ways to grow one hidden layer."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from elmwood.backend import HOST, select
from elmwood.backend.memory import require_memory
from elmwood.base import BaseELM, FittedAttribute
from elmwood.data.parameters import FLAG, keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.features.activations import ACTIVATIONS, ADDITIVE
from elmwood.features.layers import FeatureMap, Layer
from elmwood.features.nodes import NODES
from elmwood.growth.loop import Method, Stop, grow
from elmwood.growth.proposals import FAMILY, family_member
from elmwood.growth.scale import best_scale
from elmwood.growth.splits import GrowthSample, Split, growing_bytes
from elmwood.growth.updates import replay
from elmwood.predictor import Predictor, Readout, calibrate
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.ridge.accumulate import sum_moments
from elmwood.selection.context import FitContext


@dataclass(frozen=True)
class GrowthState:
    """What `warm_start` goes on from."""

    seed: int  # The same rows must be held out again.
    n_features: int
    inputs: FeatureMap
    layers: tuple[Layer, ...]  # the network's, then its judges'
    weight_scale: float


def _require_match(name: str, now: object, before: object) -> None:
    if now != before:
        raise ValueError(
            f"{name} is {now!r}, but the network that warm_start would grow has {before!r}. "
            "Match it, or set warm_start=False to start anew."
        )


class _IncrementalELM(BaseELM):
    _rules: ClassVar = {
        "activation": one_of([*ADDITIVE, "rbf"]),
        "method": one_of(FAMILY),
        "warm_start": FLAG,
        "weights": one_of(NODES),
    }

    method: str
    activation: str
    weights: str
    weight_scale: float | str
    warm_start: bool

    max_hidden: int
    target_error: float
    patience: int | None
    scale_inputs: bool
    fit_intercept: bool
    _training: GrowthState | None

    weight_scale_ = FittedAttribute()
    """The factor on the weights of random nodes."""
    growth_curve_ = FittedAttribute()
    """A row (nodes, training error, validation error) for each node that was added.

    Errors are mean squares, as a share of the targets' variance. The curve goes on past
    `n_hidden_` if the last nodes did not help.
    """

    def __init__(
        self,
        max_hidden: int = 200,
        *,
        method: str = "em",
        target_error: float = 0.0,
        patience: int | None = 30,
        warm_start: bool = False,
        activation: str = "tanh",
        weights: str = "data",
        weight_scale: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    @property
    def _reads_chunks(self) -> bool:
        return True

    def _fit_rows(self, rows: Rows) -> Predictor:
        earlier = self._training if self.warm_start else None
        self._require_feasible(rows, earlier)
        seed, backend = earlier.seed if earlier else self._seed, select(self.device, np.float64)
        context = FitContext.from_rows(rows, self._targets, 2048, seed, backend, self.verbose)
        inputs = earlier.inputs if earlier else context.inputs(self.scale_inputs)
        sample = GrowthSample.of(context, self.max_hidden)
        splits = sample.splits(inputs)
        scale = self._weight_scale(splits, seed, earlier)
        method, start = self._method(scale), earlier.layers if earlier else ()
        progress = context.progress("nodes")
        stop = Stop(int(self.max_hidden), self.target_error, self.patience)
        grown = grow(method, splits, stop, self.fit_intercept, seed, progress, start)
        self._training = GrowthState(seed, rows.X.shape[1], inputs, grown.layers(), scale)

        features = inputs.then(self._training.layers[0])
        summed = sample.rows if sample.complete else rows
        moments = sum_moments(
            summed, features, self._targets, backend, context.progress("readout")
        ).on_host()
        moments = moments if self.fit_intercept else moments.about_origin()
        weights = replay(method.update, moments, sample.unit)
        intercept = moments.target_mean - HOST.matmul(moments.mean[None], weights)[0] * sample.unit
        readout = Readout(weights, sample.unit, intercept)
        attributes = {"growth_curve": grown.curve, "weight_scale": scale}
        out_of_sample = grown.out_of_sample(sample, grown.held_out_residuals())
        calibration = calibrate(out_of_sample, self._targets)
        return Predictor(features, readout, "float64", self._targets, calibration, attributes)

    def _method(self, scale: float) -> Method:
        def draw(Z: np.ndarray, T: np.ndarray, width: int, rng: np.random.Generator) -> Layer:
            return NODES[self.weights](Z, T, width, self.activation, rng).scaled(scale)

        return family_member(self.method, draw)

    def _weight_scale(self, splits: list[Split], seed: int, earlier: GrowthState | None) -> float:
        """Found by the method itself: greedy steps want sharper nodes than least squares does."""
        if not isinstance(self.weight_scale, str):
            return float(self.weight_scale)
        if earlier:
            return earlier.weight_scale
        bend = ACTIVATIONS[self.activation].unit
        unit = bend or 1.0
        if self.weights == "uniform":  # The only nodes that are not sized to the data.
            Z, rng = splits[0].Z[:1024], np.random.default_rng(seed)
            layer = NODES[self.weights](Z, splits[0].T, 200, self.activation, rng)
            unit /= robust_deviation(layer.argument(Z, HOST))
        if not bend:
            return unit
        return best_scale(self._method, unit, splits, self.max_hidden, self.fit_intercept, seed)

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


class IncrementalELMRegressor(Regressor, _IncrementalELM):
    """An ELM for real targets that adds hidden nodes until they stop helping.

    Nodes are chosen on a sample of the rows. The method's own rule then gives their output
    weights on all rows, with no penalty.

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    max_hidden : int, default=200
        The most hidden nodes.
    method : {"i", "ci", "ei", "em", "b", "pc", "ag", "op"}, default="em"
        I-, CI-, EI-, EM-, B-, PC-, AG- or OP-ELM. "em", "ag" and "op" solve all weights by least
        squares. The others take one step for each node, and need many more nodes.
    target_error : float, default=0.0
        Growth stops at this training error, as a share of the targets' variance: 1 − R².
    patience : int or None, default=30
        Growth stops once this many nodes have not lowered the error on held-out rows, and the
        nodes after the least error are dropped. None keeps every node.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted nodes, as after raising `max_hidden`.
    weight_scale : float or "auto", default="auto"
        A factor on the weights of random nodes. "auto" is the best in small pilot growths.

    Attributes
    ----------
    n_hidden_ : int
    growth_curve_ : ndarray of shape (n_nodes_added, 3)
    weight_scale_ : float
    """


class IncrementalELMClassifier(Classifier, _IncrementalELM):
    """An incremental ELM for classes: `IncrementalELMRegressor` on one-hot targets.

    Parameters and attributes not listed here are those of `IncrementalELMRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        max_hidden: int = 200,
        *,
        method: str = "em",
        target_error: float = 0.0,
        patience: int | None = 30,
        warm_start: bool = False,
        activation: str = "tanh",
        weights: str = "data",
        weight_scale: float | str = "auto",
        class_weight: Any = None,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())
