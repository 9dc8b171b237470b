"""Experiment 2, second part: ML-FELM on MNIST over depth and width."""

from itertools import product

import pandas as pd
from matplotlib.axes import Axes

from experiments.data import Dataset
from experiments.harness import Run, cpu_timed, spread
from experiments.ml_felm import charts, protocol
from experiments.ml_felm.models import FISHER_MODELS, OURS, PRINTED_FISHER, build
from experiments.ml_felm.protocol import Rows

# The first has the paper's λ and C, and the others choose their own.
VARIANTS = [(PRINTED_FISHER, 1e5), *((model, None) for model in FISHER_MODELS)]


def depth(run: Run) -> None:
    """accuracy with 1 to 5 hidden layers, of which all but the last are autoencoders (figure 7)"""
    _, code, last = protocol.widths(run, "mnist")
    autoencoders = run.size([0, 2], range(5), range(5))
    stacks = [(code,) * count + (last,) for count in autoencoders]
    trials = _trials(run, stacks)
    trials["hidden layers"] = trials.widths.map(len)
    run.csv("depth-trials", trials)
    run.table("depth", "Test accuracy, %", spread(trials, "accuracy", "model", "hidden layers"))

    rows = protocol.mnist_rows(run)
    jobs = [(data, (code, code, last), rows) for data in run.datasets(["mnist"])]
    chosen = run.trials(automatic_depth, jobs, protocol.repeats(run))
    table = chosen.set_index("seed")[["kept", "accuracy"]]
    run.table("depth-chosen", f'Hidden layers of {OURS} that depth="auto" keeps, of 3', table)

    figure, axes = charts.panels(2)
    _draw(axes, trials, "hidden layers")
    axes[1].scatter(chosen.kept.astype(str), chosen.accuracy, label='depth="auto"', **charts.CHOICE)
    run.figure("depth", charts.add_legend(figure))


def width(run: Run) -> None:
    """accuracy and training time over the widths of the autoencoders and the ELM (figure 8)"""
    _, code, last = protocol.widths(run, "mnist")
    # Short of the full grid, one width changes at a time.
    pairs = run.size(
        [(30, last), (code, 200), (code, last)],
        [(100, last), (250, last), (code, 1000), (code, last), (1000, last), (code, 4000)],
        product(range(100, 1001, 100), range(1000, 10001, 1000)),
    )
    stacks = [(first, first, second) for first, second in pairs]
    trials = _trials(run, stacks)
    usual = {"autoencoder nodes": code, "ELM nodes": last}
    nodes = list(usual)
    trials[nodes] = [widths[1:] for widths in trials.widths]
    run.csv("width-trials", trials)
    for name, title in ("accuracy", "Test accuracy, %"), ("seconds", "CPU seconds of training"):
        run.table(f"width-{name}", title, spread(trials, name, nodes, "model").sort_index())

    figure, axes = charts.panels(2, n_rows=2)
    for row, (varied, fixed) in zip((axes[:2], axes[2:]), (nodes, nodes[::-1]), strict=True):
        _draw(row, trials[trials[fixed] == usual[fixed]].sort_values(varied, kind="stable"), varied)
        row[1].axvline(str(usual[varied]), color="grey", linestyle=":", label="default")
    run.figure("width", charts.add_legend(figure))


def _trials(run: Run, stacks: list[tuple]) -> pd.DataFrame:
    jobs = [
        (data, model, widths, strength, protocol.mnist_rows(run))
        for data in run.datasets(["mnist"])
        for widths in stacks
        for model, strength in VARIANTS
    ]
    trials = run.trials(shaped, jobs, protocol.repeats(run))
    trials.loc[trials.strength.notna(), "model"] += ", λ = C = 10⁵"
    return trials


def shaped(
    data: Dataset, model: str, widths: tuple, strength: float | None, rows: Rows, seed: int
) -> dict:
    """`strength` is both λ and C. With None, the model chooses them."""
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    if strength is None:
        estimator = build(model, widths, seed)
    else:
        estimator = build(model, widths, seed, fisher=strength).set_params(alpha=1 / strength)
    seconds, _ = cpu_timed(estimator.fit, X, y)
    return {"accuracy": 100 * estimator.score(X_test, y_test), "seconds": seconds}


def automatic_depth(data: Dataset, widths: tuple, rows: Rows, seed: int) -> dict:
    X, y, X_test, y_test = protocol.split(data, rows, seed)
    model = build(OURS, widths, seed).set_params(depth="auto").fit(X, y)
    return {"kept": len(model.hidden_layer_sizes_), "accuracy": 100 * model.score(X_test, y_test)}


def _draw(axes: list[Axes], trials: pd.DataFrame, setting: str) -> None:
    """The printed models have a panel of their own, or their range would flatten the others."""
    printed = trials.model.str.startswith(PRINTED_FISHER)
    charts.draw_lines(axes[0], trials[printed], setting)
    charts.draw_lines(axes[1], trials[~printed], setting, first_colour=2)
