"""Ways to draw filters. Each is given patches of scaled images, one a row, and may change them."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmwood.backend import HOST
from elmwood.backend.convolution import normalize_contrast
from elmwood.features.nodes import orthogonal_nodes

# Patches flatter than this share of the pixels' variance are not raised to full contrast.
CONTRAST_FLOOR = 0.03
# Whitening leaves alone the directions that vary less than this many times the average one.
WHITENING_FLOOR = 2.0
# Each filter is chosen among this many patches.
CANDIDATES = 16
# Filters without their mean are blind to brightness, so one in this many keeps it.
BRIGHTNESS_EVERY = 10
# Patches with fewer values than this have little shape, and all their filters keep the mean.
MIN_TAPS = 9


class Filters(NamedTuple):
    weights: np.ndarray  # (n_taps, n_filters)
    bias: np.ndarray
    contrast_floor: float | None


def patch_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> Filters:
    """Whitened training patches, as unlike one another as possible."""
    normalize_contrast(patches.T, CONTRAST_FLOOR)
    n_bright = count if patches.shape[1] < MIN_TAPS else -(-count // BRIGHTNESS_EVERY)
    bright, bias = _brightness_filters(patches, n_bright, rng)
    shapes = _shape_filters(patches - patches.mean(axis=1, keepdims=True), count - n_bright, rng)
    return Filters(np.hstack([bright, shapes]), np.pad(bias, (0, count - n_bright)), CONTRAST_FLOOR)


def orthogonal_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> Filters:
    """Gaussian filters made orthogonal, without a bias, on patches as they are."""
    weights = orthogonal_nodes(patches.shape[1], count, "linear", rng).weights
    return Filters(_at_unit_response(weights, patches), np.zeros(count), None)


FILTERS = {"patches": patch_filters, "orthogonal": orthogonal_filters}


def draw_patches(
    images: np.ndarray, patch: tuple[int, int], n_filters: int, rng: np.random.Generator
) -> np.ndarray:
    """Enough patches for these filters, as rows, from (n_images, channels, height, width)."""
    windows = sliding_window_view(images, patch, (2, 3)).transpose(0, 2, 3, 1, 4, 5)
    count = max(4096, 3 * CANDIDATES * n_filters)
    image, line, column = (rng.integers(size, size=count) for size in windows.shape[:3])
    return windows[image, line, column].reshape(count, -1)


def _brightness_filters(
    patches: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each points from one patch toward another, and starts to respond somewhere between."""
    start, end = patches[rng.integers(len(patches), size=(2, count))]
    directions = end - start + rng.normal(0, 0.05, start.shape)
    directions /= np.sqrt(HOST.squared_norms(directions))[:, None]
    weights = _at_unit_response(directions.T, patches - patches.mean(axis=0))
    threshold = start + rng.random((count, 1)) * (end - start)
    return weights, -np.einsum("ij,ji->i", threshold, weights)


def _shape_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Filters that sum to zero, from patches that do."""
    if not count:
        return np.empty((patches.shape[1], 0))
    variances, axes = HOST.eigh(HOST.gram(patches) / len(patches))
    gains = 1 / np.sqrt(variances + WHITENING_FLOOR * variances.mean() + 1e-12)
    whitening = HOST.matmul(axes * gains, axes.T)
    white = HOST.matmul(patches, whitening)
    # Flat patches are passed over. A little noise tells equal ones apart, as in binary images.
    odds = np.sqrt(HOST.squared_norms(white)) + 1e-6
    candidates = white[rng.choice(len(white), CANDIDATES * count, p=odds / odds.sum())]
    candidates += rng.normal(0, 0.01, candidates.shape)
    candidates -= candidates.mean(axis=1, keepdims=True)
    candidates /= np.sqrt(HOST.squared_norms(candidates))[:, None]
    chosen, likeness = [0], np.full(len(candidates), -np.inf)
    while len(chosen) < count:
        np.maximum(likeness, HOST.matmul(candidates[chosen[-1:]], candidates.T)[0], out=likeness)
        chosen.append(int(likeness.argmin()))
    weights = HOST.matmul(whitening, candidates[chosen].T)
    return _at_unit_response(weights, patches)


def _at_unit_response(weights: np.ndarray, patches: np.ndarray) -> np.ndarray:
    size = float(np.sqrt(np.square(HOST.matmul(patches[:4096], weights)).mean()))
    return weights / (size if size > 1e-6 else np.abs(weights).max())
