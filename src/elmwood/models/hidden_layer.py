"""The ELM layer that ends a model: its nodes drawn, and their scale found by a pilot fit."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from elmwood.backend import HOST, Backend
from elmwood.backend.memory import require_memory
from elmwood.data.parameters import one_of
from elmwood.features.activations import ACTIVATIONS, ADDITIVE
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.features.nodes import NODES
from elmwood.features.scaling import typical_deviation
from elmwood.models.base import Model
from elmwood.models.network import Draft
from elmwood.models.ridge_network import RidgeNetwork
from elmwood.readout.pilot import SCALE_STEPS, Examples, choose_scale
from elmwood.readout.summary import working_bytes
from elmwood.readout.task import Task


class HiddenLayerModel(Model):
    _rules: ClassVar = {"activation": one_of([*ADDITIVE, "rbf"]), "weights": one_of(NODES)}

    activation: str
    weights: str
    weight_scale: float | str
    direct_links: bool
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
        return self._solved().choices["weight_scale"]

    def _draw_last_layer(self, inputs: FeatureMap, task: Task) -> Draft:
        layer, scale, needs_float64 = self._draw_layer(task.examples(inputs), self._width, task)
        features = inputs.then(DirectLinks(layer) if self.direct_links else layer)
        return Draft(features, {"weight_scale": scale}, needs_float64)

    def _draw_layer(self, examples: Examples, width: int, task: Task) -> tuple[Layer, float, bool]:
        """The scaled layer, its scale, and whether its fit needs float64."""
        layer = NODES[self.weights](examples.Z, examples.T, width, self.activation, task.rng)
        bend = ACTIVATIONS[self.activation].unit
        if isinstance(self.weight_scale, str):
            scale, steps = bend or 1.0, SCALE_STEPS if bend else 0
            if self.weights == "uniform":  # The only nodes that are not sized to the data.
                scale /= typical_deviation(layer.first(200).argument(examples.Z, HOST))
        else:
            scale, steps = float(self.weight_scale), 0
        shift = None if isinstance(self.alpha, str) else self.alpha / task.rows.weight.sum()
        precision_open = self.precision == "auto" and task.backend.dtype == np.float32
        needs_float64 = False
        if steps or (precision_open and shift is None):
            scale, needs_float64 = choose_scale(layer, examples, scale, steps, shift)
        return layer.scaled(scale), scale, needs_float64

    def _require_last_layer_fits(
        self, parameter: str, n_rows: float, n_inputs: int, backend: Backend
    ) -> None:
        def bytes_needed(width: int, itemsize: int) -> float:
            width += n_inputs if self.direct_links else 0
            return working_bytes(width, n_rows, n_inputs, self._targets.n_columns, itemsize)

        require_memory(bytes_needed, parameter, self._width, backend)


class HiddenLayerNetwork(HiddenLayerModel, RidgeNetwork):
    """One that also learns in batches."""
