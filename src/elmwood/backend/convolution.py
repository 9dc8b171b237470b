"""Filter every patch of an image and pool the responses: the operation, and its CPU kernel.

An image has twenty times as many responses as features. So the kernel takes a few images and
filters at a time, and their responses never leave the cache. Such products are too small for BLAS
to share among its threads, so here threads share the images instead. They call NumPy's `matmul`,
which unlike SciPy's BLAS releases the GIL.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmwood.backend.threads import allowed_threads, in_threads

# OpenBLAS keeps a product of fewer multiplications on the thread that asks for it.
SINGLE_THREAD_PRODUCT = 500_000
RESPONSE_BYTES = 2**21
PATCH_BYTES = 2**21


@dataclass(frozen=True)
class Convolution:
    """out[a, b, f] = Σᵢⱼ rows[a, i] · columns[b, j] · g(p̂ᵢⱼ · W[:, f] + bias[f])

    pᵢⱼ is the patch at (i, j), ordered by channel, line and column. With a contrast floor ε,
    p̂ = p / √(var p + ε); else p̂ = p. g is max(·, 0), or the square.
    """

    patch: tuple[int, int]
    weights: Any  # (channels · patch height · patch width, n_filters)
    bias: Any
    contrast_floor: float | None
    squared: bool
    rows: Any  # (pools down, positions down)
    columns: Any  # (pools across, positions across)

    @property
    def width(self) -> int:
        return len(self.rows) * len(self.columns) * len(self.bias)

    def converted(self, convert: Any) -> Self:
        names = "weights", "bias", "rows", "columns"
        return replace(self, **{name: convert(getattr(self, name)) for name in names})


def normalize_contrast(patches: np.ndarray, floor: float | None) -> None:
    """p ← p̂, for patches that run down the last axis but one."""
    if floor is not None:
        n_taps = patches.shape[-2]
        mean = np.einsum("...ij->...j", patches) / n_taps
        variance = np.einsum("...ij,...ij->...j", patches, patches) / n_taps - mean * mean
        patches *= 1 / np.sqrt(np.abs(variance) + floor)[..., None, :]


def convolve(images: np.ndarray, convolution: Convolution) -> np.ndarray:
    """The pooled responses to images of shape (n_images, channels, height, width)."""
    pooled = np.empty((len(images), convolution.width), images.dtype)
    patch_bytes = len(convolution.weights) * images[:1, :1].nbytes
    batch = max(1, PATCH_BYTES // patch_bytes)
    n_threads = min(len(images) // (2 * batch), allowed_threads()) if len(images) > batch else 1
    if n_threads <= 1:
        _convolve_into(pooled, images, convolution, batch)
        return pooled
    shares = zip(np.array_split(pooled, n_threads), np.array_split(images, n_threads), strict=True)
    in_threads(lambda share: _convolve_into(*share, convolution, batch), shares)
    return pooled


def _convolve_into(
    pooled: np.ndarray, images: np.ndarray, convolution: Convolution, batch: int
) -> None:
    rows, columns, dtype = convolution.rows, convolution.columns, images.dtype
    down, across = rows.shape[1], columns.shape[1]
    # The bias is one more tap, under which every patch holds a one.
    weights = np.vstack([convolution.weights, convolution.bias])
    n_taps, n_filters = weights.shape
    pooled = pooled.reshape(len(images), len(rows), len(columns), n_filters)
    windows = sliding_window_view(images, convolution.patch, (2, 3)).transpose(0, 1, 4, 5, 2, 3)
    patches = np.ones((min(batch, len(images)), n_taps, down * across), dtype)

    tile = min(n_filters, max(16, SINGLE_THREAD_PRODUCT // (across * n_taps) // 16 * 16))
    tiles = [(f, weights[:, f : f + tile].copy()) for f in range(0, n_filters, tile)]
    group = min(len(patches), max(1, RESPONSE_BYTES // (down * across * tile * dtype.itemsize)))
    scratch = np.empty(group * down * across * tile, dtype)
    zeros = np.zeros(across * tile, dtype)  # `maximum` is five times as slow against a scalar.

    for start in range(0, len(images), batch):
        source, out = windows[start : start + batch], pooled[start : start + batch]
        taps = patches[: len(source), :-1]
        taps.reshape(source.shape)[:] = source
        normalize_contrast(taps, convolution.contrast_floor)
        lines = patches[: len(source)].reshape(-1, n_taps, down, across).transpose(0, 2, 3, 1)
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
                halfway = np.matmul(columns, responses).transpose(0, 2, 1, 3)
                np.matmul(rows, halfway, out=out[i : i + n, ..., f : f + size].swapaxes(1, 2))
