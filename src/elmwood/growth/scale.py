"""The scale of a method's nodes, found by growing small networks on a few rows."""

from collections.abc import Callable
from functools import cache

from elmwood.growth.loop import EXACT, Method, Stop, grow
from elmwood.growth.splits import Split
from elmwood.ridge.line_search import descend
from elmwood.selection.trial_fit import SCALE_STEP, SCALE_STEPS, TRIAL_FIT_ROWS

PILOT_NODES = 50
PILOT_SPLITS = 3
NOTHING_LEARNT = 0.9


def best_scale(
    method_at: Callable[[float], Method],
    unit: float,
    splits: list[Split],
    max_hidden: int,
    intercept: bool,
    seed: int,
) -> float:
    """Step away from `unit` while the least held-out error falls."""
    judged = [split for split in splits if split.judges]
    pilots = [split.thinned(TRIAL_FIT_ROWS) for split in judged[:PILOT_SPLITS]]
    stop = Stop(min(int(max_hidden), PILOT_NODES), patience=10)

    @cache
    def error(step: int) -> float:
        grown = grow(method_at(unit * SCALE_STEP**step), pilots, stop, intercept, seed)
        return float(grown.curve[:, 2].min()) + EXACT

    best = descend(error, 0, -SCALE_STEPS, SCALE_STEPS, tolerance=0.005)
    if error(best) > NOTHING_LEARNT:
        # Fine detail, such as a fast wave, gives no slope to follow until nodes are sharp enough.
        sharp = min(range(1, 2 * SCALE_STEPS + 1), key=error)
        best = sharp if error(sharp) < NOTHING_LEARNT * error(best) else best
    return unit * SCALE_STEP**best
