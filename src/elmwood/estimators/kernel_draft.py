"""A kernel with its width, penalty and metric settled, and the network that it makes of rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy import sparse

from elmwood.backend import Backend, NumpyBackend
from elmwood.backend.memory import require_memory
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.estimators.exact_network import ExactNetwork
from elmwood.estimators.network import Learner, Network
from elmwood.features.kernels import Kernel, as_centers
from elmwood.features.layers import FeatureMap
from elmwood.kernel.factor import PANEL_ROWS
from elmwood.kernel.source import Source
from elmwood.ridge.statistics import SufficientStatistics, working_bytes
from elmwood.uncertainty.residuals import OutOfSample


@dataclass(frozen=True)
class KernelDraft:
    inputs: FeatureMap
    kernel: Kernel
    alpha: float
    intercept: bool
    needs_float64: bool
    out_of_sample: OutOfSample | None = None  # as in `Draft`

    @property
    def precision(self) -> str:
        return "float64" if self.needs_float64 else "float32"

    def network(
        self, source: Source, n_centers: int, backend: Backend, progress: str | None
    ) -> Learner:
        """Exact if there are no more distinct inputs than centres."""
        inputs = self.inputs.on(NumpyBackend(backend.dtype))
        if source.fits_exactly(n_centers):
            settings = self.kernel, self.alpha, self.intercept
            exact = ExactNetwork.of(source, inputs, *settings, backend, progress)
            return replace(exact, out_of_sample=self.out_of_sample)
        sample, (picks, probes) = source.sample, source.centers(n_centers)
        centers = as_centers(inputs, sample.rows.X, picks, backend.dtype)
        features = inputs.then(self.kernel.at(centers))
        statistics = SufficientStatistics.of(
            source.rows, sample, features, source.targets, backend, progress
        )
        statistics = replace(statistics, sample=probes)
        return Network(
            features, backend.precision, {}, source.sampling_key, statistics, self.out_of_sample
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

    most_exact_rows: int
    work: float  # rows × centres², which the pass over the rows costs
    fewest_centers: int

    def centers_for(self, n_rows: float) -> int:
        if n_rows <= self.most_exact_rows:
            return int(n_rows)
        return int(max((self.work / n_rows) ** 0.5, self.fewest_centers))

    def times(self, factor: float) -> "Capacity":
        """With this many times the time."""
        rows, centers = self.most_exact_rows * factor ** (1 / 3), self.fewest_centers * factor**0.5
        return Capacity(int(rows), self.work * factor, int(centers))
