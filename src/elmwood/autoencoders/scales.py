"""Build an autoencoder's two layers, with weights scaled to suit the activation.

The papers scale neither layer, as with `weight_scale=1` and `code_scale=1`. "auto" is ours.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood.autoencoders.equations import Solution
from elmwood.backend import HOST, Backend
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.layers import Layer
from elmwood.features.nodes import orthogonal_nodes
from elmwood.preprocessing.scaling import robust_deviation

if TYPE_CHECKING:
    from elmwood.autoencoders.base import BaseAutoencoder

# Scales are measured on this many rows.
SCALING_ROWS = 1024
# The typical size of the pre-activations. H is nearly linear, so that the decoder can keep
# directions of small variance. The code is less linear, or depth would add nothing.
HIDDEN_SPREAD = 0.15
CODE_SPREAD = 0.5


def orthogonal_hidden_layer(
    X: Any, width: int, activation: str, weight_scale: float | str, rng: np.random.Generator
) -> tuple[Layer, float]:
    """H = g(X W + b) with random orthogonal W and b, and the factor by which they were scaled."""
    layer = orthogonal_nodes(X.shape[1], width, activation, rng)
    if not isinstance(weight_scale, str):
        return layer.scaled(weight_scale), float(weight_scale)
    scale = _scale_for_spread(layer.argument(X, HOST), HIDDEN_SPREAD, activation)
    weights = scale * layer.weights
    # Centre the nodes on the data, where g is most nearly linear.
    median = np.median(HOST.asarray(X[:255]), axis=0)
    bias = layer.bias - HOST.matmul(median[None], weights)[0]
    return replace(layer, weights=weights, bias=bias), scale


def encoding_layer(
    autoencoder: "BaseAutoencoder", solution: Solution, X: Any, backend: Backend
) -> tuple[Layer, float]:
    """The code g(X Bᵀ) of the centred X, and the factor by which X Bᵀ was scaled.

    This is equation 20 of the ML-FELM paper, or equation 11 if g is left out.
    """
    weights = np.ascontiguousarray(solution.decoder.T)
    bias = -HOST.matmul(solution.input_mean[None], weights)[0]
    layer = Layer(weights, bias, autoencoder.activation if autoencoder.activate else "linear")
    if not isinstance(autoencoder.code_scale, str):
        return layer.scaled(autoencoder.code_scale), float(autoencoder.code_scale)
    # A strong penalty can leave B too small for float32, so it is normalised before it is applied.
    largest = float(np.abs(weights).max()) or 1.0
    layer = layer.scaled(1 / largest)
    linear_code = backend.to_numpy(layer.to_backend(backend).argument(X[:SCALING_ROWS], backend))
    scale = _scale_for_spread(linear_code, CODE_SPREAD, autoencoder.activation)
    return layer.scaled(scale), scale / largest


def _scale_for_spread(preactivations: np.ndarray, spread: float, activation: str) -> float:
    return spread * (ACTIVATIONS[activation].unit or 1.0) / robust_deviation(preactivations)
