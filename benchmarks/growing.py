"""HI-DKIELM with 50 nodes beside the incremental ELMs and a wide ELM; --only scores or times."""

import numpy as np
from sklearn.datasets import make_friedman1

import elmwood
from benchmarks import datasets
from benchmarks.measure import peak_megabytes, timed
from elmwood.optimize import Optimizer

NODES = 50
# Sets with more training rows than this are run with one seed.
LARGE = 5000


class RandomSearch(Optimizer):
    """Uniform trials, from the same starts and in the same boxes as any other optimiser's."""

    def search(self):
        yield from self.first_population()
        while True:
            yield self.rng.random((self.population_size, self.n_dims))


def _incremental(method):
    return "IncrementalELM", {"max_hidden": NODES, "method": method}


OURS, WIDE, UNSEARCHED = "HI-DKIELM", "ELM, 1000", ("DKIELM", "random search")
BASELINES = "I", "EI", "EM", "B", "PC"
MODELS = {name: _incremental(name.lower()) for name in (*BASELINES, "CI", "AG", "OP")} | {
    "DKIELM": ("DeepKernelELM", {"optimizer": None}),
    "random search": ("DeepKernelELM", {"optimizer": RandomSearch}),
    OURS: ("DeepKernelELM", {}),
    WIDE: ("ELM", {}),
}


def run(options):
    if any(word in "scores" for word in options.only):
        _scores("Test R², %", "Regressor", datasets.REGRESSION, options)
        _scores("Test accuracy, %", "Classifier", datasets.CLASSIFICATION, options)
    if any(word in "times" for word in options.only):
        _fit_times(options)
        _predict_times(options)


def _model(name, kind="Regressor", seed=0):
    family, settings = MODELS[name]
    return getattr(elmwood, family + kind)(**settings, random_state=seed)


def _chosen(names, options):
    return [
        name for name in datasets.available(names, options.data) if name in (options.sets or names)
    ]


def _scores(title, kind, names, options):
    if not (names := _chosen(names, options)):
        return
    print(f"\n{title}\n\n| | " + " | ".join(MODELS) + " |\n| --- |" + " ---: |" * len(MODELS))
    table = []
    for name in names:
        scores = []
        for seed in range(options.repeats):
            X, y, X_test, y_test = datasets.load(name, options.data, seed)
            models = (_model(model, kind, seed).fit(X, y) for model in MODELS)
            scores.append([100 * model.score(X_test, y_test) for model in models])
            if len(X) > LARGE:
                break
        table.append(np.mean(scores, axis=0))
        _print_row(name, table[-1])
    _print_row("mean", np.mean(table, axis=0))
    _print_row("median", np.median(table, axis=0))
    column = dict(zip(MODELS, np.transpose(table), strict=True))
    wins = (column[OURS] > np.max([column[name] for name in BASELINES], axis=0)).sum()
    print(f"\n{OURS} beats all of {', '.join(BASELINES)} on {wins} of {len(table)} sets.")
    for other in *UNSEARCHED, WIDE:
        lead = column[OURS] - column[other]
        print(
            f"Against {other}: ahead on {(lead > 0).sum()}, by {lead.mean():.2f} in the mean "
            f"and {np.median(lead):.2f} in the median."
        )


def _print_row(title, values):
    print(f"| {title} | " + " | ".join(f"{value:.1f}" for value in values) + " |", flush=True)


def _least_seconds(function, *arguments, repeats):
    return min(timed(function, *arguments)[0] for _ in range(repeats))


def _fit_times(options):
    print("\nFit time and peak memory on Friedman's function of 20 columns\n")
    names = WIDE, OURS, "DKIELM", "EM"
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
    for name in _chosen(datasets.REGRESSION, options):
        X, y, X_test, _ = datasets.load(name, options.data)
        models = [_model(model).fit(X, y) for model in (WIDE, OURS)]
        wide, ours = (_least_seconds(model.predict, X_test, repeats=20) for model in models)
        ratios.append(wide / ours)
        print(f"| {name} | {len(X_test)} | {models[1].n_hidden_} | {ratios[-1]:.1f} |")
    if ratios:
        print(f"| median | | | {np.median(ratios):.1f} |")
