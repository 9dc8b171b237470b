"""What every part of a model is given to build itself from."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST, Backend, select
from elmwood.data.anchors import draw_anchors
from elmwood.data.rows import Rows, gaps_in, has_gaps
from elmwood.data.targets import Targets
from elmwood.features.filling import LARGEST_VALUE, Filler
from elmwood.features.inputs import Inputs
from elmwood.features.layers import FeatureMap
from elmwood.features.scaling import LARGEST_INPUT, Scaler, typical
from elmwood.readout.marking import MARK, choose_marks
from elmwood.readout.pilot import Examples, has_one_class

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
    filler: Filler
    marked: np.ndarray  # the columns whose gaps get a mark
    backend: Backend
    rng: np.random.Generator
    verbose: bool

    @staticmethod
    def of(
        rows: Rows, targets: Targets, n_anchors: int, seed: int, backend: Backend, verbose: bool
    ) -> "Task":
        rng = np.random.default_rng(seed)
        anchors = draw_anchors(rows, n_anchors, rng)
        scaler = Scaler.fit(rows, anchors)
        filler = Filler.fit(rows, anchors, scaler)
        task = Task(rows, targets, anchors, scaler, filler, np.empty(0, int), backend, rng, verbose)
        if not has_gaps(anchors.X):
            return task
        filled = task.examples(task.inputs(True, LARGEST_VALUE))
        marked = choose_marks(filled, gaps_in(anchors.X), has_one_class(targets))
        return replace(task, marked=marked)

    def inputs(self, scaled: bool, limit: float = LARGEST_INPUT, marks: bool = True) -> FeatureMap:
        """The start of a feature map. Without `marks`, it is as wide as the raw rows."""
        marked = self.marked if marks else self.marked[:0]
        if scaled:
            scaler, mark = replace(self.scaler, limit=limit), MARK
        else:
            scaler, mark = self.scaler.identity(), min(MARK / typical(self.scaler.gain), limit)
        return FeatureMap((Inputs(scaler, self.filler, marked, mark),))

    def examples(self, features: FeatureMap) -> Examples:
        """The anchors after `features`, computed on the host so that every device agrees."""
        T = self.targets.expand(self.anchors.y)
        if not self.targets.share_unit:
            spread = T.std(axis=0)
            T = (T - T[0]) / np.where(spread > 0, spread, 1)
        return Examples(features.on(HOST)(self.anchors.X, HOST), T, self.anchors.weight)

    def progress(self, title: str) -> str | None:
        return title if self.verbose else None
