"""Convolution followed by an activation and pooling: its definition, and its CPU kernel.

An image has about twenty times as many filter responses as pooled features. The kernel therefore
works on a few images and filters at a time, so that the responses never leave the cache. These
products are too small for BLAS to parallelise, so Python threads divide the images instead. They
call NumPy's `matmul`, which releases the GIL, unlike SciPy's BLAS.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmwood.backend.threads import allowed_threads, in_threads

# OpenBLAS runs a product of fewer multiplications than this on the calling thread.
SINGLE_THREAD_PRODUCT = 500_000
# The responses and the patches in use at any time take about this much, to stay in cache.
RESPONSE_BYTES = 2**21
PATCH_BYTES = 2**21


@dataclass(frozen=True)
class Convolution:
    """out[a, b, f] = Σᵢⱼ rows[a, i] · columns[b, j] · g(p̂ᵢⱼ · W[:, f] + bias[f])

    pᵢⱼ is the patch at (i, j), flattened by channel, row and column. With a contrast floor ε,
    p̂ = p / √(var p + ε); without one, p̂ = p. The activation g is the square or the ReLU.
    """

    patch: tuple[int, int]
    weights: Any  # (channels · patch height · patch width, n_filters)
    bias: Any
    contrast_floor: float | None
    squared: bool
    rows: Any  # vertical pooling weights, (n_pools, n_positions)
    columns: Any  # horizontal pooling weights, likewise

    @property
    def width(self) -> int:
        return len(self.rows) * len(self.columns) * len(self.bias)

    def converted(self, convert: Any) -> Self:
        names = "weights", "bias", "rows", "columns"
        return replace(self, **{name: convert(getattr(self, name)) for name in names})


def normalize_contrast(patches: np.ndarray, floor: float | None) -> None:
    """Replace each patch p by p̂, in place. `patches` has shape (..., patch size, n_patches)."""
    if floor is not None:
        patch_size = patches.shape[-2]
        mean = np.einsum("...ij->...j", patches) / patch_size
        variance = np.einsum("...ij,...ij->...j", patches, patches) / patch_size - mean * mean
        patches *= 1 / np.sqrt(np.abs(variance) + floor)[..., None, :]


def convolve(images: np.ndarray, convolution: Convolution) -> np.ndarray:
    """The pooled responses to images of shape (n_images, channels, height, width)."""
    pooled = np.empty((len(images), convolution.width), images.dtype)
    patch_bytes = len(convolution.weights) * images[:1, :1].nbytes
    batch = max(1, PATCH_BYTES // patch_bytes)
    if len(images) < 4 * batch:  # Each thread needs two batches to repay its start.
        _convolve_into(pooled, images, convolution, batch)
        return pooled
    n_threads = min(len(images) // (2 * batch), allowed_threads())
    shares = zip(np.array_split(pooled, n_threads), np.array_split(images, n_threads), strict=True)
    in_threads(lambda share: _convolve_into(*share, convolution, batch), shares)
    return pooled


def _convolve_into(
    pooled: np.ndarray, images: np.ndarray, convolution: Convolution, batch: int
) -> None:
    rows, columns, dtype = convolution.rows, convolution.columns, images.dtype
    down, across = rows.shape[1], columns.shape[1]
    # The bias becomes one more row of the weights, and every patch gets a constant 1 to match.
    weights = np.vstack([convolution.weights, convolution.bias])
    patch_size, n_filters = weights.shape
    pooled = pooled.reshape(len(images), len(rows), len(columns), n_filters)
    windows = sliding_window_view(images, convolution.patch, (2, 3)).transpose(0, 1, 4, 5, 2, 3)
    patches = np.ones((min(batch, len(images)), patch_size, down * across), dtype)

    # Each product takes one line of patches and `tile` filters; `group` images go at a time.
    tile = min(n_filters, max(16, SINGLE_THREAD_PRODUCT // (across * patch_size) // 16 * 16))
    tiles = [(f, weights[:, f : f + tile].copy()) for f in range(0, n_filters, tile)]
    group = min(len(patches), max(1, RESPONSE_BYTES // (down * across * tile * dtype.itemsize)))
    scratch = np.empty(group * down * across * tile, dtype)
    zeros = np.zeros(across * tile, dtype)  # `maximum` is five times as slow against a scalar.

    for start in range(0, len(images), batch):
        source, out = windows[start : start + batch], pooled[start : start + batch]
        pixels = patches[: len(source), :-1]
        pixels.reshape(source.shape)[:] = source
        normalize_contrast(pixels, convolution.contrast_floor)
        lines = patches[: len(source)].reshape(-1, patch_size, down, across).transpose(0, 2, 3, 1)
        for f, filters in tiles:
            size = filters.shape[1]
            for i in range(0, len(lines), group):
                n = min(group, len(lines) - i)
                responses = scratch[: n * down * across * size].reshape(n, down, across, size)
                np.matmul(lines[i : i + n], filters, out=responses)
                flat = responses.reshape(n, down, across * size)
                if convolution.squared:
                    np.square(flat, out=flat)
                else:
                    np.maximum(flat, zeros[: across * size], out=flat)
                pooled_across = np.matmul(columns, responses).transpose(0, 2, 1, 3)
                target = out[i : i + n, ..., f : f + size].swapaxes(1, 2)
                np.matmul(rows, pooled_across, out=target)
