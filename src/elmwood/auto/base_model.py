"""One base model of AutoELM's ensemble."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.auto.effort import Effort
from elmwood.backend import Backend, select
from elmwood.data.rows import Rows
from elmwood.data.targets import RegressionTargets, Targets
from elmwood.kernel.learner import AnyLearner, ExactKernelLearner
from elmwood.kernel.sample import KernelSample
from elmwood.kernel.setup import Capacity, KernelSetup, require_kernel_memory
from elmwood.predictor import Predictor, Readout
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.solve import RidgeSettings
from elmwood.ridge.statistics import MAX_SCORED_ROWS
from elmwood.selection.precision import precisions_to_try

# Beyond this many rows, float32 is tried first.
MAX_FLOAT64_ROWS = 256
# An exact kernel may outgrow its limit by this factor, so that a few rows do not change its kind.
EXACT_MARGIN = 1.5


@dataclass(frozen=True)
class AutoSettings:
    """What all base models of one ensemble are fitted with."""

    targets: Targets
    effort: Effort
    seed: int
    device: str
    n_future_rows: int = 0  # rows that `partial_fit` will bring, for which the models leave room

    @property
    def capacity(self) -> Capacity:
        return self.effort.capacity_for(self.targets.n_columns)

    def first_backend(self, n_rows: int) -> Backend:
        return select(self.device, "float64" if n_rows <= MAX_FLOAT64_ROWS else "float32")

    def ridge(self, alpha: float) -> RidgeSettings:
        return RidgeSettings(self.targets, alpha, True, "auto", self.device, self.seed)


@dataclass(frozen=True)
class BaseModel:
    learner: AnyLearner
    alpha: float
    readout: Readout

    @staticmethod
    def fit_kernel(
        setup: KernelSetup, rows: Rows, sampling_key: SamplingKey, settings: AutoSettings
    ) -> "BaseModel":
        n_rows, targets = int(np.count_nonzero(rows.weight)), settings.targets
        width = min(n_rows, settings.capacity.centers_for(n_rows + settings.n_future_rows))
        first = settings.first_backend(n_rows)
        require_kernel_memory(rows, n_rows, width, targets, first)
        source = KernelSample.from_rows(rows, targets, sampling_key, width + MAX_SCORED_ROWS)
        # Sampled Laplace nodes are far from dependent, so only smooth targets need float64.
        smooth = setup.needs_float64 and not targets.is_classification
        robust = setup.kernel.form == "laplace" and not (source.fits_exactly(width) or smooth)
        precisions = (
            (first.precision,) if robust else precisions_to_try("auto", first, setup.precision)
        )
        backends = [first.with_dtype(precision) for precision in precisions]
        learner, fit = setup.fit(source, width, settings.ridge(setup.alpha), backends)
        return BaseModel(learner, fit.alpha, fit.readout)

    @property
    def predictor(self) -> Predictor:
        """It gives scores only, since the ensemble decodes their average."""
        scores = RegressionTargets(len(self.readout.unit), flat=False)
        return Predictor(self.learner.features, self.readout, self.learner.precision, scores)

    def updated(self, rows: Rows, settings: AutoSettings) -> "BaseModel":
        """The model after it has learnt these rows too."""
        learner, ridge = self.learner, settings.ridge(self.alpha)
        if not len(rows):
            return replace(self, readout=self.readout.widened(settings.targets.n_columns))
        max_rows = EXACT_MARGIN * settings.capacity.max_exact_rows
        if isinstance(learner, ExactKernelLearner) and learner.n_rows + len(rows) > max_rows:
            n_centers = settings.capacity.centers_for(learner.n_rows + len(rows))
            learner = learner.on_centers(rows, n_centers, ridge)
        else:
            learner = learner.updated(rows, ridge)
        fit = learner.solve(ridge)
        return BaseModel(learner, fit.alpha, fit.readout)

    def should_postpone(self, rows: Rows) -> bool:
        return self.learner.should_postpone(rows)

    def without_rows(self, device: str) -> "BaseModel":
        # Only the ensemble is calibrated, and the penalty is fixed, so there is no fit to keep.
        learner = self.learner.without_rows(self.predictor, device)
        return replace(self, learner=replace(learner, earlier=None))

    def without_factor(self) -> "BaseModel":
        """Without an exact kernel's factor, which only speeds up the next rows."""
        if isinstance(self.learner, ExactKernelLearner):
            return replace(self, learner=self.learner.without_factor())
        return self
