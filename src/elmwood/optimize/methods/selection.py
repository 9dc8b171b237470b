"""Selection: which members of a population survive."""

import numpy as np

from elmwood.optimize.box import Floats


def keep_better(points: Floats, values: Floats, trials: Floats, trial_values: Floats) -> None:
    """Greedy selection, in place: each trial replaces its own point if it is better."""
    better = (trial_values < values).nonzero()[0]
    points[better] = trials.take(better, axis=0)
    np.minimum(values, trial_values, out=values)


def fittest(points: Floats, values: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the `count` best points and their values, best first."""
    order = values.argsort(kind="stable")[:count]
    return points[order], values[order]
