"""HI-DKIELM against the ELM and the incremental ELMs, on tables."""

from typing import Any

import pandas as pd

from benchmarks import datasets
from experiments.data import Dataset
from experiments.harness import Run, cpu_timed, spread
from experiments.hi_dkielm.figures import panels
from experiments.hi_dkielm.models import (
    FAMILIES,
    OURS,
    RIVALS,
    error_on_test_rows,
    is_regression,
    network,
    split,
)

CLASSIFICATION = (
    "codon_usage_5class", "connect_4", "dry_bean", "hill_valley", "hill_valley_noise",
    "internet_firewall", "letter", "magic", "satimage", "segment", "sensorless_drive_subset",
    "usps",
)  # fmt: skip
# The five sets that the paper's text names, and one more for classes.
NAMED = ("auto_mpg", "california_housing", "delta_elevators", "connect_4", "hill_valley", "segment")
ERROR = "test error, %"


def fit_and_score(
    data: Dataset, model: str, nodes: int, settings: dict[str, Any], rows: int | None, seed: int
) -> dict[str, float]:
    parts, regression = split(data, rows, seed), is_regression(data)
    estimator = network(model, nodes, regression, seed, **settings)
    seconds, _ = cpu_timed(estimator.fit, parts.X, parts.y)
    return {
        ERROR: error_on_test_rows(estimator, parts, regression),
        "seconds": seconds,
        "kept": getattr(estimator, "n_hidden_", nodes),
    }


def _trials(run: Run, names: tuple[str, ...], fits: list[tuple]) -> pd.DataFrame:
    """Each of `fits`, a model with its nodes and settings, on each set."""
    rows = run.size(500, None, None)
    jobs = [(data, *fit, rows) for data in run.datasets(names) for fit in fits]
    return run.trials(fit_and_score, jobs, run.size(1, 10, 50))


def hyperparameters(run: Run) -> None:
    """Test error over the penalty C and the number of nodes L, beside an ELM."""
    widths = run.size((5, 10), (10, 30, 100), (10, 30, 100, 300))
    exponents = run.size((-2, 2, 6), range(-4, 7, 2), range(-6, 11))
    alphas = {f"1e{exponent}": 10.0**-exponent for exponent in exponents} | {"auto": "auto"}
    # Without its early stop, HI-DKIELM has exactly L nodes.
    models = [(OURS, nodes, {"patience": None}) for nodes in widths]
    models += [("ELM", nodes, {}) for nodes in (*widths, 10 * widths[-1])]
    fits = [(*model, own | {"alpha": alpha}) for *model, own in models for alpha in alphas.values()]
    trials = _trials(run, ("satimage", "segment"), fits)
    labels = {alpha: label for label, alpha in alphas.items()}
    trials["C"] = [labels[settings["alpha"]] for settings in trials.settings]
    run.csv("hyperparameters_trials", trials)
    table = spread(trials, ERROR, ["data", "model", "nodes"], "C", ".1f")
    run.table("hyperparameters", "Test error, %, by C", table)
    fixed = trials[trials.C != "auto"].astype({"C": float})
    fixed["panel"] = fixed.model + " on " + fixed.data
    # Larger errors would hide the differences that matter.
    figure = panels(fixed, "panel", "nodes", "C", ERROR, xscale="log", ylim=(0, 30))
    run.figure("hyperparameters", figure)


def tables(run: Run) -> None:
    """Test error and training time of every model at 50 nodes, and of a wide ELM."""
    nodes, wide = run.size((10, 200), (50, 1000), (50, 1000))
    fits = [*((model, nodes, {}) for model in FAMILIES), ("ELM", wide, {})]
    trials = _trials(run, datasets.REGRESSION + CLASSIFICATION, fits)
    trials.loc[trials.nodes == wide, "model"] = f"ELM, {wide}"
    run.csv("tables_trials", trials)
    for regression, part in trials.groupby(trials.data.isin(datasets.REGRESSION)):
        kind, error = ("regression", "RMSE × 100") if regression else ("classes", "error, %")
        errors = spread(part, ERROR, "data", "model", ".2f" if regression else ".1f")
        run.table(kind, f"Test {error}", errors)
        run.table(f"{kind}_seconds", "CPU seconds to fit", spread(part, "seconds", "data", "model"))
        run.table(f"{kind}_summary", f"{OURS} against each model", _summary(part))


def _summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Wins by the mean of the repeats, and ratios in the median over the sets."""
    errors = trials.pivot_table(ERROR, ["data", "seed"], "model", sort=False)
    # All models share a repeat's split, so its differences are paired.
    lead = errors.sub(errors[OURS], axis=0).groupby("data")
    mean, margin = lead.mean(), 2 * lead.sem()
    means, seconds = (trials.pivot_table(value, "data", "model") for value in (ERROR, "seconds"))
    summary = {
        "sets won": (mean > 0).sum(),
        "clearly won": (mean > margin).sum(),
        "clearly lost": (mean < -margin).sum(),
        "ratio of errors": means.rdiv(means[OURS], axis=0).median(),
        "ratio of times": seconds.rdiv(seconds[OURS], axis=0).median(),
    }
    return pd.DataFrame(summary, index=errors.columns).drop(OURS)


def curves(run: Run) -> None:
    """Test error against the number of nodes."""
    few = run.size((2, 10), (2, 5, 10, 20, 50, 100), (1, 2, 5, 10, 20, 50, 100, 200))
    wider = run.size((200,), (200, 500, 2000), (500, 1000, 2000))
    # Without their early stops, the growing models have exactly so many nodes.
    growing = [model for model in (OURS, *RIVALS) if model != "ELM"]
    fits = [(model, nodes, {"patience": None}) for model in growing for nodes in few]
    fits += [("ELM", nodes, {}) for nodes in (*few, *wider)]
    trials = _trials(run, NAMED, fits)
    run.csv("curves_trials", trials)
    table = spread(trials, ERROR, ["data", "model"], "nodes")
    run.table("curves", "Test RMSE × 100, or error in %, by nodes", table)
    run.figure("curves", panels(trials, "data", "model", "nodes", ERROR, xscale="log"))
