"""Spend a budget of distinct candidates, on an optimiser that may repeat itself."""

from collections.abc import Callable, Sequence

import numpy as np

from elmwood.optimize import Optimizer

from ._space import Key, SearchSpace

# After this many repeats in a row, what is left of the space is too small to find.
MAX_REPEATS = 10_000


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
    optimizer = start(bounds, max_evals=max_evals)
    size = optimizer.population_size
    repeats = known_at_start = 0
    while len(losses) < wanted and repeats < MAX_REPEATS:
        if optimizer.done and len(losses) > known_at_start:
            # Some methods start from twice their population.
            leaders = [points[key] for key in sorted(losses, key=losses.__getitem__)[: 2 * size]]
            budget, known_at_start = len(leaders) + max_evals, len(losses)
            optimizer = start(bounds, max_evals=budget, population_size=size, x0=leaders)
        elif optimizer.done:
            optimizer = start(bounds, max_evals=size, population_size=size)
        asked = optimizer.ask().tolist()
        keys = [space.key(point) for point in asked]
        points.update(zip(keys, asked, strict=True))
        new = [key for key in dict.fromkeys(keys) if key not in losses][: wanted - len(losses)]
        if new:
            values = np.nan_to_num(loss(new), nan=np.inf, posinf=np.inf, neginf=np.inf)
            losses.update(zip(new, values, strict=True))
        repeats = 0 if new else repeats + len(keys)
        optimizer.tell([losses.get(key, np.inf) for key in keys])
