"""Moments from 8-bit products.

Each hidden output is rounded to one of 255 levels, and the Gram matrix of those whole numbers is
exact. The targets and the intercept ride along as further columns, with two bytes each.

Rounding to a step s adds noise of variance s² / 12, which acts as a ridge penalty of that size. It
is taken off the diagonal again and noted in `Moments.noise`, since a smaller penalty is lost in it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from elmwood.backend import Backend
from elmwood.backend.int8_gram import BLOCK_ROWS, STRIP, Int8Gram
from elmwood.backend.linalg import symmetric
from elmwood.backend.runtime import MAX_BYTE_TERMS
from elmwood.backend.threads import in_threads
from elmwood.data.moments import Moments
from elmwood.data.rows import Rows, block_slices
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.quantization.grid import BASE, TWO_BYTES, QuantizationGrid

# Fewer rows do not repay the work of turning whole numbers into moments.
MIN_ROWS = 1024
# Ranges are measured on this many rows.
RANGE_ROWS = 1024


def suits_bytes(backend: Backend, n_rows: int, width: int, n_targets: int) -> bool:
    """Whether 8-bit products are the quicker ones. A target costs as much as two nodes."""
    is_large = n_rows >= MIN_ROWS and 4 * n_targets <= width
    return backend.precision == "int8" and is_large and backend.has_int8_products


class Int8Accumulator:
    """Sums the rows that suit 8 bits, and marks the others in `left_over`. Call `on` first."""

    def __init__(
        self, rows: Rows, features: FeatureMap, targets: Targets, backend: Backend
    ) -> None:
        self._rows, self._targets, self._backend = rows, targets, backend
        self._features = features
        self.left_over = rows.weight > 0
        counted = np.flatnonzero(self.left_over)
        size = min(RANGE_ROWS, len(counted))
        some = rows[np.sort(np.random.default_rng(0).choice(counted, size, replace=False))]
        self._levels = QuantizationGrid.of_features(features, some.X, backend)
        self._target_levels = QuantizationGrid.of_targets(
            targets.expand(some.y), targets.is_classification
        )

    def moments(self, progress: str | None) -> Iterator[Moments]:
        for run in _runs(self._rows.weight):
            heaviest = self._rows.weight[run].max()
            gram = Int8Gram(self._features.width + 2 * (self._targets.n_columns + 1))
            for part in block_slices(len(run), BLOCK_ROWS, progress):
                put = partial(self._put, gram, run[part], heaviest)
                self._backend.share_rows(put, len(run[part]), self._features.widest)
                gram.add_block(len(run[part]))
            if len(summed := run[~self.left_over[run]]):
                yield self._moments(gram.sums, len(summed), float(self._rows.weight[summed].sum()))

    def _put(
        self, gram: Int8Gram, block: np.ndarray, heaviest: float, part: slice, backend: Backend
    ) -> None:
        """The rows √(w / heaviest) · [h, t, 1], in levels. Those beyond the levels become zero."""
        positions = block[part]
        first, stop = positions[0], positions[-1] + 1
        rows = self._rows[slice(first, stop) if stop - first == len(positions) else positions]
        H, T = self._features(rows.X, backend), np.ones((len(rows), self._targets.n_columns + 1))
        T[:, :-1], T[:, -1] = self._targets.expand(rows.y), TWO_BYTES
        beyond = self._levels.place(H) | self._target_levels.place(T[:, :-1])
        self.left_over[positions] = beyond
        H[beyond], T[beyond] = 0, 0
        if rows.weight.min() < heaviest:
            roots = np.sqrt(rows.weight / heaviest)[:, None]
            H *= roots.astype(H.dtype)
            T *= roots
        codes, high = np.zeros((len(H), gram.width), np.int8), np.rint(T / BASE)
        np.rint(H, out=codes[:, : H.shape[1]], casting="unsafe")
        digits = np.hstack([high, np.rint(T - BASE * high)])
        codes[:, H.shape[1] : H.shape[1] + digits.shape[1]] = digits
        gram.put(part, codes)

    def _moments(self, sums: np.ndarray, n_rows: int, weight: float) -> Moments:
        width, n_extra = self._features.width, self._targets.n_columns + 1
        digits = slice(width, width + 2 * n_extra)

        def joined(values: np.ndarray) -> np.ndarray:
            return float(BASE) * values[:n_extra] + values[n_extra:]

        corner = symmetric(sums[digits, digits])
        with_nodes, with_targets = joined(sums[digits, :width]), joined(joined(corner).T)
        count = with_targets[-1, -1] / TWO_BYTES**2
        mean, target_mean = (
            totals / (TWO_BYTES * count) for totals in (with_nodes[-1], with_targets[-1, :-1])
        )
        step = np.broadcast_to(self._levels.step, width).astype(np.float64)
        target_step = self._target_levels.step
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
            self._levels.center + step * mean,
            self._target_levels.center + target_step * target_mean,
            covariance,
            cross * step[:, None] * target_step,
            variance * target_step**2,
            noise,
        )


def _runs(weight: np.ndarray) -> Iterator[np.ndarray]:
    """Positions of rows whose weights are within a factor of two, as many as an int32 can sum.

    A row is scaled by the root of its weight, so a much lighter one would be left few levels.
    """
    for slab in block_slices(len(weight), 8 * MAX_BYTE_TERMS):
        octaves, counts = np.frexp(weight[slab])[1], weight[slab] > 0
        for octave in np.unique(octaves):
            alike = slab.start + np.flatnonzero((octaves == octave) & counts)
            if len(alike) >= MIN_ROWS:
                yield from np.array_split(alike, -(-len(alike) // MAX_BYTE_TERMS))
