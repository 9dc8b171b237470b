"""HCOBSO beside SciPy and L-SHADE on CEC2017 (D = 30) and CEC2019."""

from collections.abc import Sequence
from typing import Any

from .contenders import run
from .journal import Journal
from .problems import DEVELOPMENT, EVALS_PER_DIM, HELD_OUT, PROBLEMS, Problem
from .ranking import duel, mean_errors, tune
from .tables import print_table

TUNING_SEED = 0  # The comparison's seeds start at 1.
GRIDS: dict[str, list[dict[str, Any]]] = {
    "hcobso": [{}, {"late": 0.25}, {"late": 0.5}, {"population_size": 200}],
    "scipy-de": [
        {},
        {"popsize": 3},
        {"popsize": 3, "strategy": "rand1bin", "mutation": 0.5, "recombination": 0.9},
        {"popsize": 3, "strategy": "randtobest1bin", "recombination": 0.9},
    ],
    "l-shade": [{}, {"popsize": 18}],
}


def final_error(
    method: str, settings: dict[str, Any], problem: Problem, evals_per_dim: int, seed: int
) -> float:
    fun, bounds = problem.build()
    error = run(method, fun, bounds, evals_per_dim * len(bounds), seed, **settings).best
    return float(error) if error > 1e-8 else 0.0  # The competition's rule.


def compare(journal: Journal, seeds: Sequence[int]) -> None:
    development = [(problem, EVALS_PER_DIM) for problem in DEVELOPMENT]
    entries = tune(journal, final_error, GRIDS, development, [TUNING_SEED])
    print_table("Best on the development half", ["method", "settings"], entries.values())
    entries["scipy-de, defaults"] = ("scipy-de", {})
    tasks = [(problem, EVALS_PER_DIM) for problem in PROBLEMS]
    errors = mean_errors(journal, final_error, list(entries.values()), tasks, seeds)
    rows = [(problem, *column) for problem, column in zip(PROBLEMS, errors.T, strict=True)]
    print_table(f"Mean error of {len(seeds)} seeds", ["function", *entries], rows)

    duels = []
    for group, problems in ("all", PROBLEMS), ("development", DEVELOPMENT), ("held out", HELD_OUT):
        ours, *rivals = errors[:, [PROBLEMS.index(problem) for problem in problems]]
        duels.append((f"{group} ({len(problems)})", *(duel(ours, rival) for rival in rivals)))
    print_table("Where HCOBSO wins / ties / loses", ["functions", *list(entries)[1:]], duels)
