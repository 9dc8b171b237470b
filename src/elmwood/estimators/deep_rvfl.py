"""The ensemble deep RVFL network: every layer sees the inputs, and has a readout of its own."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from elmwood.backend import HOST, Backend
from elmwood.backend.memory import require_memory
from elmwood.base import FittedAttribute
from elmwood.data.parameters import Rules, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.hidden_layer import HIDDEN_LAYER_RULES, HiddenLayer
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.features.activations import ADDITIVE
from elmwood.features.cascade import Cascade
from elmwood.features.layers import DirectLinks, Layer
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext
from elmwood.selection.precision import widest_of
from elmwood.selection.trial_fit import TrialData

# When a layer's nodes are drawn, the outputs of the layer before are scaled to this share of the
# inputs' spread. Those nodes were drawn with the labels, so a larger share overfits few rows.
HIDDEN_SHARE = 0.25


@dataclass(eq=False, repr=False)
class _DeepRVFL(RidgeELM):
    hidden_layer_sizes: Sequence[int] = (1000, 1000, 1000)
    _: KW_ONLY
    activation: str = "tanh"
    alpha: float | str = "auto"
    weights: str = "data"
    weight_scale: float | str = "auto"
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = HIDDEN_LAYER_RULES | {"activation": one_of(ADDITIVE)}

    weight_scale_ = FittedAttribute()
    """For each layer, the factor on its weights."""
    link_alpha_ = FittedAttribute()
    """For each layer, the penalty on the readout's weights of the inputs."""

    def _width(self) -> int:
        return int(max(self.hidden_layer_sizes))

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        # Without clipping, a direct link would carry a wild value into the prediction.
        inputs = context.inputs(self.scale_inputs)
        examples = context.trial_data(inputs)
        layers = [HiddenLayer.from_parameters(self, width) for width in self.hidden_layer_sizes]
        X, drawn = examples.Z, [layers[0].draw(examples, context)]
        for layer in layers[1:]:
            stage = np.hstack([X, drawn[-1][0](examples.Z, HOST)])
            examples = replace(examples, Z=stage)
            drawn.append(self._draw_deeper(examples, inputs.width, layer, context))
        (first, *later), scales, precisions = zip(*drawn, strict=True)
        cascade = Cascade(tuple(later), inputs.width, first.width)
        features = inputs.then(DirectLinks(first)).then(cascade)
        return BuiltFeatures(
            features, {"weight_scale": list(scales)}, widest_of("float32", *precisions)
        )

    def _draw_deeper(
        self, examples: TrialData, n_inputs: int, settings: HiddenLayer, context: FitContext
    ) -> tuple[Layer, float, str]:
        gain = np.ones(examples.Z.shape[1])
        if self.weights != "uniform":  # The papers' nodes take their inputs as they come.
            parts = np.split(examples.Z[:512], [n_inputs], axis=1)
            radii = [robust_deviation(part) * part.shape[1] ** 0.5 for part in parts]
            gain[n_inputs:] = HIDDEN_SHARE * radii[0] / radii[1]
        # Nodes are drawn from the first rows. Other rows make other errors, which average out.
        shuffled = examples[context.rng.permutation(len(examples.T))]
        layer, scale, precision = settings.draw(replace(shuffled, Z=shuffled.Z * gain), context)
        return replace(layer, weights=layer.weights * gain[:, None]), scale, precision

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        n_inputs, n_targets = rows.X.shape[1], self._targets.n_columns

        def bytes_needed(widest: int, itemsize: int) -> float:
            stages = [n_inputs + min(int(size), widest) for size in self.hidden_layer_sizes]
            weights = sum(stage * (stage - n_inputs) for stage in stages[1:])
            moments = sum(stage**2 for stage in stages if stage < n_rows)
            fan_in = max(stages[:-1], default=n_inputs)
            one = working_bytes(n_inputs + widest, n_rows, fan_in, n_targets, itemsize)
            return one + (8 + itemsize) * (weights + moments)

        require_memory(bytes_needed, "hidden_layer_sizes", self._width(), backend)


@dataclass(eq=False, repr=False)
class DeepRVFLRegressor(Regressor, _DeepRVFL):
    """The ensemble deep random vector functional link network, for real targets.

    H₁ = g(X W₁ + b₁) and Hₗ = g([X, Hₗ₋₁] Wₗ + bₗ). Each layer has its own ridge readout of
    [X, Hₗ], and the prediction is their mean.

    Parameters not listed here are those of `ELMRegressor`. "auto" is decided for each layer.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(1000, 1000, 1000)
        The width of each layer.
    activation : {"tanh", "sigmoid", "relu", "sine"}, default="tanh"
        The function g.
    alpha : float or "auto", default="auto"
        The ridge penalty. A number applies to all weights of every readout, as in the literature.
        "auto" has the least leave-one-out error, and may penalise the inputs more than the nodes.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        As in `ELMRegressor`, but only the layers are quantised to 8 bits, and never the sums.

    Attributes
    ----------
    alpha_, weight_scale_, penalty_path_ : list
        As in `ELMRegressor`, with an entry for each layer.
    link_alpha_ : list
        The penalty on the inputs, for each layer.
    loo_error_ : float
        That of the mean prediction.
    precision_ : str
    """


@dataclass(eq=False, repr=False, kw_only=True)
class DeepRVFLClassifier(Classifier, _DeepRVFL):
    """`DeepRVFLRegressor` on one-hot targets: the layers' class scores are averaged.

    Parameters and attributes not listed here are those of `DeepRVFLRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class, in every layer.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: Any = None
