"""An exact kernel ELM, which learns further rows by extending its factorisation (KI-ELM)."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import Backend
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import ExactFit, ExactSystem, least_shift
from elmwood.kernel.factor import PANEL_ROWS, GrowingFactor
from elmwood.kernel.source import Source
from elmwood.predictor import Predictor
from elmwood.preprocessing.scaling import typical
from elmwood.ridge.sample import RowHash
from elmwood.ridge.solve import RidgeFit
from elmwood.ridge.systems import Readout
from elmwood.stored import stored
from elmwood.streaming.batches import gathered
from elmwood.streaming.new_columns import wake_columns
from elmwood.uncertainty.residuals import Unseen

# No rounding explains a failure at this many times the expected floor.
MOST_RAISE = 1e6
REVERSED = slice(None, None, -1)


@stored
@dataclass(frozen=True)
class ExactNetwork:
    inputs: FeatureMap
    precision: str
    row_hash: RowHash
    batches: tuple[Rows, ...]  # every row, for when the model must be built anew
    keys: np.ndarray  # their hashes
    system: ExactSystem
    intercept: bool
    readout: Readout
    scored: Unseen  # the latest rows, each left out when it came
    rounding_limited: bool
    unseen: Unseen | None = None  # as in `Draft`

    @staticmethod
    def of(
        source: Source,
        inputs: FeatureMap,
        kernel: Kernel,
        alpha: float,
        intercept: bool,
        backend: Backend,
        progress: str | None,
    ) -> "ExactNetwork":
        """The network of a source whose sample is complete."""
        sample, targets = source.sample, source.targets
        points = source.points(inputs, REVERSED, backend.dtype)
        floor = least_shift(points, kernel, backend.dtype)
        system = ExactSystem(kernel, points, alpha, floor, GrowingFactor())
        fit = _factorized(system, backend, progress).solve(backend, intercept, targets.share_unit)
        scored = _scored(source, fit, np.ones(len(sample.rows), bool))
        error = scored.error(fit.readout.unit)
        return ExactNetwork(
            inputs,
            backend.dtype.name,
            source.row_hash,
            (sample.rows,),
            sample.keys,
            fit.system.at_rest(backend),
            intercept,
            fit.readout,
            scored,
            fit.rounding_limited(error),
        )

    @property
    def features(self) -> FeatureMap:
        return self.inputs.then(self.system.layer)

    @property
    def n_rows(self) -> int:
        return len(self.system.points)

    def extended(
        self, rows: Rows, targets: Targets, seed: int, backend: Backend, progress: str | None
    ) -> "ExactNetwork":
        inputs = wake_columns(self.inputs, rows, seed)
        source = Source.of(rows, targets, self.row_hash, len(rows))
        sample, points = source.sample, source.points(inputs, REVERSED, backend.dtype)
        system = _factorized(self.system.including(points), backend, progress)
        fit = system.solve(backend, self.intercept, targets.share_unit)
        # An earlier copy of a row would vouch for it.
        fresh = _scored(source, fit, ~np.isin(sample.keys, self.keys))
        return replace(
            self,
            inputs=inputs,
            batches=gathered(self.batches, sample.rows),
            keys=np.concatenate([self.keys, sample.keys]),
            system=system.at_rest(backend),
            readout=fit.readout,
            scored=fresh.then(self.scored, PANEL_ROWS),
        )

    def without_factor(self) -> "ExactNetwork":
        """Far smaller. The next rows then cost a whole factorisation."""
        return replace(self, system=replace(self.system, factor=GrowingFactor()))

    def solve(
        self, targets: Targets, backend: Backend, alpha: float | str, intercept: bool
    ) -> RidgeFit:
        """The fit that came with the factorisation, which fixes the penalty."""
        # A class may have come whose rows all had weight zero.
        readout = self.readout.widened(targets.n_columns)
        system, scored = self.system, self.scored.widened(targets.n_columns)
        used = max(system.alpha, system.floor * typical(system.points.weight))
        error = scored.error(readout.unit)
        path = np.array([[used, error]])
        return RidgeFit(readout, used, error, scored.residuals, path, self.rounding_limited)

    def predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        unseen = self.unseen or self.scored
        return Predictor.of(
            self.features, fit.readout, self.precision, fit.choices(self.unseen), unseen, targets
        )


def _scored(source: Source, fit: ExactFit, wanted: np.ndarray) -> Unseen:
    """The source's points entered in reverse, so the last panel holds its first."""
    scores = fit.system.points.T[fit.scored] - fit.residuals()
    return source.unseen(scores[::-1][: source.n_points], wanted)


def _factorized(system: ExactSystem, backend: Backend, progress: str | None) -> ExactSystem:
    """Factorise, and where rounding defeats that, start again with more on the diagonal."""
    most = MOST_RAISE * least_shift(system.points, system.kernel, backend.dtype)
    while (factorized := system.factorized(backend, progress)) is None:
        if system.floor > most:
            raise ValueError(
                "The kernel matrix is not positive semi-definite. Use a valid kernel, or a larger "
                "alpha."
            )
        floor = max(10 * system.floor, min(2 * system.shifts.min(), most))
        system = replace(system, floor=floor, factor=GrowingFactor())
    return factorized
