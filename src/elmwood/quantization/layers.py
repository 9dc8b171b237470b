"""Layers whose matrix product runs in int8.

The quantisation is part of the layer's definition, so every device computes the same function,
whether or not it has int8 instructions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import Array, Backend, NumpyBackend
from elmwood.backend.runtime import MAX_INT8, MAX_INT8_TERMS
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.cascade import Cascade
from elmwood.features.layers import DirectLinks, FeatureMap, Layer

# With fewer inputs or nodes, quantising the inputs costs more than the product gains.
MIN_INPUTS = 96
MIN_NODES = 128
# The largest error, relative to a column's spread, allowed in half and in 90 % of the columns.
MAX_ERROR = {0.5: 0.04, 0.9: 0.2}
# This many rows are enough to measure that error.
QUANTIZATION_CHECK_ROWS = 256
TINY = 1e-30


@dataclass(frozen=True)
class QuantizedLayer:
    """h(x) = g(u · round(x / u) W + b), with u = max |x| / 127 and W = codes · steps.

    Each row has its own u, so no value is clipped and no row depends on another.
    """

    codes: Array  # int8, (n_inputs, width)
    steps: Array  # (width,)
    bias: Array
    activation: str

    @staticmethod
    def from_layer(layer: Layer) -> "QuantizedLayer":
        weights = np.asarray(layer.weights, np.float32)
        steps = np.abs(weights).max(axis=0).clip(TINY) / MAX_INT8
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

    def to_backend(self, backend: Backend) -> Self:
        steps, bias = backend.asarray(self.steps), backend.asarray(self.bias)
        return replace(self, codes=backend.int8_weights(self.codes), steps=steps, bias=bias)

    def __call__(self, X: Any, backend: Backend) -> Array:
        codes, unit = _quantize_rows(backend.asarray(X), backend)
        Z = backend.int8_product(codes, self.codes, self.steps)
        Z *= unit
        Z += self.bias
        return ACTIVATIONS[self.activation].apply(Z, backend)


def _quantize_rows(X: Array, backend: Backend) -> tuple[Array, Array]:
    """Return round(x / u) and u for each row x."""
    unit = backend.clip(backend.max_abs(X), TINY, None) * (1 / MAX_INT8)
    return backend.apply("round", X / unit), unit


def quantize(features: FeatureMap, X: Any) -> FeatureMap:
    """Quantise each layer for which that is faster, and loses little on the raw rows X."""
    host, steps = NumpyBackend(np.float32), list(features.steps)
    last = max((i for i, step in enumerate(steps) if any(map(_is_large, _layers(step)))), default=0)
    for depth in range(1, last + 1):
        X, step = steps[depth - 1](X, host), steps[depth]
        inputs = step.stages(X, host) if isinstance(step, Cascade) else [X]
        steps[depth] = _with_layers(step, [*map(_quantize_if_useful, _layers(step), inputs)])
    return FeatureMap(tuple(steps))


def _quantize_if_useful(layer: Any, X: Any) -> Any:
    if _is_large(layer) and not sparse.issparse(X) and _has_small_error(X):
        return QuantizedLayer.from_layer(layer)
    return layer


def _is_large(layer: Any) -> bool:
    is_additive = isinstance(layer, Layer) and layer.curvature is None
    return (
        is_additive and MIN_INPUTS <= layer.n_inputs <= MAX_INT8_TERMS and layer.width >= MIN_NODES
    )


def _has_small_error(X: np.ndarray) -> bool:
    """Whether X survives quantisation. Outliers, or columns in different units, prevent that."""
    codes, unit = _quantize_rows(X, NumpyBackend(X.dtype))
    deviations = codes * unit - X, X - np.median(X[:15], axis=0)
    error, spread = (np.abs(deviation).mean(axis=0) for deviation in deviations)
    return all(np.mean(error <= bound * spread) >= share for share, bound in MAX_ERROR.items())


def has_quantized_layers(features: FeatureMap) -> bool:
    return any(
        isinstance(each, QuantizedLayer) for step in features.steps for each in _layers(step)
    )


def block_features(features: FeatureMap, X: Any, backend: Backend) -> Array:
    """The features of one block, from a map that is already on the backend."""
    if has_quantized_layers(features):  # Unlike BLAS, an int8 product uses only one thread.
        return features.transform_on_backend(X, backend)
    return features(X, backend)


def with_exact_inputs(step: Any) -> Any:
    """The same step with the same weights, but without quantising its inputs."""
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
