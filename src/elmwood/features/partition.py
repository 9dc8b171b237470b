"""Cut the input space into regions that hold about equally many rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.backend import HOST, Array, Backend


@dataclass(frozen=True)
class Partition:
    """A step that one-hot encodes the region of each row. Regions are bounded by hyperplanes."""

    normals: Array  # (n_inputs, n_cuts)
    bias: Array
    sides: Array  # (n_cuts, n_regions): ±1 for the side on which a region lies, or 0

    @property
    def width(self) -> int:
        return int(self.sides.shape[1])

    def to_backend(self, backend: Backend) -> Self:
        return replace(self, **{name: backend.asarray(part) for name, part in vars(self).items()})

    def __call__(self, X: Any, backend: Backend) -> Array:
        signs = backend.clip(backend.project(X, self.normals, self.bias) * 1e20, -1, 1)
        # A region scores 1, less 2 for each of its cuts that has the row on the other side.
        return backend.clip(backend.project(signs, self.sides, 1 - abs(self.sides).sum(0)), 0, 1)

    @staticmethod
    def fit(Z: np.ndarray, n_regions: int) -> "Partition":
        """Split the rows recursively, each time along their first principal component."""
        normals, bias, sides = [], [], []
        pending = [(Z, 0, n_regions)]
        while pending:
            rows, first, stop = pending.pop()
            if stop - first < 2:
                continue
            middle = (first + stop) // 2
            normal, threshold = _cut(rows if len(rows) else Z, (middle - first) / (stop - first))
            normals.append(normal)
            bias.append(-threshold)
            sides.append(np.repeat([0, -1, 1, 0], np.diff([0, first, middle, stop, n_regions])))
            above = np.einsum("ij,j->i", rows, normal) > threshold
            pending += [(rows[~above], first, middle), (rows[above], middle, stop)]
        return Partition(np.column_stack(normals), np.array(bias), np.array(sides, float))


def _cut(Z: np.ndarray, share: float) -> tuple[np.ndarray, float]:
    """The normal and the threshold of a hyperplane that has this share of the rows below it."""
    centred = Z - Z.mean(axis=0)
    normal = np.random.default_rng(0).standard_normal((Z.shape[1], 1))
    for _ in range(8):  # power iteration
        product = HOST.matmul(centred.T, HOST.matmul(centred, normal))
        normal = product / np.abs(product).max() if product.any() else normal
    positions = np.sort(HOST.matmul(Z, normal)[:, 0])
    below = positions[int(share * (len(Z) - 1))]
    beyond = positions[positions > below + 1e-4 * np.ptp(positions)]
    spacing = beyond[0] - below if len(beyond) else 2**0.5
    # The threshold is not halfway, where another value of a discrete column may well lie.
    return normal[:, 0], float(below + 0.382 * spacing)
