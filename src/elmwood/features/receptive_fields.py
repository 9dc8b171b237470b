"""Local receptive fields: small filters at every position of an image, pooled over a grid."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.backend.convolution import Convolution

# A pool is a Gaussian window, whose standard deviation is this share of the pools' spacing.
POOL_WIDTH = 0.6
# Added before taking roots, whose infinite slope at zero would amplify rounding error.
ROOT_FLOOR = 0.01


@dataclass(frozen=True)
class ReceptiveFields:
    """h = (pooled + floor)^(1/4) of rectified responses, or ^(1/2) of squared ones."""

    # The input column of each pixel, as (channels, height, width). Repeating columns pads the
    # image, and reordering them shifts or flips it.
    pixels: np.ndarray
    convolution: Convolution

    @property
    def width(self) -> int:
        return self.convolution.width

    @property
    def n_roots(self) -> int:
        return 1 if self.convolution.squared else 2

    def to_backend(self, backend: Backend) -> Self:
        return replace(self, convolution=self.convolution.converted(backend.asarray))

    def __call__(self, X: Any, backend: Backend) -> Array:
        H = backend.convolve(backend.take(backend.asarray(X), self.pixels), self.convolution)
        H += ROOT_FLOOR
        for _ in range(self.n_roots):
            backend.apply("sqrt", H)
        return H


def pooling_weights(n_positions: int, n_pools: int) -> np.ndarray:
    """Overlapping windows that cover one axis evenly, each with a total weight of one."""
    spacing = n_positions / n_pools
    centers = (np.arange(n_pools) + 0.5) * spacing - 0.5
    weights = np.exp(
        -0.5 * ((np.arange(n_positions) - centers[:, None]) / (POOL_WIDTH * spacing)) ** 2
    )
    weights[weights < 1e-3] = 0  # Their products could be subnormal, which is very slow.
    return weights / weights.sum(axis=1, keepdims=True)


def shift_and_pad(
    pixels: np.ndarray, margins: tuple[int, int], shift: tuple[int, int]
) -> np.ndarray:
    """Shift an image and add margins, repeating the pixels at its edges."""
    lines, columns = (
        (np.arange(-margin, side + margin) - moved).clip(0, side - 1)
        for side, margin, moved in zip(pixels.shape[1:], margins, shift, strict=True)
    )
    return np.ascontiguousarray(pixels[:, lines[:, None], columns])
