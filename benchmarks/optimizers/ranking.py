"""Rank methods by their errors, and give each the best of its settings."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .journal import Journal

Entry = tuple[str, dict[str, Any]]  # a method and its settings


def mean_errors(
    journal: Journal,
    error: Callable[..., float],
    entries: Sequence[Entry],
    tasks: Sequence[tuple],
    seeds: Sequence[int],
) -> np.ndarray:
    """Return the mean `error(*entry, *task, seed)` of each entry (rows) on each task (columns)."""
    jobs = [(*entry, *task, seed) for seed, entry, task in product(seeds, entries, tasks)]
    return np.reshape(journal.map(error, jobs), (len(seeds), len(entries), -1)).mean(axis=0)


def mean_ranks(errors: np.ndarray) -> np.ndarray:
    """Of each row, over the columns."""
    return rankdata(_rounded(errors), axis=0).mean(axis=1)


def duel(ours: np.ndarray, theirs: np.ndarray) -> str:
    """How often ours wins, ties and loses."""
    ours, theirs = _rounded(ours), _rounded(theirs)
    return f"{(ours < theirs).sum()} / {(ours == theirs).sum()} / {(ours > theirs).sum()}"


def tune(
    journal: Journal,
    error: Callable[..., float],
    grids: Mapping[str, Sequence[dict[str, Any]]],
    tasks: Sequence[tuple],
    seeds: Sequence[int],
) -> dict[str, Entry]:
    """Return each method with those of its settings that rank best on `tasks`."""
    chosen = {}
    for method, grid in grids.items():
        entries = [(method, settings) for settings in grid]
        ranks = mean_ranks(mean_errors(journal, error, entries, tasks, seeds))
        chosen[method] = entries[ranks.argmin()]
    return chosen


def _rounded(errors: np.ndarray) -> np.ndarray:
    # Runs that end in the same minimum differ by rounding alone, and should tie.
    return np.round(errors, 6)
