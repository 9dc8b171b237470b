"""A line search on a grid, for losses that are too costly to compute at every point."""

from collections.abc import Callable


def descend(
    loss: Callable[[int], float], start: int, low: int, high: int, tolerance: float = 0.0
) -> int:
    """Step from `start` while the loss falls by more than the relative `tolerance`."""
    best, least = start, loss(start)
    for step in -1, 1:
        while low <= best + step <= high and (trial := loss(best + step)) < least * (1 - tolerance):
            best, least = best + step, trial
        if best != start:
            break
    return best
