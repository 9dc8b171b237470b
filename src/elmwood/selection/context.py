"""What every part of a model is given to build itself from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood.backend import HOST, Backend
from elmwood.backend.threads import QUIET_BLAS
from elmwood.data.rows import Rows, gaps_in, has_gaps
from elmwood.data.subsample import draw_anchors
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.preprocessing.imputation import LARGEST_VALUE, Filler
from elmwood.preprocessing.preprocessor import Inputs
from elmwood.preprocessing.scaling import LARGEST_INPUT, Scaler, typical
from elmwood.ridge.sample import RowHash
from elmwood.selection.missing_indicators import MARK, choose_marks
from elmwood.selection.trial_fit import Examples, fit_pilot, has_one_class

# Far values are kept if a linear fit with them has less than this share of the error without.
CLEAR_TREND = 0.8
MOST_TREND_COLUMNS = 512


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
        with QUIET_BLAS:
            filler = Filler.fit(rows, anchors, scaler)
        task = Task(rows, targets, anchors, scaler, filler, np.empty(0, int), backend, rng, verbose)
        if not has_gaps(anchors.X):
            return task
        filled = task.examples(task.inputs(True, LARGEST_VALUE))
        marked = choose_marks(filled, gaps_in(anchors.X), has_one_class(targets))
        return replace(task, marked=marked)

    def inputs(self, scaled: bool, limit: float = LARGEST_INPUT, marks: bool = True) -> FeatureMap:
        """The start of a feature map. Without `marks`, it is as wide as the raw rows.

        Scaled values are cut off at ± `limit`, unless the targets follow those beyond.
        """
        marked = self.marked if marks else self.marked[:0]
        if scaled:
            scaler, mark = replace(self.scaler, limit=self._widened(limit)), MARK
        else:
            scaler, mark = self.scaler.identity(), min(MARK / typical(self.scaler.gain), limit)
        return FeatureMap((Inputs(scaler, self.filler, marked, mark),))

    def _widened(self, limit: float) -> float:
        """Far values are often faults, but in a skewed column they may carry a trend."""
        is_regression = self.targets.n_columns and not self.targets.share_unit
        if limit >= LARGEST_INPUT or not is_regression or self.scaler.width > MOST_TREND_COLUMNS:
            return limit
        examples = self.examples(self.inputs(True, marks=False))
        if (reach := float(np.abs(examples.Z).max())) <= limit:
            return limit
        whole, cut = (
            fit_pilot(examples.Z.clip(-edge, edge), examples, "auto", HOST)[0].error
            for edge in (reach, limit)
        )
        return min(4 * reach, LARGEST_INPUT) if whole < CLEAR_TREND * cut else limit

    def examples(self, features: FeatureMap, keep_sparse: bool = False) -> Examples:
        """The anchors after `features`, computed in float64 so that every device agrees."""
        backend = self.for_anchors(np.float64) if features.steps[1:] else HOST
        Z = features.on(backend).keeping_sparse(self.anchors.X, backend)
        if not (keep_sparse and sparse.issparse(Z)):
            Z = backend.to_numpy(backend.asarray(Z))
        return Examples.of(Z, self.anchors, self.targets)

    def for_anchors(self, dtype: DTypeLike) -> Backend:
        """Where layers are applied to the anchors. A GPU would fill sparse ones."""
        return (HOST if self.rows.is_sparse else self.backend).with_dtype(dtype)

    def row_hash(self, rng: np.random.Generator) -> RowHash:
        """What orders the rows for a sample, with more room for a class of heavy rows."""
        return RowHash.draw(self.scaler, self.anchors, rng).favouring(self.rows, self.targets)

    def progress(self, title: str) -> str | None:
        return title if self.verbose else None
