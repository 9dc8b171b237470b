"""A feature map together with what its readout has learnt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from elmwood.backend import Backend
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.features.waking import wake_columns
from elmwood.models.exact_network import ExactNetwork
from elmwood.models.predictor import Predictor
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash, RowSample
from elmwood.readout.summary import Summary
from elmwood.readout.unseen import Unseen
from elmwood.stored import stored


@dataclass(frozen=True)
class Draft:
    """A feature map, freshly drawn."""

    features: FeatureMap
    choices: dict[str, Any]  # what was found from the data, by the name of its parameter
    needs_float64: bool
    # Held-out scores, if the features were fitted so closely that leave-one-out would flatter.
    unseen: Unseen | None = None


@stored
@dataclass(frozen=True)
class Network:
    """All that further learning needs, once the feature map is fixed."""

    features: FeatureMap
    precision: str
    choices: dict[str, Any]
    row_hash: RowHash
    summary: Summary
    unseen: Unseen | None = None  # as in `Draft`

    def extended(
        self, rows: Rows, targets: Targets, seed: int, backend: Backend, progress: str | None
    ) -> "Network":
        features = wake_columns(self.features, rows, seed, targets)
        sample = RowSample.of(rows, self.row_hash, self.summary.sample.capacity)
        summary = self.summary.of(rows, sample, features, targets, backend, progress, self.summary)
        # The held-out rows know nothing of the new ones, which the features have not seen either.
        return replace(self, features=features, summary=summary, unseen=None)

    def solve(
        self, targets: Targets, backend: Backend, alpha: float | str, intercept: bool
    ) -> RidgeFit:
        return self.summary.solve(self.features, targets, backend, alpha, intercept)

    def predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        rows = self.summary.sample.rows[: len(fit.residuals)]
        weight = rows.weight * self.summary.sample.stands_for(len(rows))
        unseen = self.unseen or Unseen(targets.expand(rows.y), fit.residuals, weight)
        choices = self.choices | fit.choices(self.unseen)
        return Predictor.of(self.features, fit.readout, self.precision, choices, unseen, targets)


Learner: TypeAlias = Network | ExactNetwork


def fit_precisely(
    build: Callable[[Backend], Learner],
    solve: Callable[[Learner], RidgeFit],
    backend: Backend,
    may_widen: bool,
    needs_float64: bool,
) -> tuple[Learner, RidgeFit]:
    """Fit on `backend`, or in float64 if that is allowed and rounding limits float32."""
    settled = not may_widen or backend.dtype == np.float64
    if settled or not needs_float64:
        fit = solve(network := build(backend))
        if settled or not fit.rounding_limited:
            return network, fit
        del network, fit
    network = build(backend.with_dtype(np.float64))
    return network, solve(network)
