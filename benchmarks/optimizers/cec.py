"""Final errors and ranks on CEC2017 (D = 30) and CEC2019, at 10000 evaluations a dimension."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .contenders import run
from .journal import Journal
from .problems import DEVELOPMENT, EVALS_PER_DIM, HELD_OUT, PROBLEMS, SUITES, Problem
from .tables import print_table

Entry = tuple[str, dict[str, Any]]

TUNING_SEED = 0  # The comparison's seeds start at 1.
PAPER_FIELD = ("hcobso", "hcobso5", "coa", "icoa", "bso", "lpb", "fdo")
PEER_FIELD = ("scipy-de, defaults", "scipy-de", "l-shade")
COYOTE_GRID = [
    {},
    {"population_size": 50},
    {"pack_size": 10},
    {"population_size": 200, "pack_size": 10},
]
GRIDS: dict[str, list[dict[str, Any]]] = {
    "hcobso": [{}, {"late": 0.25}, {"late": 0.5}, {"population_size": 200}],
    "coa": COYOTE_GRID,
    "icoa": COYOTE_GRID,
    "bso": [{}, {"population_size": 30}, {"population_size": 300}, {"final_step": 1.0}],
    "lpb": [{}, {"margin": 0.5}, {"population_size": 300}, {"population_size": 300, "margin": 0.5}],
    "fdo": [{}, {"population_size": 100}, {"population_size": 300}, {"population_size": 1000}],
    "scipy-de": [
        {},
        {"popsize": 3},
        {"popsize": 3, "strategy": "rand1bin", "mutation": 0.5, "recombination": 0.9},
        {"popsize": 3, "strategy": "randtobest1bin", "recombination": 0.9},
    ],
    "l-shade": [{}, {"popsize": 18}],
}


def final_error(method: str, settings: dict[str, Any], problem: Problem, seed: int) -> float:
    fun, bounds = problem.build()
    error = run(method, fun, bounds, EVALS_PER_DIM * len(bounds), seed, **settings).best
    return float(error) if error > 1e-8 else 0.0  # The competition's rule.


def mean_errors(
    journal: Journal, entries: Sequence[Entry], problems: Sequence[Problem], seeds: Sequence[int]
) -> np.ndarray:
    """Return the mean final error of each entry (rows) on each problem (columns)."""
    jobs = [(*entry, p, seed) for seed, entry, p in product(seeds, entries, problems)]
    errors = np.reshape(journal.map(final_error, jobs), (len(seeds), len(entries), -1))
    # Runs that end in the same minimum differ by rounding alone, and should tie.
    return errors.mean(axis=0).round(6)


def mean_ranks(errors: np.ndarray) -> np.ndarray:
    return rankdata(errors, axis=0).mean(axis=1)


def tune(journal: Journal) -> dict[str, Entry]:
    """Return each method with those of its settings that rank best on the development half."""
    chosen, rows = {}, []
    for method, grid in GRIDS.items():
        entries = [(method, settings) for settings in grid]
        ranks = mean_ranks(mean_errors(journal, entries, DEVELOPMENT, [TUNING_SEED]))
        chosen[method] = entries[ranks.argmin()]
        rows.append((method, chosen[method][1] or "defaults", ranks.min(), ranks[0]))
    header = ["method", "best settings", "their rank", "rank of the defaults"]
    print_table("Tuning on the development half", header, rows)
    return chosen


def compare(journal: Journal, seeds: Sequence[int]) -> None:
    entries = tune(journal)
    entries["hcobso5"] = ("hcobso", entries["hcobso"][1] | {"pack_sizes": (5, 5)})
    entries["scipy-de, defaults"] = ("scipy-de", {})
    names = (*PAPER_FIELD, *PEER_FIELD)
    errors = mean_errors(journal, [entries[name] for name in names], PROBLEMS, seeds)
    rows = [(problem, *column) for problem, column in zip(PROBLEMS, errors.T, strict=True)]
    print_table(f"Mean error of {len(seeds)} seeds", ["function", *names], rows)

    groups = {"all": PROBLEMS, "development": DEVELOPMENT, "held out": HELD_OUT}
    groups |= {suite: [p for p in PROBLEMS if p.suite == suite] for suite in SUITES}
    ranks, duels = [], []
    for group, problems in groups.items():
        part = errors[:, [PROBLEMS.index(problem) for problem in problems]]
        label = f"{group} ({len(problems)})"
        ranks.append((label, *(f"{rank:.2f}" for rank in mean_ranks(part[: len(PAPER_FIELD)]))))
        duels.append((label, *(_duel(part[0], rival) for rival in part[1:])))
    print_table("Mean rank", ["functions", *PAPER_FIELD], ranks)
    print_table("Where HCOBSO wins / ties / loses", ["functions", *names[1:]], duels)


def _duel(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"{(ours < theirs).sum()} / {(ours == theirs).sum()} / {(ours > theirs).sum()}"
