"""Kernel ELMs beside KernelRidge and Nystroem, and what adding rows costs beside a refit."""

import copy
from functools import partial

import numpy as np

from benchmarks.contenders import one_hot
from benchmarks.measure import in_new_process, measure, prepared, timed
from elmwood import KernelELMClassifier

ALPHA = 0.1
EXACT_ROWS = (10_000, 20_000)
N_CENTERS = 2000
ADDED_ROWS = 100


def fit_exact(X, labels, n_rows, **settings):
    model = KernelELMClassifier(n_centers=None, random_state=0, **settings)
    return model.fit(X[:n_rows], labels[:n_rows]).predict


def fit_kernel_ridge(X, labels, n_rows):
    from sklearn.kernel_ridge import KernelRidge

    model = KernelRidge(ALPHA, kernel="rbf", gamma=usual_gamma(X))
    model.fit(X[:n_rows], one_hot(labels)[:n_rows])
    return lambda X: model.predict(X).argmax(axis=1)


def fit_centers(X, labels, n_centers, **settings):
    model = KernelELMClassifier(n_centers=n_centers, random_state=0, **settings)
    return model.fit(X, labels).predict


def fit_nystroem(X, labels, n_centers):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    features = Nystroem(gamma=usual_gamma(X), n_components=n_centers, random_state=0)
    return make_pipeline(features, RidgeClassifier(ALPHA)).fit(X, labels).predict


def as_the_peer(fit, X, labels, size):
    return fit(X, labels, size, alpha=ALPHA, gamma=usual_gamma(X), scale_inputs=False)


def usual_gamma(X):
    """scikit-learn's `gamma="scale"`. These peers' own default, 1 / columns, is far too wide."""
    return float(1 / (X.shape[1] * X[:2000].var()))


def ours(fit):
    return {
        "elmwood, the same γ and α": partial(as_the_peer, fit),
        "elmwood, the same α": partial(fit, alpha=ALPHA),
        "elmwood, automatic": fit,
    }


def add_rows(name, folder, repeats):
    X, labels, X_test, _ = prepared(name, folder)
    old, every = slice(EXACT_ROWS[0]), slice(EXACT_ROWS[0] + ADDED_ROWS)
    new = slice(old.stop, every.stop)
    model = KernelELMClassifier(alpha=ALPHA, n_centers=None, random_state=0)
    model.fit(X[old], labels[old])

    def update():  # The prediction forces the solve, which would otherwise wait.
        return copy.copy(model).partial_fit(X[new], labels[new]).predict(X_test[:1])

    def refit():
        return copy.copy(model).fit(X[every], labels[every]).predict(X_test[:1])

    return [np.min([timed(work)[0] for _ in range(repeats)]) for work in (update, refit)]


def run(options):
    for name in options.sets or ["mnist"]:
        exact = {"KernelRidge": fit_kernel_ridge} | ours(fit_exact)
        sampled = {"Nystroem + RidgeClassifier": fit_nystroem} | ours(fit_centers)
        jobs = [(f"exact, {n} rows", exact, n) for n in EXACT_ROWS]
        jobs.append((f"{N_CENTERS} centres, all rows", sampled, N_CENTERS))
        for title, contenders, size in jobs:
            if any(word in title for word in options.only):
                _compare(f"{name}, {title}", contenders, name, size, options)
        if any(word in "adding" for word in options.only):
            update, refit = in_new_process(add_rows, name, options.data, options.repeats)
            print(
                f"\nAdding {ADDED_ROWS} rows to {EXACT_ROWS[0]}: {update:.3f} s against "
                f"{refit:.2f} s for a refit, {refit / update:.1f} times as fast"
            )


def _compare(title, contenders, name, size, options):
    print(f"\n{title}\n\n| | fit, s | × as fast | predict, s | peak MB | accuracy, % |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    peer = None
    for label, fit in contenders.items():
        result = in_new_process(measure, fit, name, options.data, size, options.repeats)
        peer = peer or result.fit_seconds
        print(
            f"| {label} | {result.fit_seconds:.2f} | {peer / result.fit_seconds:.2f} "
            f"| {result.predict_seconds:.2f} | {result.megabytes:.0f} "
            f"| {100 * result.accuracy:.2f} |",
            flush=True,
        )
