"""Time and memory of HI-DKIELM and EM-ELM, with 50 nodes, beside an ELM of 1000."""

from functools import partial

import numpy as np
from sklearn.datasets import make_friedman1

from benchmarks import datasets
from benchmarks.measure import peak_megabytes, timed
from elmwood import DeepKernelELMRegressor, ELMRegressor, IncrementalELMRegressor

# Fits to more rows than this are timed once.
LARGE = 5000
OURS, WIDE = "HI-DKIELM", "ELM, 1000"
MODELS = {
    WIDE: ELMRegressor,
    OURS: DeepKernelELMRegressor,
    "DKIELM": partial(DeepKernelELMRegressor, optimizer=None),
    "EM": partial(IncrementalELMRegressor, max_hidden=50),
}


def run(options):
    _fit_times(options)
    _predict_times(options)


def _model(name):
    return MODELS[name](random_state=0)


def _least_seconds(function, *arguments, repeats):
    return min(timed(function, *arguments)[0] for _ in range(repeats))


def _fit_times(options):
    print("\nFit time and peak memory on Friedman's function of 20 columns\n")
    names = list(MODELS)
    print("| rows | " + " | ".join(names) + " | ratio |\n| ---: |" + " ---: |" * (len(names) + 1))
    for n_rows in 300, 5_000, 50_000, 500_000:
        X, y = make_friedman1(n_rows, 20, noise=1.0, random_state=1)
        seconds, cells = {}, []
        for name in names:
            megabytes = peak_megabytes(_model(name).fit, X, y)[0]
            repeats = options.repeats if n_rows <= LARGE else 1
            seconds[name] = _least_seconds(_model(name).fit, X, y, repeats=repeats)
            cells.append(f"{seconds[name]:.2f} s, {megabytes:.0f} MB")
        print(f"| {n_rows} | " + " | ".join(cells) + f" | {seconds[OURS] / seconds[WIDE]:.1f} |")


def _predict_times(options):
    print(f"\nTimes as fast as {WIDE} to predict the test rows\n")
    print("| | rows | nodes | ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for name in datasets.available(tuple(options.sets or datasets.REGRESSION), options.data):
        X, y, X_test, _ = datasets.load(name, options.data)
        models = [_model(model).fit(X, y) for model in (WIDE, OURS)]
        wide, ours = (_least_seconds(model.predict, X_test, repeats=20) for model in models)
        ratios.append(wide / ours)
        print(f"| {name} | {len(X_test)} | {models[1].n_hidden_} | {ratios[-1]:.1f} |")
    if ratios:
        print(f"| median | | | {np.median(ratios):.1f} |")
