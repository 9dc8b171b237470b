"""Layers whose product runs on 8-bit whole numbers.

The rounding is part of the layer, so every device computes the same function, whether or not it has
8-bit instructions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import Array, Backend, NumpyBackend
from elmwood.backend.runtime import BYTE, MAX_BYTE_TERMS
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.cascade import Cascade
from elmwood.features.layers import DirectLinks, FeatureMap, Layer

# With fewer inputs or nodes, rounding the inputs costs more than the product gains.
MIN_INPUTS = 96
MIN_NODES = 128
# Rounding may move half of the columns, and nine in ten, by at most these shares of their spread.
MAX_LOST = {0.5: 0.04, 0.9: 0.2}
# This many rows are enough to judge that on.
JUDGING_ROWS = 256
TINY = 1e-30


@dataclass(frozen=True)
class QuantizedLayer:
    """h(x) = g(u · round(x / u) W + b), with u = max |x| / 127 and W = codes · steps.

    Each row has its own u, so no value is cut off and no row depends on another.
    """

    codes: Array  # int8, (n_inputs, width)
    steps: Array  # (width,)
    bias: Array
    activation: str

    @staticmethod
    def of(layer: Layer) -> "QuantizedLayer":
        weights = np.asarray(layer.weights, np.float32)
        steps = np.abs(weights).max(axis=0).clip(TINY) / BYTE
        codes = np.rint(weights / steps).astype(np.int8, order="C")
        return QuantizedLayer(codes, steps, layer.bias, layer.activation)

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def n_inputs(self) -> int:
        return len(self.codes)

    @property
    def weights(self) -> Array:
        return self.codes * self.steps

    def on(self, backend: Backend) -> Self:
        steps, bias = backend.asarray(self.steps), backend.asarray(self.bias)
        return replace(self, codes=backend.byte_weights(self.codes), steps=steps, bias=bias)

    def __call__(self, X: Any, backend: Backend) -> Array:
        whole, unit = _in_units(backend.asarray(X), backend)
        Z = backend.byte_product(whole, self.codes, self.steps)
        Z *= unit
        Z += self.bias
        return ACTIVATIONS[self.activation].apply(Z, backend)


def _in_units(X: Array, backend: Backend) -> tuple[Array, Array]:
    """round(x / u) and u."""
    unit = backend.clip(backend.largest(X), TINY, None) * (1 / BYTE)
    return backend.apply("round", X / unit), unit


def quantize(features: FeatureMap, X: Any) -> FeatureMap:
    """With 8-bit products in each layer where they are quicker and keep the inputs' detail.

    That is judged on the raw rows X.
    """
    host, steps = NumpyBackend(np.float32), list(features.steps)
    last = max((i for i, step in enumerate(steps) if any(map(_is_large, _layers(step)))), default=0)
    for depth in range(1, last + 1):
        X, step = steps[depth - 1](X, host), steps[depth]
        inputs = step.stages(X, host) if isinstance(step, Cascade) else [X]
        steps[depth] = _with_layers(step, [*map(_rounded_layer, _layers(step), inputs)])
    return FeatureMap(tuple(steps))


def _rounded_layer(layer: Any, X: Any) -> Any:
    gains = _is_large(layer) and not sparse.issparse(X) and _keeps_detail(X)
    return QuantizedLayer.of(layer) if gains else layer


def _is_large(layer: Any) -> bool:
    is_additive = isinstance(layer, Layer) and layer.curvature is None
    return (
        is_additive and MIN_INPUTS <= layer.n_inputs <= MAX_BYTE_TERMS and layer.width >= MIN_NODES
    )


def _keeps_detail(X: np.ndarray) -> bool:
    """Not so if most rows hold a wild value, or if the columns are in unlike units."""
    whole, unit = _in_units(X, NumpyBackend(X.dtype))
    deviations = whole * unit - X, X - np.median(X[:15], axis=0)
    lost, spread = (np.abs(deviation).mean(axis=0) for deviation in deviations)
    return all(np.mean(lost <= most * spread) >= share for share, most in MAX_LOST.items())


def has_quantized_layers(features: FeatureMap) -> bool:
    return any(
        isinstance(each, QuantizedLayer) for step in features.steps for each in _layers(step)
    )


def block_features(placed: FeatureMap, X: Any, backend: Backend) -> Array:
    """Of one block. BLAS shares a float product among threads by itself, but not a rounded one."""
    return (
        placed.placed_transform(X, backend) if has_quantized_layers(placed) else placed(X, backend)
    )


def with_exact_inputs(step: Any) -> Any:
    """The same weights, applied to inputs that are not rounded."""
    layers = [
        Layer(each.weights, each.bias, each.activation)
        if isinstance(each, QuantizedLayer)
        else each
        for each in _layers(step)
    ]
    return _with_layers(step, layers)


def _layers(step: Any) -> Sequence[Any]:
    """The layers inside a step, or else the step itself."""
    if isinstance(step, Cascade):
        return step.layers
    return [step.layer if isinstance(step, DirectLinks) else step]


def _with_layers(step: Any, layers: Sequence[Any]) -> Any:
    if isinstance(step, Cascade):
        return replace(step, layers=tuple(layers))
    return DirectLinks(*layers) if isinstance(step, DirectLinks) else layers[0]
