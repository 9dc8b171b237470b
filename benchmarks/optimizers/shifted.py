"""Our COA against mealpy's, on classic functions whose optimum is moved off the origin."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import rosen

from .contenders import Box, Objective, run
from .journal import Journal
from .ranking import mean_errors
from .tables import print_table

N_DIMS = 30
MAX_EVALS = 60_000


def _ackley(z: np.ndarray) -> np.ndarray:
    funnel = 20 * np.exp(-0.2 * np.sqrt((z**2).mean(axis=1)))
    return 20 + np.e - funnel - np.exp(np.cos(2 * np.pi * z).mean(axis=1))


def _griewank(z: np.ndarray) -> np.ndarray:
    ripples = np.cos(z / np.sqrt(np.arange(z.shape[1]) + 1)).prod(axis=1)
    return 1 + (z**2).sum(axis=1) / 4000 - ripples


def _schaffer(z: np.ndarray) -> np.ndarray:
    square = (z**2).sum(axis=1)
    return 0.5 + (np.sin(np.sqrt(square)) ** 2 - 0.5) / (1 + 0.001 * square) ** 2


# Each function of z = x − optimum, and the half-width of its customary box.
FUNCTIONS = {
    "sphere": (lambda z: (z**2).sum(axis=1), 100),
    "rosenbrock": (lambda z: rosen(z.T + 1), 30),
    "rastrigin": (lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(axis=1), 5.12),
    "ackley": (_ackley, 32),
    "griewank": (_griewank, 600),
    "schaffer": (_schaffer, 100),
}


def shifted(name: str, n_dims: int, seed: int) -> tuple[Objective, Box]:
    """Return the function with its optimum anywhere in the inner 80 % of the box, and the box."""
    function, reach = FUNCTIONS[name]
    # A stream of its own: an optimiser with the same seed must not draw the optimum.
    optimum = np.random.default_rng([seed, 1]).uniform(-0.8 * reach, 0.8 * reach, n_dims)
    return lambda points: function(points - optimum), [(-reach, reach)] * n_dims


def shifted_error(
    method: str, settings: dict[str, Any], name: str, n_dims: int, max_evals: int, seed: int
) -> float:
    return float(run(method, *shifted(name, n_dims, seed), max_evals, seed, **settings).best)


def compare(journal: Journal, seeds: Sequence[int]) -> None:
    methods = ("coa", "mealpy-coa")
    tasks = [(name, N_DIMS, MAX_EVALS) for name in FUNCTIONS]
    means = mean_errors(journal, shifted_error, [(name, {}) for name in methods], tasks, seeds).T
    print_table(
        f"Mean error of {len(seeds)} seeds, D = {N_DIMS}, {MAX_EVALS} evaluations",
        ["function", *methods],
        [(name, *row) for name, row in zip(FUNCTIONS, means, strict=True)],
    )
