"""An exact kernel ELM, which learns further rows by extending its factorisation (KI-ELM)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend import Backend
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.kernels import Kernel, as_centers
from elmwood.features.layers import FeatureMap
from elmwood.features.scaling import typical
from elmwood.features.waking import wake_columns
from elmwood.models.batches import gathered
from elmwood.models.predictor import Predictor
from elmwood.readout.kernel.exact import ExactSystem, Points, least_shift, relative_error
from elmwood.readout.kernel.factor import PANEL_ROWS, GrowingFactor
from elmwood.readout.repeats import Folds
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash, RowSample
from elmwood.readout.systems import Readout
from elmwood.readout.unseen import Unseen
from elmwood.stored import stored

# No rounding explains a failure at this many times the expected floor.
MOST_RAISE = 1e6


@stored
@dataclass(frozen=True)
class ExactNetwork:
    inputs: FeatureMap
    precision: str
    choices: dict[str, Any]
    row_hash: RowHash
    batches: tuple[Rows, ...]  # every row, for when the model must be built anew
    input_hashes: np.ndarray
    system: ExactSystem
    intercept: bool
    readout: Readout
    scored: Unseen  # the latest rows, each left out when it came
    rounding_limited: bool
    unseen: Unseen | None = None  # as in `Draft`

    @staticmethod
    def of(
        sample: RowSample,
        inputs: FeatureMap,
        kernel: Kernel,
        alpha: float,
        intercept: bool,
        row_hash: RowHash,
        targets: Targets,
        backend: Backend,
        progress: str | None,
    ) -> "ExactNetwork":
        """The network of a complete sample."""
        batch = _Batch.of(sample, inputs, targets, backend)
        floor = least_shift(batch.points, kernel, backend.dtype)
        system = ExactSystem(kernel, batch.points, alpha, floor, GrowingFactor())
        fit = _factorized(system, backend, progress).solve(backend, intercept, targets.share_unit)
        scored = batch.unseen(fit.residuals(), np.ones(len(batch.points), bool))
        error = relative_error(scored.residuals, fit.readout.unit, scored.weight)
        return ExactNetwork(
            inputs,
            backend.dtype.name,
            {},
            row_hash,
            (sample.rows,),
            batch.input_hashes,
            fit.system.at_rest(backend),
            intercept,
            fit.readout,
            scored,
            fit.rounding_limited(error),
        )

    def extended(
        self, rows: Rows, targets: Targets, seed: int, backend: Backend, progress: str | None
    ) -> "ExactNetwork":
        inputs = wake_columns(self.inputs, rows, seed, gain_only=True)
        sample = RowSample.of(rows, self.row_hash, len(rows))
        batch = _Batch.of(sample, inputs, targets, backend)
        system = _factorized(self.system.including(batch.points), backend, progress)
        fit = system.solve(backend, self.intercept, targets.share_unit)
        # An earlier copy of a row would vouch for it.
        fresh = batch.unseen(fit.residuals(), ~np.isin(batch.input_hashes, self.input_hashes))
        return replace(
            self,
            inputs=inputs,
            batches=gathered(self.batches, sample.rows),
            input_hashes=np.concatenate([self.input_hashes, batch.input_hashes]),
            system=system.at_rest(backend),
            readout=fit.readout,
            scored=fresh.then(self.scored, PANEL_ROWS),
        )

    def solve(
        self, targets: Targets, backend: Backend, alpha: float | str, intercept: bool
    ) -> RidgeFit:
        """The fit that came with the factorisation, which fixes the penalty."""
        system, scored = self.system, self.scored
        used = max(system.alpha, system.floor * typical(system.points.weight))
        error = relative_error(scored.residuals, self.readout.unit, scored.weight)
        path = np.array([[used, error]])
        return RidgeFit(self.readout, used, error, scored.residuals, path, self.rounding_limited)

    def predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        features, choices = self.inputs.then(self.system.layer), self.choices | fit.choices
        unseen = self.unseen or self.scored
        return Predictor.of(features, fit.readout, self.precision, choices, unseen, targets)


@dataclass(frozen=True)
class _Batch:
    """A sample's rows, with equal inputs pooled into points. The first rows come last."""

    points: Points
    input_hashes: np.ndarray
    T: np.ndarray  # of each row
    weight: np.ndarray
    fold: np.ndarray  # each row's point, counted from the last

    @staticmethod
    def of(sample: RowSample, inputs: FeatureMap, targets: Targets, backend: Backend) -> "_Batch":
        rows, folds = sample.rows, sample.folds
        T, first = targets.expand(rows.y), rows[folds.first[::-1]]
        pooled_T, weight = folds.pooled(T, rows.weight)
        Z = as_centers(inputs, first.X, backend.dtype)
        points = Points(Z, pooled_T[::-1], weight[::-1], folds.left_out[::-1])
        return _Batch(points, folds.input_hashes[::-1], T, rows.weight, folds.fold)

    def unseen(self, residuals: np.ndarray, wanted: np.ndarray) -> Unseen:
        """The rows of the last points, given those points' residuals."""
        rows = np.flatnonzero((self.fold < len(residuals)) & wanted[-1 - self.fold])
        last = -1 - self.fold[rows]
        deviations = self.T[rows] - self.points.T[last]
        return Unseen(self.T[rows], residuals[last] + deviations, self.weight[rows])


def _factorized(system: ExactSystem, backend: Backend, progress: str | None) -> ExactSystem:
    """Factorise, and where rounding defeats that, start again with more on the diagonal."""
    most = MOST_RAISE * least_shift(system.points, system.kernel, backend.dtype)
    while (factorized := system.factorized(backend, progress)) is None:
        if system.floor > most:
            raise ValueError(
                "The kernel matrix is not positive semi-definite. Use a valid kernel (a polynomial "
                "one needs coef0 ≥ 0), or a larger alpha."
            )
        floor = max(10 * system.floor, min(2 * system.shifts.min(), most))
        system = replace(system, floor=floor, factor=GrowingFactor())
    return factorized
