"""The bounds of a problem, and the map between them and the unit cube that methods search."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
BoundsLike: TypeAlias = Sequence[Sequence[float]] | NDArray[Any] | Bounds


class Box:
    """Finite bounds: x = lower + width · u, for u in the unit cube."""

    def __init__(self, bounds: BoundsLike) -> None:
        self.lower, self.upper = _as_pairs(bounds).T.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            self.width = self.upper - self.lower
        self._refuse(~np.isfinite(self.width), "is not finite", "give a range of finite width")
        self._refuse(self.width < 0, "is reversed", "put the lower bound first")

    def from_unit(self, unit: Floats) -> Floats:
        points = unit * self.width
        points += self.lower
        # Rounding can carry lower + width past upper.
        return np.minimum(points, self.upper, out=points)

    def to_unit(self, points: ArrayLike) -> Floats:
        return (np.asarray(points) - self.lower) / np.where(self.width > 0, self.width, np.inf)

    def _refuse(self, faulty: NDArray[np.bool_], fault: str, remedy: str) -> None:
        if faulty.any():
            dim = faulty.argmax()
            raise ValueError(
                f"bounds[{dim}] = ({self.lower[dim]}, {self.upper[dim]}) {fault}; {remedy}."
            )


def _as_pairs(bounds: BoundsLike) -> Floats:
    if isinstance(bounds, Bounds):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    expected = "bounds must hold one (lower, upper) pair of numbers for each dimension"
    try:
        pairs = np.asarray(bounds, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}, such as [(0, 1), (-5, 5)]: {error}") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) == 0:
        raise ValueError(f"{expected}, such as [(0, 1), (-5, 5)], but has shape {pairs.shape}.")
    return pairs
