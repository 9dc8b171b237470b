"""From sufficient statistics to a readout, with the penalty chosen by leave-one-out."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import Backend
from elmwood.data.targets import Targets
from elmwood.features.cascade import Cascade
from elmwood.features.layers import FeatureMap
from elmwood.quantization.layers import has_quantized_layers, with_exact_inputs
from elmwood.ridge.layerwise import solve_layerwise
from elmwood.ridge.penalty import MAX_INT8_ERROR, PenaltySearch, RidgeFit
from elmwood.ridge.readout import solve_readout
from elmwood.ridge.statistics import SufficientStatistics

# Scores with and without quantised inputs are compared on this many rows.
COMPARED_ROWS = 128


@dataclass(frozen=True)
class RidgeSettings:
    """An estimator's targets and parameters, as far as solving and updating need them."""

    targets: Targets
    alpha: float | str | PenaltySearch  # a number, "auto", or an earlier search to reuse
    fit_intercept: bool
    precision: str
    device: str
    seed: int
    verbose: bool = False


def solve_ridge(
    statistics: SufficientStatistics,
    features: FeatureMap,
    settings: RidgeSettings,
    backend: Backend,
) -> RidgeFit:
    """Solve for the readout of `features`, whose outputs `statistics` describe.

    `solve_readout` forms the linear system, and `penalty.solve_system` solves it and chooses α.
    Only a deep RVFL, whose last step is a `Cascade`, has a readout for each layer.
    """
    problem = features, settings.targets, backend, settings.alpha, settings.fit_intercept
    if isinstance(features.steps[-1], Cascade):
        fit: RidgeFit = solve_layerwise(statistics, *problem)
    else:
        fit = solve_readout(statistics.moments[0], statistics.sample, *problem)
    if has_quantized_layers(features):
        X = statistics.sample.rows.X[:COMPARED_ROWS]
        if not _quantization_error(features, fit, X, backend) <= MAX_INT8_ERROR * fit.error:
            return replace(fit, rounding_limited=True)
    return fit


def _quantization_error(
    features: FeatureMap, fit: RidgeFit, X: np.ndarray, backend: Backend
) -> float:
    """The mean squared change of the scores of X if the layers' inputs are not quantised."""
    exact = FeatureMap(tuple(map(with_exact_inputs, features.steps)))
    change = exact.transform_on_backend(X, backend) - features.transform_on_backend(X, backend)
    moved = backend.matmul(change, backend.asarray(fit.readout.weights))
    return float(np.square(backend.to_float64(moved)).mean())
