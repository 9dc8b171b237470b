"""All that a readout remembers of its rows: their moments and a sample of them."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import Backend
from elmwood.data.moments import Moments
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import Targets
from elmwood.features.kernels import KernelLayer
from elmwood.features.layers import FeatureMap
from elmwood.ridge.accumulate import measure_kept
from elmwood.ridge.augmented import dual_size, with_views
from elmwood.ridge.leave_one_out import Folds
from elmwood.ridge.sample import RowSample, SamplingKey
from elmwood.ridge.solve import LARGEST_SPECTRAL, PenaltySearch, RidgeFit, solve_ridge
from elmwood.ridge.systems import Dual, HiddenRows, Primal, System, prefers_dual

# Rows scored by leave-one-out.
PROBE_ROWS = 4096


def sample_capacity(width: int) -> int:
    """Room for the probes, and for every row as long as the dual system is the smaller one."""
    return max(PROBE_ROWS, width + 1)


def _sample_serves(sample: RowSample, features: FeatureMap) -> bool:
    """Whether the sample holds every row, and the dual system is the one to solve."""
    on_centers = isinstance(features.steps[-1], KernelLayer)
    n_rows = dual_size(len(sample.rows), features)
    return sample.complete and prefers_dual(n_rows, features.width) and not on_centers


@dataclass(frozen=True)
class SufficientStatistics:
    sample: RowSample
    moments: Moments | None  # None while the sample holds every row and nodes outnumber them

    @property
    def summed_weight(self) -> float:
        """Of all rows, or zero while the sample serves in place of moments."""
        return self.moments.weight if self.moments else 0.0

    @classmethod
    def of(
        cls,
        rows: Rows,
        sample: RowSample,
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
        progress: str | None,
        earlier: "SufficientStatistics | None" = None,
    ) -> "SufficientStatistics":
        """The summary of `rows`, of which `sample` was taken, and of any earlier ones."""
        rows = sample.rows if sample.complete else rows
        statistics = cls._measured(rows, sample, features, targets, backend, progress)
        return (
            statistics if earlier is None else earlier.merge(statistics, features, targets, backend)
        )

    @staticmethod
    def _measured(
        rows: Rows,
        sample: RowSample,
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
        progress: str | None,
    ) -> "SufficientStatistics":
        if _sample_serves(sample, features):
            return SufficientStatistics(sample, None)
        return SufficientStatistics(
            sample, measure_kept(rows, features, targets, backend, progress)
        )

    @classmethod
    def in_one_pass(
        cls,
        rows: Rows,
        sampling_key: SamplingKey,
        capacity: int,
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
        progress: str | None,
    ) -> "SufficientStatistics":
        """Each chunk is sampled and summed while it is at hand."""

        def of_chunk(chunk: Rows, progress: str | None) -> SufficientStatistics:
            sample = RowSample.of(chunk, sampling_key, capacity)
            return cls.of(chunk, sample, features, targets, backend, progress)

        return rows.map_reduce(
            of_chunk, lambda a, b: a.merge(b, features, targets, backend), progress
        )

    def merge(
        self,
        other: "SufficientStatistics",
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
    ) -> "SufficientStatistics":
        """The summary of both sets of rows."""
        sample = self.sample.merge(other.sample)
        if _sample_serves(sample, features):
            return SufficientStatistics(sample, None)
        first, second = (
            part.moments or measure_kept(part.sample.rows, features, targets, backend, None)
            for part in (self, other)
        )
        return SufficientStatistics(sample, first.merge(second))

    def solve(
        self,
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
        alpha: float | str | PenaltySearch,
        intercept: bool,
        by_heart: bool = False,
    ) -> RidgeFit:
        """The fit, whose residuals belong to the first rows of the sample.

        With `by_heart`, no row is left out, so they are the training residuals.
        """
        if isinstance(alpha, PenaltySearch):
            fit = self.solve(features, targets, backend, alpha.alpha, intercept, by_heart)
            return replace(fit, path=alpha.path)
        rows, folds = self.sample.rows, Folds.of(self.sample)
        T = targets.expand(rows.y)
        pooled_T, weight = folds.pooled(T, rows.weight)
        size = features.width if self.moments else len(weight)
        # Probes are dearer where each penalty is factorised, and a fixed one only calibrates.
        n_probes = PROBE_ROWS // (4 if alpha != "auto" else 2 if size > LARGEST_SPECTRAL else 1)
        used = slice(n_probes if self.moments else None)
        X = rows.X[folds.first[used]]
        probes = HiddenRows(features.placed_transform(X, backend), pooled_T[used], weight[used])
        system: System
        if self.moments:
            moments = self.moments.widened(targets.n_columns)
            system = Primal(moments, probes, backend, intercept, targets.is_classification)
            if isinstance(layer := features.steps[-1], KernelLayer):
                # With this penalty, α means what it does in the exact kernel ELM.
                system.penalty = layer.on(backend).gram(backend)
        else:
            n_probes = min(n_probes, len(weight))
            probes = with_views(probes, X, features, backend, intercept)
            system = Dual(probes, n_probes, backend, intercept, targets.is_classification)
        del probes, X
        scored = slice(folds.first[n_probes] if len(weight) > n_probes else None)
        importance = rows.weight[scored] * self.sample.stands_for(scored.stop)
        left_out = folds.left_out[:n_probes] * (not by_heart)
        fit = solve_ridge(system, alpha, left_out, np.bincount(folds.fold[scored], importance))
        deviations = T[scored] - pooled_T[folds.fold[scored]]
        within = np.average(np.square(deviations / system.unit).mean(axis=1), 0, importance)
        return replace(
            fit,
            residuals=fit.residuals[folds.fold[scored]] + deviations,
            error=fit.error + float(within),
            path=fit.path + np.array([0, within]),
        )


def working_bytes(width: int, n_rows: float, n_inputs: int, n_targets: int, itemsize: int) -> float:
    """An estimate of the peak memory of drawing a layer, summarising the rows and solving."""
    size = min(width, n_rows)
    probed_rows = n_rows if n_rows <= width else min(n_rows, PROBE_ROWS)
    solving = 2.2 * size**2 + 3 * probed_rows * width
    factorizing = max(size**2, 3 * min(size, LARGEST_SPECTRAL) ** 2)
    merging = 2 * width**2 if n_rows > 2**17 else 0
    drawing = n_inputs * (3 * width + 4 * min(n_rows, max_subsample_size(n_inputs)))
    scoring = n_targets * (4 * width + 6 * min(n_rows, PROBE_ROWS))
    return itemsize * solving + 8 * (factorizing + merging + drawing + scoring + 8 * width)
