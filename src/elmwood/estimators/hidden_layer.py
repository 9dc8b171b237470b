"""The ELM layer that ends a model: its nodes drawn, and their scale found by a pilot fit."""

from abc import abstractmethod
from typing import ClassVar

from elmwood.backend import HOST, Backend
from elmwood.backend.memory import require_memory
from elmwood.backend.threads import QUIET_BLAS
from elmwood.data.parameters import one_of
from elmwood.estimators.base import Model
from elmwood.estimators.network import Draft
from elmwood.estimators.ridge_network import RidgeNetwork
from elmwood.features.activations import ACTIVATIONS, ADDITIVE
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.features.nodes import NODES
from elmwood.preprocessing.scaling import typical_deviation
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import SCALE_STEPS, Examples
from elmwood.selection.weight_scale import FullFit, choose_scale


class HiddenLayerModel(Model):
    _rules: ClassVar = {"activation": one_of([*ADDITIVE, "rbf"]), "weights": one_of(NODES)}

    activation: str
    weights: str
    weight_scale: float | str
    scale_inputs: bool
    alpha: float | str
    precision: str

    @property
    @abstractmethod
    def _width(self) -> int:
        """Nodes in the last layer."""

    @property
    def weight_scale_(self) -> float:
        """The factor on the last layer's weights."""
        return self._solved().attributes["weight_scale"]

    def _draw_layer(
        self, examples: Examples, width: int, context: FitContext
    ) -> tuple[Layer, float, str]:
        """The scaled layer, its scale, and the narrowest precision likely to serve."""
        layer = NODES[self.weights](examples.Z, examples.T, width, self.activation, context.rng)
        bend = ACTIVATIONS[self.activation].unit
        if isinstance(self.weight_scale, str):
            scale, steps = bend or 1.0, SCALE_STEPS if bend else 0
            if self.weights == "uniform":  # The only nodes that are not sized to the data.
                scale /= typical_deviation(layer.first(200).argument(examples.Z, HOST))
        else:
            scale, steps = float(self.weight_scale), 0
        precision = context.backend.precision
        if steps or (self.precision == "auto" and precision == "float32"):
            widest = "float64" if self.precision == "auto" else self.precision
            full = FullFit(context.rows, self.alpha, precision, widest)
            scale, precision = choose_scale(layer, examples, scale, steps, full)
        return layer.scaled(scale), scale, precision


class HiddenLayerNetwork(HiddenLayerModel, RidgeNetwork):
    """One that also learns in batches."""

    direct_links: bool

    def _draw_last_layer(self, inputs: FeatureMap, context: FitContext) -> Draft:
        examples = context.examples(inputs, keep_sparse=True)
        with QUIET_BLAS:
            layer, scale, precision = self._draw_layer(examples, self._width, context)
        features = inputs.then(DirectLinks(layer) if self.direct_links else layer)
        return Draft(features, {"weight_scale": scale}, precision)

    def _require_last_layer_fits(
        self, parameter: str, n_rows: float, n_inputs: int, backend: Backend
    ) -> None:
        def bytes_needed(width: int, itemsize: int) -> float:
            width += n_inputs if self.direct_links else 0
            return working_bytes(width, n_rows, n_inputs, self._targets.n_columns, itemsize)

        require_memory(bytes_needed, parameter, self._width, backend)
