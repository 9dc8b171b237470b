"""Activation functions, all computed in place."""

from collections.abc import Callable
from typing import NamedTuple

from elmwood.backend import Array, Backend


class Activation(NamedTuple):
    apply: Callable[[Array, Backend], Array]
    # The size of input over which the function bends, or None if it is scale-invariant.
    unit: float | None
    bounds: tuple[float, float] | None = None  # the range of its values, if they tend to fill it


def _sigmoid(values: Array, backend: Backend) -> Array:
    """σ(z) = (1 + tanh(z / 2)) / 2, which is several times as fast as the exponential form."""
    values *= 0.5
    backend.apply("tanh", values)
    values += 1
    values *= 0.5
    return values


def _gaussian(values: Array, backend: Backend) -> Array:
    # The lower limit keeps products clear of subnormal numbers, which are very slow.
    return backend.apply("exp", backend.clip(values, -40, 0))


ACTIVATIONS = {
    "tanh": Activation(lambda values, backend: backend.apply("tanh", values), 1.0, (-1, 1)),
    "sigmoid": Activation(_sigmoid, 2.0, (0, 1)),
    "relu": Activation(lambda values, backend: backend.clip(values, 0, None), None),
    "sine": Activation(lambda values, backend: backend.apply("sin", values), 1.0, (-1, 1)),
    "rbf": Activation(_gaussian, 1.0),
    "linear": Activation(lambda values, backend: values, None),
}
# The activations of additive nodes, which compute g(x·w + b).
ADDITIVE = ("tanh", "sigmoid", "relu", "sine")
