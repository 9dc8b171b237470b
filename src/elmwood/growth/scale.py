"""Choose the scale of the nodes, such as their gamma, by growing small trial networks."""

from collections.abc import Callable
from functools import cache

from elmwood.growth.sample import NetworkData
from elmwood.growth.stopping import MIN_ERROR, Growth, Stopping
from elmwood.ridge.line_search import descend
from elmwood.selection.trial_fit import SCALE_STEP, SCALE_STEPS, TRIAL_FIT_ROWS

# These keep the trial networks cheaper than the real one.
MAX_TRIAL_NODES = 50
MAX_TRIAL_FOLDS = 3
TRIAL_PATIENCE = 10
# A validation error above this share of the variance means that almost nothing was learnt.
UNDERFIT_ERROR = 0.9


def best_scale(
    grow: Callable[[list[NetworkData], float, Stopping], Growth],
    start: float,
    datasets: list[NetworkData],
    max_hidden: int,
) -> float:
    """Step away from `start` while the validation error of `grow(rows, scale, stopping)` falls."""
    folds = [data for data in datasets if data.has_validation][:MAX_TRIAL_FOLDS]
    trial_rows = [data.truncated(TRIAL_FIT_ROWS) for data in folds]
    stopping = Stopping(min(max_hidden, MAX_TRIAL_NODES), patience=TRIAL_PATIENCE)

    @cache
    def error(step: int) -> float:
        growth = grow(trial_rows, start * SCALE_STEP**step, stopping)
        return float(growth.curve()[:, 2].min()) + MIN_ERROR

    best = descend(error, 0, -SCALE_STEPS, SCALE_STEPS, tolerance=0.005)
    if error(best) > UNDERFIT_ERROR:
        # On fine detail, such as a fast wave, the error is flat until the scale is large enough.
        larger = min(range(1, 2 * SCALE_STEPS + 1), key=error)
        if error(larger) < UNDERFIT_ERROR * error(best):
            best = larger
    return start * SCALE_STEP**best
