"""Accuracy against training time on MNIST, each library at its best settings. Draws a chart."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from benchmarks import contenders
from benchmarks.measure import best_time, in_new_process, prepared

GOAL = 0.98
# A peer stops growing once it has reached the goal, or has taken this long.
PATIENCE_SECONDS = 25
TUNING_ROWS, VALIDATION_ROWS = 10_000, 5_000
CHART = Path("build/race.png")


class Runner(NamedTuple):
    fit: Callable  # as in `contenders`, with a size in place of the width
    sizes: tuple[int, ...]
    unit: str
    grid: dict  # at most six settings, which are tried at the second size


def with_gain(fit, X, labels, size, *, gain, **settings):
    """The peers have no weight scale, and a factor on the inputs does the same."""
    predict = fit(X if gain == 1 else gain * X, labels, size, **settings)
    return lambda X: predict(gain * X)


def fit_convolutional(X, labels, n_filters):
    from elmwood import ConvELMClassifier

    return ConvELMClassifier(n_filters=n_filters, random_state=0).fit(X, labels).predict


def fit_nystroem(X, labels, n_centers, *, gamma, alpha):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    features = Nystroem(gamma=gamma, n_components=n_centers, random_state=0)
    return make_pipeline(features, RidgeClassifier(alpha)).fit(X, labels).predict


def fit_mlp(X, labels, n_epochs, **settings):
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier((512,), max_iter=n_epochs, random_state=0, **settings)
    with warnings.catch_warnings(action="ignore"):  # It has not converged, on purpose.
        return model.fit(X, labels).predict


def fit_boosting(X, labels, n_rounds, **settings):
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(
        n_estimators=n_rounds, max_bin=15, random_state=0, verbose=-1, **settings
    )
    return model.fit(X, labels).predict


WIDTHS = 1000, 2000, 3500, 5000, 8000, 12000, 16000
RUNNERS = {
    "elmwood ConvELM": Runner(fit_convolutional, (8, 16, 40, 120), "filters", {}),
    "elmwood ELM": Runner(
        contenders.fit_elmwood, WIDTHS[:5], "nodes", {"weight_scale": [1, 2.5, 5], "alpha": [1, 10]}
    ),
    "hpelm": Runner(
        partial(with_gain, contenders.CONTENDERS[contenders.TUNED_HPELM]),
        WIDTHS,
        "nodes",
        {"gain": [0.5, 1, 2], "norm": [0.1, 3]},
    ),
    "scikit-elm": Runner(
        partial(with_gain, contenders.fit_scikit_elm, batch_size=8000),
        WIDTHS,
        "nodes",
        {"gain": [1, 3, 8], "ufunc": ["tanh", "relu"]},
    ),
    "Nystroem + Ridge": Runner(
        fit_nystroem,
        (500, *WIDTHS[:4]),
        "centres",
        {"gamma": [0.01, 0.02, 0.04], "alpha": [0.01, 0.1]},
    ),
    "MLPClassifier": Runner(
        fit_mlp,
        (1, 3, 5, 8, 12, 20),
        "epochs",
        {"learning_rate_init": [0.001, 0.003, 0.006], "batch_size": [128, 512]},
    ),
    "LightGBM": Runner(
        fit_boosting,
        (10, 25, 50, 100, 200),
        "rounds",
        {"learning_rate": [0.1, 0.2, 0.35], "colsample_bytree": [0.1, 0.3]},
    ),
}


def run(options):
    curves = {}
    print(f"\n| | settings | first at {GOAL:.0%}, or else the last | fit, s | accuracy, % |")
    print("| --- | --- | --- | ---: | ---: |")
    for label, runner in RUNNERS.items():
        if any(word in label for word in options.only):
            settings, curve = in_new_process(_climb, label, options.data)
            size, seconds, accuracy = next((p for p in curve if p[2] >= GOAL), curve[-1])
            shown = ", ".join(f"{name} {value}" for name, value in settings.items()) or "defaults"
            cells = label, shown, f"{size} {runner.unit}", f"{seconds:.1f}", f"{100 * accuracy:.2f}"
            print(f"| {' | '.join(cells)} |", flush=True)
            curves[label] = np.array(curve)
    CHART.parent.mkdir(exist_ok=True)
    np.savez(CHART.with_suffix(".npz"), **curves)
    draw(curves).savefig(CHART, dpi=110)


def _climb(label, folder):
    """The best settings on validation rows, and (size, seconds, test accuracy) as it grows."""
    runner = RUNNERS[label]
    X, labels, X_test, test_labels = prepared("mnist", folder)
    held_out = slice(TUNING_ROWS, TUNING_ROWS + VALIDATION_ROWS)

    def validated(settings):
        predict = runner.fit(X[:TUNING_ROWS], labels[:TUNING_ROWS], runner.sizes[1], **settings)
        return np.mean(predict(X[held_out]) == labels[held_out])

    settings, curve = max(ParameterGrid(runner.grid), key=validated), []
    for size in runner.sizes:
        seconds, predict = best_time(1, partial(runner.fit, **settings), X, labels, size)
        curve.append((size, seconds, np.mean(predict(X_test) == test_labels)))
        if seconds > PATIENCE_SECONDS or (curve[-1][2] >= GOAL and "elmwood" not in label):
            break
    return settings, curve


def draw(curves):
    from elmwood.plots.style import BLUE, GREY, INK, ORANGE, new_axes, style_axes

    ax = style_axes(new_axes(7.2, 3.4), "training time on two cores, s", "MNIST test accuracy, %")
    colours = BLUE, BLUE, ORANGE, ORANGE, INK, GREY, GREY
    for (label, curve), colour, marker in zip(curves.items(), colours, "osos^os", strict=False):
        ax.plot(curve[:, 1], 100 * curve[:, 2], color=colour, marker=marker, ms=4, label=label)
    ax.set(xscale="log", ylim=(95, 99.6))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax.figure
