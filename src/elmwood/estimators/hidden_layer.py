"""The ELM layer that ends a model: its nodes are drawn, and a trial fit chooses their scale."""

from dataclasses import dataclass
from typing import Any

from elmwood.backend import HOST, Backend
from elmwood.backend.memory import require_memory
from elmwood.data.parameters import one_of
from elmwood.estimators.ridge_elm import BuiltFeatures
from elmwood.features.activations import ACTIVATIONS, ADDITIVE
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.features.nodes import NODES
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext
from elmwood.selection.linear_nodes import with_linear_nodes
from elmwood.selection.trial_fit import SCALE_STEPS, TrialData
from elmwood.selection.weight_scale import FullFit, choose_scale

HIDDEN_LAYER_RULES = {"activation": one_of([*ADDITIVE, "rbf"]), "weights": one_of(NODES)}


@dataclass(frozen=True)
class HiddenLayer:
    """The settings of an ELM layer. The fields mean what the parameters of `ELMRegressor` do."""

    width: int
    activation: str
    weights: str
    weight_scale: float | str
    alpha: float | str
    precision: str
    direct_links: bool

    @staticmethod
    def from_parameters(model: Any, width: int) -> "HiddenLayer":
        return HiddenLayer(
            int(width),
            model.activation,
            model.weights,
            model.weight_scale,
            model.alpha,
            model.precision,
            getattr(model, "direct_links", False),
        )

    def build(self, inputs: FeatureMap, context: FitContext) -> BuiltFeatures:
        """The feature map `inputs`, followed by a new layer."""
        examples = context.trial_data(inputs, keep_sparse=True)
        layer, scale, precision = self.draw(examples, context)
        validation = None
        sees_raw_columns = len(inputs.steps) == 1 and not self.direct_links
        if sees_raw_columns and self.weights == "data" and self.activation in ADDITIVE:
            layer, validation = with_linear_nodes(layer, scale, inputs, examples, context)
        features = inputs.then(DirectLinks(layer) if self.direct_links else layer)
        return BuiltFeatures(features, {"weight_scale": scale}, precision, validation)

    def draw(self, examples: TrialData, context: FitContext) -> tuple[Layer, float, str]:
        """The scaled layer, its scale, and the narrowest precision that is likely to be enough."""
        draw_nodes = NODES[self.weights]
        layer = draw_nodes(examples.Z, examples.T, self.width, self.activation, context.rng)
        if isinstance(self.weight_scale, str):
            unit = ACTIVATIONS[self.activation].unit  # None for ReLU, which has no scale to tune.
            scale, n_steps = unit or 1.0, SCALE_STEPS if unit else 0
            if self.weights == "uniform":  # The other kinds of node are sized to the data.
                scale /= robust_deviation(layer.first(200).argument(examples.Z, HOST))
        else:
            scale, n_steps = float(self.weight_scale), 0
        precision = context.backend.precision
        if n_steps or (self.precision == "auto" and precision == "float32"):
            widest = "float64" if self.precision == "auto" else self.precision
            full_fit = FullFit(context.rows, self.alpha, precision, widest)
            scale, precision = choose_scale(layer, examples, scale, n_steps, full_fit)
        return layer.scaled(scale), scale, precision

    def require_memory(
        self, parameter: str, n_rows: float, n_inputs: int, n_targets: int, backend: Backend
    ) -> None:
        """Refuse a width that does not fit. `parameter` is the one that the message names."""
        n_links = n_inputs if self.direct_links else 0

        def bytes_needed(width: int, itemsize: int) -> float:
            return working_bytes(width + n_links, n_rows, n_inputs, n_targets, itemsize)

        require_memory(bytes_needed, parameter, self.width, backend)
