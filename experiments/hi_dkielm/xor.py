"""XOR from its four rows."""

import numpy as np

from experiments.harness import Run
from experiments.hi_dkielm.models import OURS, RIVALS, network, rmse

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
TARGETS = np.array([0, 1, 1, 0], float)
GOAL = 0.001  # the paper's RMSE
JITTER = 0.05


def learn_xor(model: str, most_nodes: int, seed: int) -> dict[str, float]:
    """The smallest network that meets the goal, or else the largest."""
    if model == "ELM":
        widths = [nodes for nodes in (*range(1, 10), 20, 50, 200) if nodes < most_nodes]
        candidates = [network(model, nodes, True, seed) for nodes in (*widths, most_nodes)]
    else:
        stop = {"target_error": GOAL**2 / TARGETS.var(), "patience": None}
        candidates = [network(model, most_nodes, True, seed, **stop)]
    for fitted in candidates:
        if (error := rmse(fitted.fit(CORNERS, TARGETS).predict(CORNERS), TARGETS)) <= GOAL:
            break
    near = np.random.default_rng(seed).normal(np.tile(CORNERS, (250, 1)), JITTER)
    return {
        "reached": error <= GOAL,
        "nodes": fitted.hidden_outputs(CORNERS).shape[1],
        "near": rmse(fitted.predict(near), np.tile(TARGETS, 250)),
    }


def xor(run: Run) -> None:
    """The nodes that each model needs for an RMSE of 0.001 on XOR."""
    most_nodes = run.size(50, 2000, 2000)
    jobs = [(model, most_nodes) for model in (OURS, *RIVALS)]
    trials = run.trials(learn_xor, jobs, run.size(2, 20, 50))
    run.csv("xor_trials", trials)
    columns = {
        "runs that reach it": ("reached", "sum"),
        "median nodes": ("nodes", "median"),
        "fewest": ("nodes", "min"),
        "most": ("nodes", "max"),
        "median RMSE near the corners": ("near", "median"),
    }
    table = trials.groupby("model", sort=False).agg(**columns)
    run.table("xor", f"XOR to an RMSE of {GOAL}, with at most {most_nodes} nodes", table)
