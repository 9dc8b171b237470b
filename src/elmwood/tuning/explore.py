"""Drive an optimiser until it has proposed a given number of distinct candidates."""

from collections.abc import Callable, Sequence

import numpy as np

from elmwood.optimize import Optimizer
from elmwood.tuning.space import Key, SearchSpace

# The search gives up after this many restarts in a row find nothing new, plus two for each
# candidate wanted. What is left of the space is then too small to hit.
MAX_FRUITLESS_RESTARTS = 1000


def explore(
    loss: Callable[[list[Key]], Sequence[float]],
    space: SearchSpace,
    start: Callable[..., Optimizer],
    max_evals: int,
) -> None:
    """Pass batches of new keys to `loss`, until it has seen `max_evals` or the whole space.

    Integers and categories make different points the same candidate. A repeat is answered from
    memory and costs nothing, so when one optimiser ends, `start` makes another for the rest of
    the budget: from the best candidates if the last one found something new, else afresh.
    """
    bounds = [(0, 1)] * len(space.dimensions)
    wanted = int(min(max_evals, space.size))
    losses: dict[Key, float] = {}
    points: dict[Key, list[float]] = {}
    optimizer = start(bounds, max_evals=wanted)
    size = optimizer.population_size
    n_fruitless = known_at_start = 0
    while len(losses) < wanted and n_fruitless < MAX_FRUITLESS_RESTARTS + 2 * wanted:
        if optimizer.done and len(losses) > known_at_start:
            # Some methods start from twice their population.
            best_points = [
                points[key] for key in sorted(losses, key=losses.__getitem__)[: 2 * size]
            ]
            budget = len(best_points) + min(wanted, 10 * size)
            optimizer = start(bounds, max_evals=budget, population_size=size, x0=best_points)
            n_fruitless, known_at_start = 0, len(losses)
        elif optimizer.done:
            optimizer = start(bounds, max_evals=size, population_size=size)
            n_fruitless += 1
        asked = optimizer.ask().tolist()
        keys = [space.key(point) for point in asked]
        points.update(zip(keys, asked, strict=True))
        new = [key for key in dict.fromkeys(keys) if key not in losses][: wanted - len(losses)]
        if new:
            values = np.nan_to_num(loss(new), nan=np.inf, posinf=np.inf, neginf=np.inf)
            losses.update(zip(new, values, strict=True))
        optimizer.tell([losses.get(key, np.inf) for key in keys])
