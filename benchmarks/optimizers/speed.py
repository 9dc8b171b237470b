"""Time for each evaluation of a shifted 30-D sphere, where the method's own cost is nearly all."""

import time

from elmwood.optimize import METHODS

from .contenders import run
from .shifted import MAX_EVALS, N_DIMS, shifted
from .tables import print_table

SMALL_BUDGET = 500
# SciPy gets a population like ours, with which it is faster than with its default of 450.
PEERS = {"scipy-de": {"popsize": 3}, "mealpy-coa": {}}


def seconds_per_eval(method: str, max_evals: int, repeats: int) -> float:
    """The best of several runs."""
    fun, bounds = shifted("sphere", N_DIMS, 0)
    times = []
    for seed in range(repeats):
        started = time.perf_counter()
        n_evals = run(method, fun, bounds, max_evals, seed, **PEERS.get(method, {})).nfev
        times.append((time.perf_counter() - started) / n_evals)
    return min(times)


def compare() -> None:
    cost = {method: seconds_per_eval(method, MAX_EVALS, 3) for method in (*METHODS, *PEERS)}
    print_table(
        f"Time for each of {MAX_EVALS} evaluations, and for a whole search of {SMALL_BUDGET}",
        ["method", "µs", *(f"× as fast as {peer}" for peer in PEERS), "ms a search"],
        [
            (
                method,
                1e6 * seconds,
                *(cost[peer] / seconds for peer in PEERS),
                1e3 * SMALL_BUDGET * seconds_per_eval(method, SMALL_BUDGET, 10),
            )
            for method, seconds in cost.items()
        ],
    )
