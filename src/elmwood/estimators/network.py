"""A feature map together with what its readout has learnt."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from elmwood.backend import Backend
from elmwood.backend.threads import QUIET_BLAS
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.estimators.exact_network import ExactNetwork
from elmwood.features.layers import FeatureMap
from elmwood.predictor import Predictor
from elmwood.quantization.layers import has_quantized_layers, with_exact_inputs
from elmwood.ridge.sample import RowSample, SamplingKey
from elmwood.ridge.solve import (
    LARGEST_SPECTRAL,
    NOTICEABLE_IN_BYTES,
    PenaltySearch,
    RidgeFit,
)
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.streaming.new_columns import wake_columns
from elmwood.uncertainty.residuals import OutOfSample

# Scores with and without rounded inputs are compared on this many rows.
COMPARED_ROWS = 128
# A stream searches for its penalty again once its weight has grown by this factor.
SEARCH_GROWTH = 1.01


@dataclass(frozen=True)
class Draft:
    """A feature map, freshly drawn."""

    features: FeatureMap
    attributes: dict[str, Any]  # what was found from the data, by the name of its parameter
    precision: str  # the narrowest that is likely to serve
    # Held-out scores, if the features were fitted so closely that leave-one-out would flatter.
    out_of_sample: OutOfSample | None = None


@dataclass(frozen=True)
class Network:
    """All that further learning needs, once the feature map is fixed."""

    features: FeatureMap
    precision: str
    attributes: dict[str, Any]
    sampling_key: SamplingKey
    statistics: SufficientStatistics
    out_of_sample: OutOfSample | None = None  # as in `Draft`
    search: PenaltySearch | None = None  # the last one, if a stream may reuse it

    def extended(
        self, rows: Rows, targets: Targets, seed: int, backend: Backend, progress: str | None
    ) -> "Network":
        features = wake_columns(self.features, rows, seed, targets)
        sample = RowSample.of(rows, self.sampling_key, self.statistics.sample.capacity)
        statistics = self.statistics.of(
            rows, sample, features, targets, backend, progress, self.statistics
        )
        # The held-out rows know nothing of the new ones, which the features have not seen either.
        return replace(self, features=features, statistics=statistics, out_of_sample=None)

    def solve(
        self, targets: Targets, backend: Backend, alpha: float | str, intercept: bool
    ) -> RidgeFit:
        penalty = (self._recent_search or alpha) if alpha == "auto" else alpha
        # One small factorisation gains less from BLAS's threads than they cost the next call.
        is_small = penalty != "auto" and self.features.width <= LARGEST_SPECTRAL
        with QUIET_BLAS if is_small else nullcontext():
            fit = self.statistics.solve(self.features, targets, backend, penalty, intercept)
            if has_quantized_layers(self.features) and self._input_rounding_matters(fit, backend):
                return replace(fit, rounding_limited=True)
        return fit

    @property
    def _recent_search(self) -> PenaltySearch | None:
        is_recent = (
            self.search and self.statistics.summed_weight < SEARCH_GROWTH * self.search.weight
        )
        return self.search if is_recent else None

    def search_after(self, fit: RidgeFit) -> PenaltySearch | None:
        """The search that later solves may reuse, given this one's fit."""
        if self._recent_search or not self.statistics.summed_weight:
            return self.search
        return fit.search(self.statistics.summed_weight)

    def _input_rounding_matters(self, fit: RidgeFit, backend: Backend) -> bool:
        exact = FeatureMap(tuple(map(with_exact_inputs, self.features.steps)))
        X = self.statistics.sample.rows.X[:COMPARED_ROWS]
        change = exact.placed_transform(X, backend) - self.features.placed_transform(X, backend)
        moved = backend.to_float64(backend.matmul(change, backend.asarray(fit.readout.weights)))
        return not np.square(moved).mean() <= NOTICEABLE_IN_BYTES * fit.error

    def predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        rows = self.statistics.sample.rows[: len(fit.residuals)]
        weight = rows.weight * self.statistics.sample.stands_for(len(rows))
        out_of_sample = self.out_of_sample or OutOfSample(
            targets.expand(rows.y), fit.residuals, weight
        )
        attributes = self.attributes | fit.attributes(self.out_of_sample)
        return Predictor.of(
            self.features, fit.readout, self.precision, attributes, out_of_sample, targets
        )


Learner: TypeAlias = Network | ExactNetwork


def fit_precisely(
    build: Callable[[Backend], Learner],
    solve: Callable[[Learner], RidgeFit],
    backend: Backend,
    precisions: Sequence[str],
) -> tuple[Learner, RidgeFit]:
    """The fit in the first precision whose rounding does not limit it, or else in the last."""
    for precision in precisions[:-1]:
        fit = solve(network := build(backend.with_dtype(precision)))
        if not fit.rounding_limited:
            return network, fit
        del network, fit
    network = build(backend.with_dtype(precisions[-1]))
    return network, solve(network)
