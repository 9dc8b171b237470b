"""The rows on which a kernel's settings are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from elmwood.backend import HOST
from elmwood.data.targets import Targets
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.readout.descent import descend
from elmwood.readout.kernel.exact import Points
from elmwood.readout.kernel.search import GAMMA_STEP, Split
from elmwood.readout.kernel.source import Source
from elmwood.readout.pilot import Examples, fit_pilot
from elmwood.readout.unseen import Unseen

# A fitted metric is judged on a quarter of the points, and on further quarters up to this many.
HELD_OUT_ROWS = 1024
N_FOLDS = 4


@dataclass(frozen=True)
class KernelPilot:
    points: Points  # with targets in units that make errors comparable
    T: np.ndarray  # as the user gave them
    unit: np.ndarray

    @staticmethod
    def of(source: Source, inputs: FeatureMap, part: slice) -> "KernelPilot":
        points = source.points(inputs, part, HOST.dtype)
        weight = points.weight * source.stands_for(part.stop)[source.folds.first[part]]
        unit = comparable_unit(points.T, source.targets)
        return KernelPilot(replace(points, T=points.T / unit, weight=weight), points.T, unit)

    def held_out(self) -> list[np.ndarray]:
        n_points = len(self.points)
        n_folds = min(N_FOLDS, -(-HELD_OUT_ROWS * N_FOLDS // n_points))
        return [np.arange(fold, n_points, N_FOLDS) for fold in range(n_folds)]

    def splits(self) -> list[Split]:
        points = replace(self.points, Z=HOST.asarray(self.points.Z))
        everything = np.arange(len(points))
        return [
            Split(points[np.delete(everything, held)], points[held]) for held in self.held_out()
        ]

    def unseen(self, residuals: Sequence[np.ndarray]) -> Unseen:
        """From the residuals of each of the `splits`."""
        held = np.concatenate(self.held_out())
        return Unseen(self.T[held], np.concatenate(residuals) * self.unit, self.points.weight[held])


def comparable_unit(T: np.ndarray, targets: Targets) -> np.ndarray:
    spread = T.std(axis=0) * (not targets.share_unit)
    return np.where(spread > 0, spread, 1)


def widen_for_centers(points: Points, kernel: Kernel, n_centers: int) -> Kernel:
    """The best γ for so few centres, each of which must reach further than in an exact fit."""
    examples, centers = Examples(points.Z, points.T, points.weight), points.Z[:n_centers]

    def at(step: int) -> Kernel:
        return replace(kernel, gamma=kernel.gamma * GAMMA_STEP**step)

    @cache
    def error(step: int) -> float:
        return fit_pilot(at(step).at(centers)(points.Z, HOST), examples, "auto", HOST)[0].error

    return at(descend(error, 0, -2 if kernel.form == "laplace" else -10, 0, tolerance=0.005))
