"""An exact kernel ELM, which learns further rows by extending its factorisation (KI-ELM)."""

from dataclasses import astuple, dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from elmwood.backend import HOST, Backend, select
from elmwood.backend.linalg import retry_with_jitter
from elmwood.data.rows import Rows, stack_rows
from elmwood.data.targets import RegressionTargets, Targets
from elmwood.features.kernels import Kernel, as_centers
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import ExactFit, ExactSystem, min_jitter
from elmwood.kernel.factor import PANEL_ROWS, GrowingFactor
from elmwood.kernel.sample import KernelSample
from elmwood.predictor import Predictor, Readout, calibrate
from elmwood.preprocessing.scaling import positive_median
from elmwood.ridge.accumulate import sum_moments
from elmwood.ridge.learner import RidgeLearner
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.solve import RidgeSettings
from elmwood.ridge.statistics import MAX_SCORED_ROWS, SufficientStatistics
from elmwood.ridge.without_rows import EarlierFit, without_origin
from elmwood.streaming.new_columns import too_few_to_scale, use_new_columns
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
    keys: np.ndarray  # the sampling keys of the rows, by which a duplicate is recognised
    system: ExactSystem
    intercept: bool
    readout: Readout
    scored: OutOfSample  # leave-one-out residuals of the latest rows, from when they arrived
    rounding_limited: bool
    validation: OutOfSample | None = None  # as in `RidgeLearner`
    earlier: EarlierFit | None = None  # likewise
    # If the targets were dropped, what rounding makes the readout miss of them. Without this,
    # those errors would add up over every save and load.
    target_errors: np.ndarray | None = None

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
        system = _factorized(self.with_targets().including(points), backend, progress)
        fit = system.solve(backend, self.intercept, targets.is_classification)
        # A row that was learnt before would be predicted from its earlier copy.
        fresh = _scored(source, fit, ~np.isin(sample.keys, self.keys))
        scored, earlier = fresh.then(self.scored, PANEL_ROWS), self.earlier
        if earlier:
            earlier = earlier.unless_outdated(system.points.weight.sum(), len(scored.weight))
        return replace(
            self,
            inputs=inputs,
            keys=np.concatenate([self.keys, sample.keys]),
            system=system.stored(backend),
            readout=fit.readout,
            scored=scored,
            target_errors=None,
            earlier=earlier,
        )

    def on_centers(self, rows: Rows, n_centers: int, settings: RidgeSettings) -> RidgeLearner:
        """Learn `rows` too, and move to sampled centres, since an exact fit would be too large."""
        targets, kernel = settings.targets, self.system.kernel
        # Sums over centres square the kernel's eigenvalues, which fall fast unless it is Laplace's.
        is_delicate = settings.precision == "auto" and kernel.form != "laplace"
        backend = select(settings.device, "float64" if is_delicate else self.precision)
        old = self.with_targets().points
        inputs = use_new_columns(self.inputs, rows, settings.seed)
        new = KernelSample.from_rows(rows, targets, self.sampling_key, n_centers + MAX_SCORED_ROWS)

        # Old and new rows each give their share of the centres.
        n_old = round(n_centers * len(old) / (len(old) + len(rows)))
        picks, scored = new.centers(min(max(n_centers - n_old, 1), new.n_groups))
        old_centers = old.Z[
            np.linspace(0, len(old) - 1, min(n_centers - len(picks), len(old)), dtype=int)
        ]
        new_centers = as_centers(inputs, new.sample.rows.X, picks, backend.dtype)
        layer = kernel.at(stack_rows([old_centers.astype(backend.dtype), new_centers]))

        # The old rows are preprocessed already, and their targets are columns of numbers.
        as_numbers = RegressionTargets(old.T.shape[1], flat=False)
        old_rows, features = Rows(old.Z, old.T, old.weight), inputs.then(layer)
        moments = sum_moments(old_rows, FeatureMap((layer,)), as_numbers, backend, None)
        moments = moments.merge(sum_moments(rows, features, targets, backend, None))
        statistics = SufficientStatistics(scored.emptied().merge(scored), (moments,))
        earlier = self.earlier
        if earlier:
            earlier = earlier.unless_outdated(moments.weight, len(scored.rows))
        return RidgeLearner(
            features, backend.precision, self.sampling_key, statistics, {}, earlier=earlier
        )

    def with_alpha(self, alpha: float) -> "ExactKernelLearner":
        """With another penalty, which takes effect when the next rows are learnt."""
        system = self.with_targets()
        system = replace(system, alpha=alpha, factor=GrowingFactor())
        return replace(self, system=system, target_errors=None)

    def without_rows(self, predictor: Predictor, device: str) -> "ExactKernelLearner":
        """The learner with its centres and readout alone, from which the targets follow."""
        points, errors = self.system.points, self.target_errors
        if errors is None and self.rounding_limited:
            errors = points.T - self._implied_targets()
        elif errors is None:  # They are too small to be worth a pass over the kernel matrix.
            errors = np.zeros(points.T.shape)
        return replace(
            self.keeping_calibration(predictor),
            sampling_key=without_origin(self.sampling_key),
            keys=np.empty(0),
            system=replace(self.system, points=replace(points, T=np.empty((len(points), 0)))),
            scored=OutOfSample(*(part[:0] for part in astuple(self.scored))),
            validation=None,
            target_errors=errors,
        )

    def keeping_calibration(self, predictor: Predictor) -> "ExactKernelLearner":
        """The learner that keeps the calibration of `predictor` until new rows can renew it."""
        weight, n_scored = float(self.system.points.weight.sum()), len(self.scored.weight)
        earlier = EarlierFit.from_predictor(predictor, weight, n_scored, self.earlier)
        return replace(self, earlier=earlier)

    def with_targets(self) -> ExactSystem:
        """The system with any dropped targets restored."""
        if self.target_errors is None:
            return self.system
        T = self._implied_targets() + self.target_errors
        return replace(self.system, points=replace(self.system.points, T=T))

    def _implied_targets(self) -> np.ndarray:
        """T = (K + α diag(1 / w)) A + 1 c, up to the rounding of the solve."""
        system, readout = self.system, self.readout
        T, Z = np.empty(readout.weights.shape), system.points.Z.astype(np.float64)
        FeatureMap((system.layer,)).transform_into(T, Z, HOST, readout)
        return T + system.penalties[:, None] * readout.weights * readout.unit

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
        error = scored.error(readout.unit) if len(scored.weight) else np.nan
        path = np.array([[used, error]])
        return RidgeFit(readout, used, error, scored.residuals, path, self.rounding_limited)

    def calibrated_predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        if self.earlier:
            return self.earlier.predictor(self.features, fit, self.precision, targets)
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
