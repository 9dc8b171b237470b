"""A ridge readout for each layer of a deep RVFL network, and their average as one readout."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.data.targets import Targets
from elmwood.features.cascade import Cascade
from elmwood.features.layers import FeatureMap
from elmwood.predictor import Readout
from elmwood.ridge.line_search import descend
from elmwood.ridge.penalty import PenaltySearch, RidgeFit
from elmwood.ridge.readout import solve_readout
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.uncertainty.residuals import OutOfSample

# Under one α, many weak inputs would swamp the nodes. So "auto" may shrink the direct links by
# this factor, at most this many times.
LINK_FACTOR = 4.0
MAX_LINK_STEPS = 3


@dataclass(frozen=True)
class LayerwiseFit(RidgeFit):
    layers: list[RidgeFit]
    link_steps: int  # how many times the direct links were shrunk

    def attributes(self, validation: OutOfSample | None = None) -> dict[str, Any]:
        return super().attributes(validation) | {
            "alpha": [fit.alpha for fit in self.layers],
            "link_alpha": [fit.alpha * LINK_FACTOR ** (2 * self.link_steps) for fit in self.layers],
            "penalty_path": [fit.path for fit in self.layers],
        }

    def search(self, weight: float) -> PenaltySearch:
        layers = tuple(fit.search(weight) for fit in self.layers)
        return PenaltySearch(weight, self.alpha, self.path, layers, self.link_steps)


def search_from_attributes(attributes: dict[str, Any]) -> PenaltySearch:
    """The inverse of `RidgeFit.attributes`, for a fit of one readout or of one for each layer."""
    alpha, path = attributes["alpha"], attributes["penalty_path"]
    if not isinstance(alpha, list):
        return PenaltySearch(0.0, alpha, path)
    layers = tuple(PenaltySearch(0.0, *layer) for layer in zip(alpha, path, strict=True))
    link_alphas = alpha[0] * LINK_FACTOR ** (2 * np.arange(MAX_LINK_STEPS + 1))
    link_steps = int(np.abs(link_alphas - attributes["link_alpha"][0]).argmin())
    return PenaltySearch(0.0, alpha[-1], path[-1], layers, link_steps)


def solve_layerwise(
    statistics: SufficientStatistics,
    features: FeatureMap,
    targets: Targets,
    backend: Backend,
    alpha: float | str | PenaltySearch,
    fit_intercept: bool,
) -> LayerwiseFit:
    """Solve the readout of [x, hₗ] for each layer of the cascade that ends `features`."""
    *earlier, cascade = features.steps
    assert isinstance(cascade, Cascade)

    @cache
    def solve_layer(depth: int, link_steps: int) -> RidgeFit:
        gain = np.ones(cascade.n_inputs + cascade.widths[depth])
        gain[: cascade.n_inputs] = LINK_FACTOR**-link_steps
        stage = _LastStage(replace(cascade, layers=cascade.layers[:depth]), gain)
        moments = statistics.moments[depth]
        fit = solve_readout(
            moments.scaled(gain) if moments and link_steps else moments,
            statistics.sample,
            FeatureMap((*earlier, stage)),
            targets,
            backend,
            alpha.layers[depth] if isinstance(alpha, PenaltySearch) else alpha,
            fit_intercept,
        )
        weights = fit.readout.weights * gain[:, None].astype(backend.dtype)
        return replace(fit, readout=replace(fit.readout, weights=weights))

    link_steps = alpha.link_steps if isinstance(alpha, PenaltySearch) else 0
    if alpha == "auto":
        link_steps = descend(lambda n: solve_layer(0, n).error, 0, 0, MAX_LINK_STEPS, 0.005)
    fits = [solve_layer(depth, link_steps) for depth in range(len(cascade.widths))]

    # The scores are averaged, so the mean of the layers' residuals is the network's residual.
    readout = _average([fit.readout for fit in fits], cascade.n_inputs)
    n_scored = min(len(fit.residuals) for fit in fits)
    residuals = np.mean([fit.residuals[:n_scored] for fit in fits], axis=0)
    error = statistics.leave_one_out(residuals, targets).error(readout.unit)
    limited = any(fit.rounding_limited for fit in fits)
    last = fits[-1]
    return LayerwiseFit(readout, last.alpha, error, residuals, last.path, limited, fits, link_steps)


@dataclass(frozen=True)
class _LastStage:
    """The step from [x, h₁] to [x, hₗ] for a cascade's last layer, with a gain on each column."""

    cascade: Cascade
    gain: np.ndarray

    @property
    def width(self) -> int:
        return len(self.gain)

    def to_backend(self, backend: Backend) -> Self:
        return replace(self, cascade=self.cascade.to_backend(backend))

    def __call__(self, X: Array, backend: Backend) -> Array:
        return deque(self.cascade.stages(X, backend), maxlen=1).pop() * backend.asarray(self.gain)


def _average(readouts: list[Readout], n_inputs: int) -> Readout:
    """The readout of [x, h₁, h₂, …] whose scores are the mean of theirs."""
    unit = readouts[0].unit
    parts = [each.weights * (each.unit / unit / len(readouts)) for each in readouts]
    direct = np.sum([part[:n_inputs] for part in parts], axis=0)
    weights = np.concatenate([direct, *(part[n_inputs:] for part in parts)])
    intercept = np.mean([each.intercept for each in readouts], axis=0)
    return Readout(weights.astype(readouts[0].weights.dtype), unit, intercept)
