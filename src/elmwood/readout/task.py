"""What every part of a model is given to build itself from."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST, Backend, select
from elmwood.data.anchors import draw_anchors
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.features.scaling import LARGEST_INPUT, Scaler
from elmwood.readout.pilot import Examples

# Below this many multiplications, float64 costs less than finding out whether it is needed.
SMALL_WORK = 1e10


def first_backend(precision: str, device: str, rows: Rows, width: int) -> Backend:
    """The backend to start with. Under "auto" a fit may later move up to float64."""
    if precision == "auto":
        n_rows, n_features = rows.X.shape
        small = n_rows * int(width) * (min(n_rows, int(width)) + n_features) <= SMALL_WORK
        precision = "float64" if small else "float32"
    return select(device, precision)


@dataclass(frozen=True)
class Task:
    rows: Rows
    targets: Targets
    anchors: Rows
    scaler: Scaler
    backend: Backend
    rng: np.random.Generator
    verbose: bool

    @staticmethod
    def of(
        rows: Rows, targets: Targets, n_anchors: int, seed: int, backend: Backend, verbose: bool
    ) -> "Task":
        rng = np.random.default_rng(seed)
        anchors = draw_anchors(rows, n_anchors, rng)
        return Task(rows, targets, anchors, Scaler.fit(rows, anchors), backend, rng, verbose)

    def inputs(self, scaled: bool, limit: float = LARGEST_INPUT) -> FeatureMap:
        """The start of a feature map."""
        return FeatureMap(
            (replace(self.scaler, limit=limit) if scaled else self.scaler.identity(),)
        )

    def examples(self, features: FeatureMap) -> Examples:
        """The anchors after `features`, computed on the host so that every device agrees."""
        T = self.targets.expand(self.anchors.y)
        if not self.targets.share_unit:
            spread = T.std(axis=0)
            T = (T - T[0]) / np.where(spread > 0, spread, 1)
        return Examples(features.on(HOST)(self.anchors.X, HOST), T, self.anchors.weight)

    def progress(self, title: str) -> str | None:
        return title if self.verbose else None
