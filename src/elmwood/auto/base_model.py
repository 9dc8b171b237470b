"""One fitted network of a blend."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.auto.effort import Effort
from elmwood.backend import Backend, select
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.estimators.exact_network import ExactNetwork
from elmwood.estimators.kernel_draft import Capacity, KernelDraft, require_kernel_memory
from elmwood.estimators.network import Learner, fit_precisely
from elmwood.kernel.source import Source
from elmwood.predictor import Predictor
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.solve import RidgeFit
from elmwood.ridge.statistics import PROBE_ROWS
from elmwood.ridge.systems import Readout
from elmwood.selection.precision import precisions_to_try

# Beyond this many rows, float32 is tried first.
MAX_FLOAT64_ROWS = 256
# An exact member may outgrow its limit by this factor, so that a few rows do not change its kind.
EXACT_MARGIN = 1.5


@dataclass(frozen=True)
class Setting:
    """What every member of one model is fitted under."""

    targets: Targets
    effort: Effort
    seed: int
    device: str
    n_to_come: int = 0  # rows that members must leave room for

    @property
    def capacity(self) -> Capacity:
        return self.effort.capacity_for(self.targets.n_columns)

    def first_backend(self, n_rows: int) -> Backend:
        return select(self.device, "float64" if n_rows <= MAX_FLOAT64_ROWS else "float32")

    def solve(self, network: Learner, alpha: float) -> RidgeFit:
        return network.solve(self.targets, select(self.device, network.precision), alpha, True)


@dataclass(frozen=True)
class BaseModel:
    network: Learner
    alpha: float
    readout: Readout

    @staticmethod
    def of(network: Learner, fit: RidgeFit) -> "BaseModel":
        return BaseModel(network, fit.alpha, fit.readout)

    @staticmethod
    def of_kernel(
        draft: KernelDraft, rows: Rows, sampling_key: SamplingKey, setting: Setting
    ) -> "BaseModel":
        n_rows, targets = int(np.count_nonzero(rows.weight)), setting.targets
        width = min(n_rows, setting.capacity.centers_for(n_rows + setting.n_to_come))
        backend = setting.first_backend(n_rows)
        require_kernel_memory(rows, n_rows, width, targets, backend)
        source = Source.of(rows, targets, sampling_key, width + PROBE_ROWS)
        # Sampled Laplace nodes are far from dependent, so only smooth targets need float64.
        smooth = draft.needs_float64 and not targets.is_classification
        robust = draft.kernel.form == "laplace" and not (source.fits_exactly(width) or smooth)
        network, fit = fit_precisely(
            lambda backend: draft.network(source, width, backend, None),
            lambda network: setting.solve(network, draft.alpha),
            backend,
            (backend.precision,) if robust else precisions_to_try("auto", backend, draft.precision),
        )
        return BaseModel.of(network, fit)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.network.features, self.readout, self.network.precision, {}, (), None)

    def extended(self, rows: Rows, setting: Setting) -> "BaseModel":
        network, backend = self.network, select(setting.device, self.network.precision)
        if not len(rows):
            return replace(self, readout=self.readout.widened(setting.targets.n_columns))
        most_rows = EXACT_MARGIN * setting.capacity.most_exact_rows
        if isinstance(network, ExactNetwork) and network.n_rows + len(rows) > most_rows:
            system, rows = network.system, Rows.concatenate([*network.batches, rows])
            draft = KernelDraft(network.inputs, system.kernel, self.alpha, True, False)
            return BaseModel.of_kernel(draft, rows, network.sampling_key, setting)
        network = network.extended(rows, setting.targets, setting.seed, backend, None)
        return BaseModel.of(network, setting.solve(network, self.alpha))

    def lean(self) -> "BaseModel":
        """Without an exact kernel's factor, which only speeds up the next rows."""
        if isinstance(self.network, ExactNetwork):
            return replace(self, network=self.network.without_factor())
        return self
