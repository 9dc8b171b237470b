"""Our COA against mealpy's, on classic functions whose optimum is moved off the origin."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import rosen

from .contenders import Objective, run
from .journal import Journal
from .tables import print_table

N_DIMS = 30
MAX_EVALS = 60_000


def _ackley(z: np.ndarray) -> np.ndarray:
    funnel = 20 * np.exp(-0.2 * np.sqrt((z**2).mean(axis=1)))
    return 20 + np.e - funnel - np.exp(np.cos(2 * np.pi * z).mean(axis=1))


def _griewank(z: np.ndarray) -> np.ndarray:
    return 1 + (z**2).sum(axis=1) / 4000 - np.cos(z / np.sqrt(np.arange(N_DIMS) + 1)).prod(axis=1)


# Each function of z = x − optimum, and the half-width of its customary box.
FUNCTIONS = {
    "sphere": (lambda z: (z**2).sum(axis=1), 100),
    "rosenbrock": (lambda z: rosen(z.T + 1), 30),
    "rastrigin": (lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(axis=1), 5.12),
    "ackley": (_ackley, 32),
    "griewank": (_griewank, 600),
}


def shifted(name: str, seed: int) -> tuple[Objective, list[tuple[float, float]]]:
    """Return the function with its optimum anywhere in the inner 80 % of the box, and the box."""
    function, reach = FUNCTIONS[name]
    # A stream of its own: an optimiser with the same seed must not draw the optimum.
    optimum = np.random.default_rng([seed, 1]).uniform(-0.8 * reach, 0.8 * reach, N_DIMS)
    return lambda points: function(points - optimum), [(-reach, reach)] * N_DIMS


def shifted_error(name: str, method: str, seed: int) -> float:
    return float(run(method, *shifted(name, seed), MAX_EVALS, seed).best)


def compare(journal: Journal, seeds: Sequence[int]) -> None:
    methods = ("coa", "mealpy-coa")
    errors = journal.map(shifted_error, list(product(FUNCTIONS, methods, seeds)))
    means = np.reshape(errors, (len(FUNCTIONS), len(methods), -1)).mean(axis=2)
    print_table(
        f"Mean error of {len(seeds)} seeds, D = {N_DIMS}, {MAX_EVALS} evaluations",
        ["function", *methods],
        [(name, *row) for name, row in zip(FUNCTIONS, means, strict=True)],
    )
