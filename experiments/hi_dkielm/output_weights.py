"""HCOBSO searching the output weights, as the paper's text has it, against the closed form."""

from functools import partial

import numpy as np
from scipy import linalg

from elmwood.optimize import minimize
from experiments.data import Dataset
from experiments.harness import Run, cpu_timed, spread
from experiments.hi_dkielm.models import OURS, network, rmse, split

SETS = ("auto_mpg", "california_housing", "delta_elevators", "kin8nm")


def search_weights(
    data: Dataset, nodes: int, budgets: tuple[int, ...], rows: int | None, seed: int
) -> list[dict]:
    """On one network's nodes, each way to minimise ‖H β − t‖² + α ‖β‖², with H and t centred."""
    X, y, X_test, y_test = split(data, rows, seed)
    fitted = network(OURS, nodes, True, seed).fit(X, y)
    H, H_test = fitted.hidden_outputs(X), fitted.hidden_outputs(X_test)
    H, H_test, t = H - H.mean(axis=0), H_test - H.mean(axis=0), y - y.mean()
    # Both ways start from these sums, so a trial's cost does not depend on the rows.
    gram, cross, total = H.T @ H + fitted.alpha_ * np.eye(H.shape[1]), H.T @ t, t @ t

    def objective(weights: np.ndarray) -> np.ndarray:
        return total + ((weights @ gram - 2 * cross) * weights).sum(axis=-1)

    seconds, best = cpu_timed(lambda: linalg.cho_solve(linalg.cho_factor(gram), cross))
    found = {"closed form": (seconds, best)}
    # A favour to the search, which could not know the size of the answer.
    reach = 2 * np.abs(best).max()
    search = partial(minimize, objective, [(-reach, reach)] * len(best), rng=seed, vectorized=True)
    for budget in budgets:
        seconds, result = cpu_timed(partial(search, method="hcobso", max_evals=budget))
        found[f"HCOBSO, {budget}"] = seconds, result.x
    return [
        {
            "way": way,
            "excess": 100 * (objective(weights) / objective(best) - 1),
            "error": 100 * rmse(H_test @ weights + y.mean(), y_test),
            "milliseconds": 1000 * seconds,
        }
        for way, (seconds, weights) in found.items()
    ]


def output_weights(run: Run) -> None:
    """HCOBSO searching the output weights, against the closed form."""
    sizes = run.size((10, (500, 5000), 500), *[(50, (5000, 50_000, 500_000), None)] * 2)
    jobs = [(data, *sizes) for data in run.datasets(SETS)]
    trials = run.trials(search_weights, jobs, run.size(1, 10, 50))
    run.csv("weights_trials", trials)
    for value, title in (
        ("error", "Test RMSE × 100"),
        ("excess", "The objective's excess over its minimum, %"),
        ("milliseconds", "CPU milliseconds"),
    ):
        run.table(f"weights_{value}", title, spread(trials, value, "data", "way"))
