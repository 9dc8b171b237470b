"""Our imputation against the mean, its cost in time, and rare classes under class weights."""

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

from benchmarks import datasets
from benchmarks.measure import peak_megabytes, timed
from elmwood import ELMClassifier, ELMRegressor, MultilayerELMClassifier

GAP_SHARE = 0.2
# Accuracy is measured with at most this many training rows.
MAX_ROWS = 10000


def run(options):
    parts = {"missing": _missing, "cost": _cost, "imbalance": _imbalance}
    for name, part in parts.items():
        if any(word in name for word in options.only):
            part(options)


def _with_missing(X, rng):
    return np.where(rng.random(X.shape, np.float32) < GAP_SHARE, np.float32(np.nan), X)


def _mean_imputed(model):
    return make_pipeline(SimpleImputer(), clone(model))


def _missing(options):
    _print_header(
        f"{GAP_SHARE:.0%} of the entries missing: test accuracy, %, or 100 R²",
        ["mean", "elmwood", "gain", "boosting", "mean, test only", "elmwood, test only"],
    )
    every = datasets.CLASSIFICATION + datasets.REGRESSION
    table = []
    for name in options.sets or datasets.available(every, options.data):
        scores = [_gap_scores(name, options.data, seed) for seed in range(options.repeats)]
        table.append(100 * np.mean(scores, axis=0))
        _print_row(name, table[-1])
    _print_row("mean", np.mean(table, axis=0))
    _print_row("median", np.median(table, axis=0))


def _gap_scores(name, folder, seed):
    X, y, X_test, y_test = datasets.load(name, folder, seed)
    rng = np.random.default_rng(seed)
    kept = rng.permutation(len(X))[:MAX_ROWS]
    X, y = X[kept], y[kept]
    holed, X_test = _with_missing(X, rng), _with_missing(X_test, rng)
    model, boosting = ELMClassifier(), HistGradientBoostingClassifier()
    if name in datasets.REGRESSION:
        model, boosting = ELMRegressor(), HistGradientBoostingRegressor()
    model.set_params(random_state=seed)

    def scores(X):
        return [m.fit(X, y).score(X_test, y_test) for m in (_mean_imputed(model), model)]

    mean, ours = scores(holed)
    trees = np.nan  # Boosting takes minutes on images.
    if X.shape[1] < 200:
        trees = boosting.set_params(random_state=seed).fit(holed, y).score(X_test, y_test)
    return mean, ours, ours - mean, trees, *scores(X)


def _cost(options):
    _print_header(
        "With missing values, as a ratio to mean imputation in front of the same model",
        ["fit, s", "ratio", "predict, s", "ratio", "fit, MB", "ratio"],
    )
    rng = np.random.default_rng(0)
    X, y, _, _ = datasets.load("mnist", options.data)
    walks = rng.normal(size=(1_000_000, 20)).cumsum(axis=1)
    for title, rows, labels in ("MNIST", X, y), ("1000000 × 20", walks, walks[:, 5] > 0):
        holed, model = _with_missing(rows, rng), ELMClassifier(random_state=0)
        ours, peer = (_costs(m, holed, labels, options) for m in (model, _mean_imputed(model)))
        _print_row(title, np.column_stack([ours, ours / peer]).ravel())


def _costs(model, X, y, options):
    megabytes, _ = peak_megabytes(model.fit, X, y)
    repeats = range(options.repeats)
    seconds = [(timed(model.fit, X, y)[0], timed(model.predict, X)[0]) for _ in repeats]
    return np.r_[np.min(seconds, axis=0), megabytes]


def _imbalance(options):
    if not datasets.available(("internet_firewall",), options.data):
        return
    _print_header("Internet firewall: test macro recall, %", ["unweighted", "balanced", "gain"])
    for model in ELMClassifier(), MultilayerELMClassifier(), HistGradientBoostingClassifier():
        recalls = np.empty((options.repeats, 2))
        for seed, weighted in np.ndindex(recalls.shape):
            X, y, X_test, y_test = datasets.load("internet_firewall", options.data, seed)
            model.set_params(random_state=seed, class_weight="balanced" if weighted else None)
            predicted = model.fit(X, y).predict(X_test)
            recalls[seed, weighted] = 100 * balanced_accuracy_score(y_test, predicted)
        plain, balanced = recalls.mean(axis=0)
        _print_row(type(model).__name__, [plain, balanced, balanced - plain])


def _print_header(title, columns):
    print(f"\n{title}\n\n| | " + " | ".join(columns) + " |\n| --- |" + " ---: |" * len(columns))


def _print_row(title, values):
    print(f"| {title} | " + " | ".join(f"{value:.2f}" for value in values) + " |", flush=True)
