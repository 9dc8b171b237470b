"""Gaussian nodes with a width of their own along each input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.features.layers import Layer


def coefficients(centers: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """Of x, x² and 1 in log h, for each row of c and s."""
    pull = sharpness * centers
    return np.concatenate([2 * pull, -sharpness, -(pull * centers).sum(1, keepdims=True)], axis=1)


@dataclass(frozen=True)
class GaussianLayer(Layer):
    """h(x) = exp(−Σⱼ sⱼ (xⱼ − cⱼ)²) = exp(x W + b − x² S), with S as the `curvature`."""

    @staticmethod
    def at(centers: np.ndarray, sharpness: np.ndarray) -> "GaussianLayer":
        """From c and s, each of shape (width, n_inputs)."""
        terms = coefficients(centers, sharpness).T
        return GaussianLayer(terms[: centers.shape[1]], terms[-1], "rbf", sharpness.T)

    def argument(self, X: Any, backend: Backend) -> Array:
        Z = backend.project(X, self.weights, self.bias)
        Z -= backend.project(X * X, self.curvature, 0 * self.bias)
        return Z
