"""One way to run our methods and their peers on an equal budget.

minionpy and mealpy are imported where they are used, since few commands need them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from elmwood.optimize import minimize

Objective = Callable[[np.ndarray], np.ndarray]
Box = list[tuple[float, float]]


class Meter:
    """A vectorised objective that keeps the best of its first `max_evals` values.

    Peers finish their last generation; what they find past the budget does not count.
    """

    def __init__(self, fun: Objective, max_evals: int) -> None:
        self.fun, self.max_evals = fun, max_evals
        self.nfev, self.best = 0, np.inf

    def __call__(self, points: np.ndarray) -> np.ndarray:
        values = self.fun(points)
        self.best = values[: max(self.max_evals - self.nfev, 0)].min(initial=self.best)
        self.nfev += len(values)
        return values


def run(
    method: str, fun: Objective, bounds: Box, max_evals: int, seed: int, **settings: Any
) -> Meter:
    meter = Meter(fun, max_evals)
    if method in PEERS:
        PEERS[method](meter, bounds, seed, **settings)
    else:
        run_ours(method, meter, bounds, max_evals, seed, **settings)
    return meter


def run_ours(
    method: str,
    fun: Objective,
    bounds: Box,
    max_evals: int,
    seed: int,
    population_size: int | None = None,
    **options: Any,
) -> OptimizeResult:
    return minimize(
        fun,
        bounds,
        method=method,
        max_evals=max_evals,
        rng=seed,
        vectorized=True,
        population_size=population_size,
        options=options,
    )


def _scipy_de(meter: Meter, bounds: Box, seed: int, popsize: int = 15, **settings: Any) -> None:
    differential_evolution(
        lambda columns: meter(columns.T),
        bounds,
        popsize=popsize,
        maxiter=meter.max_evals // (popsize * len(bounds)),
        tol=0,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=seed,
        **settings,
    )


def _lshade(meter: Meter, bounds: Box, seed: int, popsize: int = 5) -> None:
    import minionpy

    minionpy.LSHADE(
        lambda rows: meter(np.array(rows)).tolist(),
        bounds,
        maxevals=meter.max_evals,
        seed=seed,
        options={"population_size": popsize * len(bounds), "x_tol": 0.0},
    ).optimize()


def _mealpy_coa(meter: Meter, bounds: Box, seed: int) -> None:
    from mealpy import COA, FloatVar

    lower, upper = zip(*bounds, strict=True)
    problem = {
        "obj_func": lambda point: meter(point[None])[0],
        "bounds": FloatVar(lb=lower, ub=upper),
        "minmax": "min",
        "log_to": None,
    }
    # A generation of 20 packs of 5 costs 120 evaluations.
    COA.OriginalCOA(epoch=meter.max_evals // 120 + 1).solve(problem, seed=seed)


PEERS = {"scipy-de": _scipy_de, "l-shade": _lshade, "mealpy-coa": _mealpy_coa}
