"""Moments from int8 products.

Each hidden output is quantised to one of 255 codes, and the Gram matrix of those integers is exact.
The targets and a constant column are appended, each as two int8 digits, so that the same product
also gives HᵀT and the means.

Quantising with a step s adds noise of variance s² / 12, which acts as a ridge penalty of that size.
We subtract it from the diagonal, and record it in `Moments.noise`, because a smaller penalty than
that has no effect.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from elmwood.backend import Backend
from elmwood.backend.int8_gram import BLOCK_ROWS, STRIP, Int8Gram
from elmwood.backend.linalg import symmetric
from elmwood.backend.runtime import MAX_INT8_TERMS
from elmwood.backend.threads import in_threads
from elmwood.data.moments import Moments
from elmwood.data.rows import Rows, block_slices
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.quantization.grid import BASE, MAX_TWO_DIGITS, QuantizationGrid

# Fewer rows do not repay the work of turning integer sums into moments.
MIN_ROWS = 1024
# The range of a grid is measured on this many rows.
RANGE_ROWS = 1024


def should_use_int8(backend: Backend, n_rows: int, width: int, n_targets: int) -> bool:
    """Whether int8 is allowed and faster than float32. A target costs as much as two nodes."""
    is_large = n_rows >= MIN_ROWS and 4 * n_targets <= width
    return backend.precision == "int8" and is_large and backend.has_int8_products


class Int8Accumulator:
    """Sums the rows that can be quantised. The mask `left_over` then holds the others.

    `features` must already be on the backend.
    """

    def __init__(
        self, rows: Rows, features: FeatureMap, targets: Targets, backend: Backend
    ) -> None:
        self._rows, self._targets, self._backend = rows, targets, backend
        self._features = features
        self.left_over = rows.weight > 0
        counted = np.flatnonzero(self.left_over)
        size = min(RANGE_ROWS, len(counted))
        sample = rows[np.sort(np.random.default_rng(0).choice(counted, size, replace=False))]
        self._grid = QuantizationGrid.for_features(features, sample.X, backend)
        self._target_grid = QuantizationGrid.for_targets(
            targets.expand(sample.y), targets.is_classification
        )

    def moments(self, progress: str | None) -> Iterator[Moments]:
        for group in _weight_groups(self._rows.weight):
            max_weight = self._rows.weight[group].max()
            gram = Int8Gram(self._features.width + 2 * (self._targets.n_columns + 1))
            for part in block_slices(len(group), BLOCK_ROWS, progress):
                put = partial(self._put, gram, group[part], max_weight)
                self._backend.for_each_tile(put, len(group[part]), self._features.max_width)
                gram.add_block(len(group[part]))
            if len(summed := group[~self.left_over[group]]):
                yield self._moments(gram.sums, len(summed), float(self._rows.weight[summed].sum()))

    def _put(
        self, gram: Int8Gram, block: np.ndarray, max_weight: float, part: slice, backend: Backend
    ) -> None:
        """Quantise the rows √(w / max_weight) · [h, t, 1]. Rows outside the grids become zero."""
        positions = block[part]
        first, stop = positions[0], positions[-1] + 1
        rows = self._rows[slice(first, stop) if stop - first == len(positions) else positions]
        H, T = self._features(rows.X, backend), np.ones((len(rows), self._targets.n_columns + 1))
        T[:, :-1], T[:, -1] = self._targets.expand(rows.y), MAX_TWO_DIGITS
        outside = self._grid.encode_in_place(H) | self._target_grid.encode_in_place(T[:, :-1])
        self.left_over[positions] = outside
        H[outside], T[outside] = 0, 0
        if rows.weight.min() < max_weight:
            roots = np.sqrt(rows.weight / max_weight)[:, None]
            H *= roots.astype(H.dtype)
            T *= roots
        codes, high = np.zeros((len(H), gram.width), np.int8), np.rint(T / BASE)
        np.rint(H, out=codes[:, : H.shape[1]], casting="unsafe")
        digits = np.hstack([high, np.rint(T - BASE * high)])
        codes[:, H.shape[1] : H.shape[1] + digits.shape[1]] = digits
        gram.put(part, codes)

    def _moments(self, sums: np.ndarray, n_rows: int, weight: float) -> Moments:
        """Convert the Gram matrix of the codes to moments in the original units."""
        width, n_extra = self._features.width, self._targets.n_columns + 1
        digits = slice(width, width + 2 * n_extra)

        def join_digits(values: np.ndarray) -> np.ndarray:
            return float(BASE) * values[:n_extra] + values[n_extra:]

        corner = symmetric(sums[digits, digits])
        with_nodes, with_targets = (
            join_digits(sums[digits, :width]),
            join_digits(join_digits(corner).T),
        )
        count = with_targets[-1, -1] / MAX_TWO_DIGITS**2
        mean, target_mean = (
            totals / (MAX_TWO_DIGITS * count) for totals in (with_nodes[-1], with_targets[-1, :-1])
        )
        step = np.broadcast_to(self._grid.step, width).astype(np.float64)
        target_step = self._target_grid.step
        covariance = np.zeros((width, width), np.float32)

        def convert(part: slice) -> None:
            lower = slice(min(part.stop, width))
            strip = sums[:width][part, lower] / count
            strip -= mean[part, None] * mean[lower]
            strip *= step[part, None]
            np.multiply(strip, step[lower], out=covariance[part, lower], casting="same_kind")

        in_threads(convert, block_slices(width, STRIP // 8))
        noise = step**2 / 12 * (n_rows / count)
        # A node with wider steps than most keeps the rest of its noise, as a further penalty.
        covariance.flat[:: width + 1] -= np.minimum(noise, np.median(noise))
        cross = with_nodes[:-1].T / count - np.outer(mean, target_mean)
        variance = (with_targets.diagonal()[:-1] / count - target_mean**2).clip(0)
        return Moments(
            weight,
            self._grid.center + step * mean,
            self._target_grid.center + target_step * target_mean,
            covariance,
            cross * step[:, None] * target_step,
            variance * target_step**2,
            noise,
        )


def _weight_groups(weight: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of rows with weights within a factor of two, each small enough for an int32 sum.

    A row is scaled by the root of its weight, so a much lighter one would use few codes.
    """
    for slab in block_slices(len(weight), 8 * MAX_INT8_TERMS):
        octaves, counts = np.frexp(weight[slab])[1], weight[slab] > 0
        for octave in np.unique(octaves):
            alike = slab.start + np.flatnonzero((octaves == octave) & counts)
            if len(alike) >= MIN_ROWS:
                yield from np.array_split(alike, -(-len(alike) // MAX_INT8_TERMS))
