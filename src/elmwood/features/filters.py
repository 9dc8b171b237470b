"""Ways to draw convolutional filters.

Each takes patches of the scaled training images, one in each row, and may overwrite them.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmwood.backend import HOST
from elmwood.backend.convolution import normalize_contrast
from elmwood.features.nodes import orthogonal_nodes

# Added to a patch's variance before normalising it, so that flat patches stay flat.
CONTRAST_FLOOR = 0.03
# Whitening adds this multiple of the mean variance to each, so that it does not amplify noise.
WHITENING_FLOOR = 2.0
# Each filter is chosen among this many patches.
CANDIDATES = 16
# Zero-mean filters are blind to brightness, so one filter in this many keeps its mean.
BRIGHTNESS_EVERY = 10
# Patches with fewer values than this have little shape, and all their filters keep the mean.
MIN_PATCH_SIZE = 9


class Filters(NamedTuple):
    weights: np.ndarray  # (patch size, n_filters)
    bias: np.ndarray
    contrast_floor: float | None


def patch_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> Filters:
    """Whitened training patches, chosen to be as different from one another as possible."""
    normalize_contrast(patches.T, CONTRAST_FLOOR)
    n_bright = count if patches.shape[1] < MIN_PATCH_SIZE else -(-count // BRIGHTNESS_EVERY)
    bright, bias = _brightness_filters(patches, n_bright, rng)
    shapes = _shape_filters(patches - patches.mean(axis=1, keepdims=True), count - n_bright, rng)
    return Filters(np.hstack([bright, shapes]), np.pad(bias, (0, count - n_bright)), CONTRAST_FLOOR)


def orthogonal_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> Filters:
    """Random orthogonal filters, with no bias and no contrast normalisation, as in ELM-LRF."""
    weights = orthogonal_nodes(patches.shape[1], count, "linear", rng).weights
    return Filters(_normalize_responses(weights, patches), np.zeros(count), None)


FILTERS = {"patches": patch_filters, "orthogonal": orthogonal_filters}


def draw_patches(
    images: np.ndarray, patch: tuple[int, int], n_filters: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw enough patches for `n_filters` from images of shape (n, channels, height, width)."""
    windows = sliding_window_view(images, patch, (2, 3)).transpose(0, 2, 3, 1, 4, 5)
    count = max(4096, 3 * CANDIDATES * n_filters)
    image, line, column = (rng.integers(size, size=count) for size in windows.shape[:3])
    return windows[image, line, column].reshape(count, -1)


def _brightness_filters(
    patches: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Filters that point from one patch to another, with a threshold somewhere between them."""
    start, end = patches[rng.integers(len(patches), size=(2, count))]
    directions = end - start + rng.normal(0, 0.05, start.shape)
    directions /= np.sqrt(HOST.squared_norms(directions))[:, None]
    weights = _normalize_responses(directions.T, patches - patches.mean(axis=0))
    threshold = start + rng.random((count, 1)) * (end - start)
    return weights, -np.einsum("ij,ji->i", threshold, weights)


def _shape_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Zero-mean filters, by farthest-point sampling among whitened zero-mean patches."""
    if not count:
        return np.empty((patches.shape[1], 0))
    variances, axes = HOST.eigh(HOST.gram(patches) / len(patches))
    gains = 1 / np.sqrt(variances + WHITENING_FLOOR * variances.mean() + 1e-12)
    whitening = HOST.matmul(axes * gains, axes.T)
    white = HOST.matmul(patches, whitening)
    # Flat patches are rarely drawn. A little noise separates equal ones, as in binary images.
    contrast = np.sqrt(HOST.squared_norms(white)) + 1e-6
    candidates = white[rng.choice(len(white), CANDIDATES * count, p=contrast / contrast.sum())]
    candidates += rng.normal(0, 0.01, candidates.shape)
    candidates -= candidates.mean(axis=1, keepdims=True)
    candidates /= np.sqrt(HOST.squared_norms(candidates))[:, None]
    chosen, similarity = [0], np.full(len(candidates), -np.inf)
    while len(chosen) < count:
        np.maximum(
            similarity, HOST.matmul(candidates[chosen[-1:]], candidates.T)[0], out=similarity
        )
        chosen.append(int(similarity.argmin()))
    weights = HOST.matmul(whitening, candidates[chosen].T)
    return _normalize_responses(weights, patches)


def _normalize_responses(weights: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Scale the filters so that their root-mean-square response to the patches is 1."""
    size = float(np.sqrt(np.square(HOST.matmul(patches[:4096], weights)).mean()))
    return weights / (size if size > 1e-6 else np.abs(weights).max())
