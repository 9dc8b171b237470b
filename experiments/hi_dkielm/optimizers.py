"""The paper's optimisers on equal budgets, each with the best of four settings on other tasks."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.optimizers.cec import GRIDS, final_error
from benchmarks.optimizers.contenders import run_ours
from benchmarks.optimizers.problems import EVALS_PER_DIM, HELD_OUT, Problem
from benchmarks.optimizers.ranking import Entry, duel, mean_ranks, tune
from benchmarks.optimizers.shifted import FUNCTIONS, shifted, shifted_error
from experiments.harness import Run, spread
from experiments.hi_dkielm.figures import panels

# Far from the seeds of the trials, so that tuning meets other optima.
TUNING_SEEDS = (1000, 1001, 1002)
POPULATIONS = [{"population_size": size} for size in (100, 40, 20, 10)]

COYOTE_GRID = [
    {},
    {"population_size": 50},
    {"pack_size": 10},
    {"population_size": 200, "pack_size": 10},
]
CEC_GRIDS = {
    "hcobso": GRIDS["hcobso"],
    "coa": COYOTE_GRID,
    "icoa": COYOTE_GRID,
    "bso": [{}, {"population_size": 30}, {"population_size": 300}, {"final_step": 0.03}],
    "lpb": [{}, {"margin": 0.5}, {"population_size": 300}, {"population_size": 300, "margin": 0.5}],
    "fdo": [{}, {"population_size": 100}, {"population_size": 300}, {"population_size": 1000}],
}
# The paper takes three functions from each group of CEC2017. Without F2, the first has two.
CEC_TUNING = [Problem("cec2017", number) for number in (5, 7, 9, 11, 13, 15, 21, 23, 25)]
CEC_PROBLEMS = [
    *(Problem("cec2017", number) for number in (1, 3, 4, 6, 8, 12, 14, 16, 22, 24, 26)),
    *(Problem("cec2019", number) for number in range(1, 11)),
]
# The methods that the paper ranks on each suite.
CEC_FIELDS = {
    "cec2017": ["hcobso", "hcobso5", "icoa", "coa", "bso"],
    "cec2019": ["hcobso", "hcobso5", "coa", "bso", "lpb", "fdo"],
}


def best_so_far(
    method: str, settings: dict[str, Any], n_dims: int, max_evals: int, seed: int
) -> list[dict]:
    sphere = shifted("sphere", n_dims, seed)
    nfev, least = run_ours(method, *sphere, max_evals, seed, **settings).history
    marks = np.linspace(0, max_evals, 31).astype(int)[1:]
    reached = least[np.searchsorted(nfev, marks[marks >= nfev[0]], side="right") - 1]
    return [
        {"evaluations": mark, "error": error}
        for mark, error in zip(marks[marks >= nfev[0]], reached, strict=True)
    ]


def convergence(run: Run) -> None:
    """Improved BSO against GA, PSO, DE and BSO on a shifted sphere."""
    task = (30, run.size(3000, 15_000, 15_000))
    grids = dict.fromkeys(("ibso", "bso", "ga", "pso", "de"), POPULATIONS)
    entries = tune(run.journal, shifted_error, grids, [("sphere", *task)], TUNING_SEEDS)
    _show_settings(run, "convergence_settings", entries)
    jobs = [(*entry, *task) for entry in entries.values()]
    trials = run.trials(best_so_far, jobs, run.size(3, 50, 50))
    run.csv("convergence_trials", trials)
    # Errors span many decades, so one stalled run would decide a plain mean.
    trials["log10 error"] = np.log10(trials.error.clip(lower=1e-30))
    shown = trials[trials.evaluations % (task[1] // 3) == 0]
    table = spread(shown, "log10 error", "evaluations", "method")
    run.table("convergence", "log₁₀ of the error on a shifted sphere, D = 30", table)
    trials["sphere"] = "Shifted sphere, D = 30"
    figure = panels(trials, "sphere", "method", "evaluations", "log10 error")
    run.figure("convergence", figure)


def cec_trial(
    name: str, entry: Entry, problem: Problem, evals_per_dim: int, seed: int
) -> dict[str, float]:
    return {"error": final_error(*entry, problem, evals_per_dim, seed)}


def cec(run: Run) -> None:
    """The ablation ranks on CEC2017 and CEC2019, which need minionpy."""
    budget = run.size(200, EVALS_PER_DIM, EVALS_PER_DIM)
    tasks = [(problem, budget) for problem in CEC_TUNING]
    entries = tune(run.journal, final_error, CEC_GRIDS, tasks, TUNING_SEEDS[:1])
    entries["hcobso5"] = ("hcobso", entries["hcobso"][1] | {"pack_sizes": (5, 5)})
    _show_settings(run, "cec_settings", entries)
    jobs = [(name, entries[name], p, budget) for p in CEC_PROBLEMS for name in CEC_FIELDS[p.suite]]
    trials = run.trials(cec_trial, jobs, run.size(2, 10, 50))
    trials["function"] = trials.problem.map(str)
    run.csv("cec_trials", trials)
    for suite in CEC_FIELDS:
        part = trials[trials.function.str.startswith(suite)]
        run.table(suite, f"Error on {suite}", spread(part, "error", "function", "name", ".3g"))
        groups = {"all": part, "held out": part[part.function.isin(map(str, HELD_OUT))]}
        run.table(f"{suite}_ranks", f"Ranks on {suite}", _ranks(groups, "name"))


def classic_trial(
    method: str, settings: dict[str, Any], function: str, n_dims: int, max_evals: int, seed: int
) -> dict[str, float]:
    return {"error": shifted_error(method, settings, function, n_dims, max_evals, seed)}


def classic(run: Run) -> None:
    """HCOBSO against COA, BSO, ICOA and DE-MPGWO on six shifted classic functions."""
    # The paper gives both 100 or 500 generations of 100, and 2000 generations of 40.
    budgets = run.size((500, 500, 1500), (10_000, 10_000, 50_000), (80_000,) * 3)
    grids = dict.fromkeys(("hcobso", "coa", "bso", "icoa", "de-mpgwo"), POPULATIONS)
    jobs = []
    for n_dims, max_evals in zip((2, 10, 30), budgets, strict=True):
        tasks = [(name, n_dims, max_evals) for name in (FUNCTIONS if n_dims > 2 else ["schaffer"])]
        entries = tune(run.journal, shifted_error, grids, tasks, TUNING_SEEDS)
        _show_settings(run, f"classic_settings_{n_dims}", entries)
        jobs += [(*entry, *task) for task in tasks for entry in entries.values()]
    trials = run.trials(classic_trial, jobs, run.size(2, 30, 50))
    run.csv("classic_trials", trials)
    run.table("classic", "Error", spread(trials, "error", ["n_dims", "function"], "method", ".2g"))
    groups = {f"D = {n_dims}": trials[trials.n_dims == n_dims] for n_dims in (10, 30)}
    run.table("classic_ranks", "Ranks", _ranks(groups, "method"))


def _show_settings(run: Run, name: str, entries: dict[str, Entry]) -> None:
    chosen = pd.Series({label: str(entry[1] or "defaults") for label, entry in entries.items()})
    run.table(name, "The best settings", chosen.rename_axis("method").to_frame("settings"))


def _ranks(groups: dict[str, pd.DataFrame], method: str) -> pd.DataFrame:
    """The paper's mean rank of mean errors, the rank's spread over seeds, and HCOBSO's duels."""

    def errors(trials: pd.DataFrame) -> pd.DataFrame:
        return trials.pivot_table("error", method, "function", sort=False)

    rows = {}
    for group, trials in groups.items():
        means = errors(trials)
        by_seed = pd.DataFrame(mean_ranks(errors(one).values) for _, one in trials.groupby("seed"))
        rows[group, "rank of mean errors"] = [f"{rank:.2f}" for rank in mean_ranks(means.values)]
        rows[group, "rank in one seed"] = [
            f"{ranks.mean():.2f} ± {ranks.std():.2f}" for _, ranks in by_seed.items()
        ]
        rows[group, "HCOBSO wins / ties / loses"] = [
            duel(means.loc["hcobso"].values, rival) for rival in means.values
        ]
    table = pd.DataFrame(rows, index=means.index).T
    return table.rename_axis(["functions", "measure"])
