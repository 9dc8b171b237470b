"""Choose the scale of a layer's weights by trial fits, and guess the precision it will need."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import linalg

from elmwood.backend import NumpyBackend
from elmwood.data.rows import Rows
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.layers import Layer
from elmwood.quantization.grid import expected_noise
from elmwood.ridge.leave_one_out import MIN_ROWS
from elmwood.ridge.line_search import descend
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.systems import System
from elmwood.selection.trial_fit import (
    SCALE_STEP,
    TRIAL_FIT_ROWS,
    TRIAL_FIT_WIDTH,
    TrialData,
    fit_trial,
)

# 8 bits are worth a try if the penalty is this many times their noise,
CLEAR_PENALTY = 2
# or if all but the smallest tenth of a trial fit's eigenvalues are this many times it.
CLEAR_EIGENVALUE = 50
# With this many rows for each node, a layer hardly overfits.
ROWS_PER_NODE = 5


@dataclass(frozen=True)
class FullFit:
    """The fit whose settings the trial fits are to choose."""

    rows: Rows
    alpha: float | str
    precision: str  # that it starts in
    widest: str  # the precision that it may move up to


def choose_scale(
    layer: Layer, data: TrialData, unit: float, steps: int, full: FullFit
) -> tuple[float, str]:
    """The best factor within `steps` of `unit`, and the narrowest precision likely to serve."""
    rows, alpha = full.rows, full.alpha
    data, narrow = data[:TRIAL_FIT_ROWS], layer.first(TRIAL_FIT_WIDTH)
    is_searched, total_weight = isinstance(alpha, str), float(rows.weight.sum())
    # Only float64 can show that a penalty below float32's reach would be better.
    backend = NumpyBackend(np.float64 if is_searched else full.precision)
    argument = narrow.to_backend(backend).argument(
        data.Z.astype(backend.dtype, copy=False), backend
    )
    data = replace(data, Z=argument).without_outliers()
    penalty, activation = alpha, ACTIVATIONS[layer.activation]
    if not isinstance(alpha, str):
        growth = _penalty_growth(layer.width, narrow.width, len(rows))
        penalty = growth * alpha * data.weight.sum() / total_weight

    @cache
    def trial(step: int) -> tuple[RidgeFit, System]:
        H = activation.apply(data.Z * float(unit * SCALE_STEP**step), backend)
        return fit_trial(H, data, penalty, backend, TRIAL_FIT_ROWS if is_searched else 1024)

    def noise_of(system: System) -> float:
        return expected_noise(activation, system.trace / narrow.width)

    def error(step: int) -> float:
        fit, system = trial(step)
        if not is_searched or full.widest == "float64":
            return fit.error
        noise = noise_of(system) if full.widest == "int8" else 0
        return _least_error(fit, system.weight * (system.jitter(np.float32) + noise))

    if len(data.T) <= 2 * MIN_ROWS:
        steps = 0
    best = descend(error, 0, -steps, steps, tolerance=0.005)
    scale, (fit, system) = unit * SCALE_STEP**best, trial(best)
    # Nearly linear nodes differ from each other only in their last digits.
    is_delicate = is_searched and (best < 0 or _lies_below_float32(fit, system))
    if is_delicate or full.precision == "float64":
        return scale, "float64"
    alpha_per_row = (fit.alpha if isinstance(alpha, str) else alpha) / total_weight
    return scale, "int8" if _outweighs(noise_of(system), alpha_per_row, system) else "float32"


def _penalty_growth(width: int, trial_width: int, n_rows: int) -> float:
    """A wide layer has finer directions than the narrow trial, and a penalty shrinks them sooner.

    So the trial imitates it with a larger penalty, as far as there are rows to learn them from.
    """
    return max(min(width, n_rows / ROWS_PER_NODE) / trial_width, (width / trial_width) ** 0.5)


def _least_error(fit: RidgeFit, least_alpha: float) -> float:
    alphas, errors = fit.path.T
    return float(errors[alphas >= least_alpha].min(initial=errors[-1]))


def _lies_below_float32(fit: RidgeFit, system: System) -> bool:
    return _least_error(fit, system.weight * system.jitter(np.float32)) > 1.01 * fit.error


def _outweighs(noise: float, alpha_per_row: float, system: System) -> bool:
    if alpha_per_row >= CLEAR_PENALTY * noise:
        return True
    values = linalg.eigvalsh(system.matrix, lower=True, check_finite=False)
    return bool(values[len(values) // 10] >= CLEAR_EIGENVALUE * noise)
