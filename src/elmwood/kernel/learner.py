"""An exact kernel ELM, which learns further rows by extending its factorisation (KI-ELM)."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from elmwood.backend import Backend, select
from elmwood.backend.linalg import retry_with_jitter
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import ExactFit, ExactSystem, min_jitter
from elmwood.kernel.factor import PANEL_ROWS, GrowingFactor
from elmwood.kernel.sample import KernelSample
from elmwood.predictor import Predictor, Readout, calibrate
from elmwood.preprocessing.scaling import positive_median
from elmwood.ridge.learner import RidgeLearner
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.solve import RidgeSettings
from elmwood.streaming.new_columns import too_few_to_scale, use_new_columns
from elmwood.streaming.stream import append_batch
from elmwood.uncertainty.residuals import OutOfSample

# Rounding cannot explain a failure with a million times the expected jitter.
MAX_RETRIES = 6
# Only the factor's last rows are scored, and the sample's first rows are the ones to score.
REVERSED = slice(None, None, -1)


@dataclass(frozen=True)
class ExactKernelLearner:
    """All that an exact kernel model needs to learn more rows."""

    inputs: FeatureMap
    precision: str
    sampling_key: SamplingKey
    batches: tuple[Rows, ...]  # every row, in case the model must be fitted anew
    keys: np.ndarray  # their sampling keys, by which a duplicate is recognised
    system: ExactSystem
    intercept: bool
    readout: Readout
    scored: OutOfSample  # leave-one-out residuals of the latest rows, from when they arrived
    rounding_limited: bool
    validation: OutOfSample | None = None  # as in `RidgeLearner`

    @staticmethod
    def fit(
        source: KernelSample,
        inputs: FeatureMap,
        kernel: Kernel,
        alpha: float,
        intercept: bool,
        backend: Backend,
        progress: str | None,
    ) -> "ExactKernelLearner":
        """Fit with a centre at every distinct row. The sample must hold all the rows."""
        sample, targets = source.sample, source.targets
        points = source.pooled_rows(inputs, REVERSED, backend.dtype)
        jitter = min_jitter(points, kernel, backend.dtype)
        system = ExactSystem(kernel, points, alpha, jitter, GrowingFactor())
        fit = _factorized(system, backend, progress).solve(
            backend, intercept, targets.is_classification
        )
        scored = _scored(source, fit, np.ones(len(sample.rows), bool))
        error = scored.error(fit.readout.unit)
        return ExactKernelLearner(
            inputs,
            backend.dtype.name,
            source.sampling_key,
            (sample.rows,),
            sample.keys,
            fit.system.stored(backend),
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

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    def should_postpone(self, rows: Rows) -> bool:
        return too_few_to_scale(self.inputs, rows)

    def updated(self, rows: Rows, settings: RidgeSettings) -> "ExactKernelLearner":
        backend, targets = select(settings.device, self.precision), settings.targets
        progress = "rows" if settings.verbose else None
        inputs = use_new_columns(self.inputs, rows, settings.seed)
        source = KernelSample.from_rows(rows, targets, self.sampling_key, len(rows))
        sample, points = source.sample, source.pooled_rows(inputs, REVERSED, backend.dtype)
        system = _factorized(self.system.including(points), backend, progress)
        fit = system.solve(backend, self.intercept, targets.is_classification)
        # A row that was learnt before would be predicted from its earlier copy.
        fresh = _scored(source, fit, ~np.isin(sample.keys, self.keys))
        return replace(
            self,
            inputs=inputs,
            batches=append_batch(self.batches, sample.rows),
            keys=np.concatenate([self.keys, sample.keys]),
            system=system.stored(backend),
            readout=fit.readout,
            scored=fresh.then(self.scored, PANEL_ROWS),
        )

    def without_factor(self) -> "ExactKernelLearner":
        """Far smaller. The next rows then cost a whole factorisation."""
        return replace(self, system=replace(self.system, factor=GrowingFactor()))

    def solve(self, settings: RidgeSettings) -> RidgeFit:
        """The fit that came with the factorisation, which fixes the penalty."""
        targets = settings.targets
        # A class may have come whose rows all had weight zero.
        readout = self.readout.widened(targets.n_columns)
        system, scored = self.system, self.scored.widened(targets.n_columns)
        used = max(system.alpha, system.jitter * positive_median(system.points.weight))
        error = scored.error(readout.unit)
        path = np.array([[used, error]])
        return RidgeFit(readout, used, error, scored.residuals, path, self.rounding_limited)

    def calibrated_predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        calibration = calibrate(self.validation or self.scored, targets)
        attributes = fit.attributes(self.validation)
        return Predictor(
            self.features, fit.readout, self.precision, targets, calibration, attributes
        )


AnyLearner: TypeAlias = RidgeLearner | ExactKernelLearner


def _scored(source: KernelSample, fit: ExactFit, wanted: np.ndarray) -> OutOfSample:
    """The leave-one-out residuals of the `wanted` rows in the factor's last panel."""
    scores = fit.system.points.T[fit.scored] - fit.residuals()
    return source.out_of_sample(scores[::-1][: source.n_groups], wanted)


def _factorized(system: ExactSystem, backend: Backend, progress: str | None) -> ExactSystem:
    """Extend the factor. If rounding prevents that, start again with more jitter."""

    def factorize(added: float) -> ExactSystem | None:
        restarted = replace(system, jitter=system.jitter + added, factor=GrowingFactor())
        return (restarted if added else system).factorized(backend, progress)

    jitter = 10 * min_jitter(system.points, system.kernel, backend.dtype)
    try:
        return retry_with_jitter(factorize, jitter, MAX_RETRIES)
    except np.linalg.LinAlgError as error:
        raise ValueError(
            "The kernel matrix is not positive semi-definite. Use a valid kernel, or a larger "
            "alpha."
        ) from error
