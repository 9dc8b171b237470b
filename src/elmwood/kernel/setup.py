"""Fit a kernel model whose settings have been chosen, exactly or on sampled centres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from elmwood.backend import Backend, NumpyBackend
from elmwood.backend.memory import require_memory
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.kernels import Kernel, as_centers
from elmwood.features.layers import FeatureMap
from elmwood.kernel.factor import PANEL_ROWS
from elmwood.kernel.learner import AnyLearner, ExactKernelLearner
from elmwood.kernel.sample import KernelSample
from elmwood.ridge.accumulate import sum_moments
from elmwood.ridge.learner import RidgeLearner
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.solve import RidgeSettings
from elmwood.ridge.statistics import SufficientStatistics, working_bytes
from elmwood.uncertainty.residuals import OutOfSample


@dataclass(frozen=True)
class KernelSetup:
    """The preprocessing with any learnt metric, the kernel with its γ, and the penalty."""

    inputs: FeatureMap
    kernel: Kernel
    alpha: float
    intercept: bool
    needs_float64: bool
    validation: OutOfSample | None = None  # as in `RidgeLearner`

    @property
    def precision(self) -> str:
        return "float64" if self.needs_float64 else "float32"

    def fit(
        self,
        source: KernelSample,
        n_centers: int,
        settings: RidgeSettings,
        backends: Sequence[Backend],
    ) -> tuple[AnyLearner, RidgeFit]:
        """Fit on the first backend whose rounding does not limit the fit, or else on the last."""
        n_rows = int(np.count_nonzero(source.rows.weight))
        progress = "kernel" if settings.verbose else None

        def fit_on(backend: Backend) -> tuple[AnyLearner, RidgeFit]:
            require_kernel_memory(source.rows, n_rows, n_centers, source.targets, backend)
            learner = self._learner(source, n_centers, backend, progress)
            return learner, learner.solve(settings)

        for backend in backends[:-1]:
            learner, fit = fit_on(backend)
            if not fit.rounding_limited:
                return learner, fit
            del learner  # Two factors may not fit in memory.
        return fit_on(backends[-1])

    def _learner(
        self, source: KernelSample, n_centers: int, backend: Backend, progress: str | None
    ) -> AnyLearner:
        """Exact if there are no more distinct inputs than centres."""
        inputs = self.inputs.to_backend(NumpyBackend(backend.dtype))
        if source.fits_exactly(n_centers):
            settings = self.kernel, self.alpha, self.intercept
            exact = ExactKernelLearner.fit(source, inputs, *settings, backend, progress)
            return replace(exact, validation=self.validation)
        sample, (picks, other_rows) = source.sample, source.centers(n_centers)
        centers = as_centers(inputs, sample.rows.X, picks, backend.dtype)
        features = inputs.then(self.kernel.at(centers))
        rows = sample.rows if sample.complete else source.rows
        moments = sum_moments(rows, features, source.targets, backend, progress)
        statistics = SufficientStatistics(other_rows, (moments,))
        return RidgeLearner(
            features, backend.precision, source.sampling_key, statistics, {}, self.validation
        )


def require_kernel_memory(
    rows: Rows, n_rows: float, n_centers: int, targets: Targets, backend: Backend
) -> None:
    """Refuse a fit to `n_rows` rows like these that would not fit in memory."""
    n_inputs = 1 + rows.X.nnz // len(rows) if sparse.issparse(rows.X) else rows.X.shape[1]

    def bytes_needed(width: int, itemsize: int) -> float:
        if width < n_rows:
            penalties = 2 * itemsize * width**2
            return penalties + working_bytes(width, n_rows, n_inputs, targets.n_columns, itemsize)
        factor = n_rows * (n_rows / 2 + 3 * min(n_rows, PANEL_ROWS))
        return itemsize * factor + 8 * n_rows * (4 * n_inputs + 6 * targets.n_columns)

    require_memory(bytes_needed, "n_centers", n_centers, backend)


class Capacity(NamedTuple):
    """How many centres a fit can afford."""

    max_exact_rows: int
    work: float  # rows × centres², which the pass over the rows costs
    min_centers: int

    def centers_for(self, n_rows: float) -> int:
        if n_rows <= self.max_exact_rows:
            return int(n_rows)
        return int(max((self.work / n_rows) ** 0.5, self.min_centers))

    def times(self, factor: float) -> "Capacity":
        """The capacity of a fit that may take `factor` times as long."""
        rows, centers = self.max_exact_rows * factor ** (1 / 3), self.min_centers * factor**0.5
        return Capacity(int(rows), self.work * factor, int(centers))
