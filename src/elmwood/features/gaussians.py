"""Gaussian nodes with a separate width along each input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.features.layers import Layer


def coefficients(centers: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """The coefficients of x, x² and 1 in log h, for each row of centres c and gammas γ."""
    weighted = gamma * centers
    return np.concatenate(
        [2 * weighted, -gamma, -(weighted * centers).sum(1, keepdims=True)], axis=1
    )


@dataclass(frozen=True)
class GaussianLayer(Layer):
    """h(x) = exp(−Σⱼ γⱼ (xⱼ − cⱼ)²) = exp(x W + b − x² Γ), with Γ as the `curvature`."""

    @staticmethod
    def from_centers(centers: np.ndarray, gamma: np.ndarray) -> "GaussianLayer":
        """Build the layer from c and γ, each of shape (width, n_inputs)."""
        terms = coefficients(centers, gamma).T
        return GaussianLayer(terms[: centers.shape[1]], terms[-1], "rbf", gamma.T)

    def argument(self, X: Any, backend: Backend) -> Array:
        Z = backend.project(X, self.weights, self.bias)
        Z -= backend.project(X * X, self.curvature, 0 * self.bias)
        return Z
