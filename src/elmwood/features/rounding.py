"""Layers whose product runs on 8-bit whole numbers.

The rounding is part of the layer, so every device computes the same function, whether or not it has
8-bit instructions.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import Array, Backend, NumpyBackend
from elmwood.backend.runtime import BYTE, MOST_BYTE_TERMS
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.layers import DirectLinks, FeatureMap, Layer, Step
from elmwood.stored import stored

# With fewer inputs or nodes, rounding the inputs costs more than the product gains.
FEWEST_INPUTS = 96
FEWEST_NODES = 128
# Rounding may move nine columns in ten by at most this share of their spread.
MOST_LOST = 0.04
TINY = 1e-30


@stored
@dataclass(frozen=True)
class RoundedLayer:
    """h(x) = g(u · round(x / u) W + b), with u = max |x| / 127 and W = codes · steps.

    Each row has its own u, so no value is cut off and no row depends on another.
    """

    codes: Array  # int8, (n_inputs, width)
    steps: Array  # (width,)
    bias: Array
    activation: str

    @staticmethod
    def of(layer: Layer) -> "RoundedLayer":
        weights = np.asarray(layer.weights, np.float32)
        steps = np.abs(weights).max(axis=0).clip(TINY) / BYTE
        codes = np.rint(weights / steps).astype(np.int8, order="C")
        return RoundedLayer(codes, steps, layer.bias, layer.activation)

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


def rounded(features: FeatureMap, X: Any) -> FeatureMap:
    """With 8-bit products in each layer where they are quicker and keep the inputs' detail.

    That is judged on the raw rows X.
    """
    host, steps = NumpyBackend(np.float32), list(features.steps)
    last = max((depth for depth, step in enumerate(steps) if _is_large(layer_of(step))), default=0)
    for depth in range(1, last + 1):
        X, layer = steps[depth - 1](X, host), layer_of(steps[depth])
        if _is_large(layer) and not sparse.issparse(X) and _keeps_detail(X, host):
            steps[depth] = with_layer(steps[depth], RoundedLayer.of(layer))
    return FeatureMap(tuple(steps))


def _is_large(layer: Any) -> bool:
    is_additive = isinstance(layer, Layer) and layer.curvature is None
    return (
        is_additive
        and FEWEST_INPUTS <= layer.n_inputs <= MOST_BYTE_TERMS
        and layer.width >= FEWEST_NODES
    )


def _keeps_detail(X: np.ndarray, backend: Backend) -> bool:
    """Not so if most rows hold a wild value, or if the columns are in unlike units."""
    whole, unit = _in_units(X, backend)
    lost, spread = np.abs(whole * unit - X).mean(axis=0), np.abs(X - X[0]).mean(axis=0)
    return bool(np.mean(lost > MOST_LOST * spread) <= 0.1)


def has_rounded_layers(features: FeatureMap) -> bool:
    return any(isinstance(layer_of(step), RoundedLayer) for step in features.steps)


def with_exact_inputs(step: Any) -> Any:
    """The same weights, applied to inputs that are not rounded."""
    if not isinstance(layer := layer_of(step), RoundedLayer):
        return step
    return with_layer(step, Layer(layer.weights, layer.bias, layer.activation))


def layer_of(step: Any) -> Any:
    return step.layer if isinstance(step, DirectLinks) else step


def with_layer(step: Any, layer: Any) -> Step:
    return DirectLinks(layer) if isinstance(step, DirectLinks) else layer
