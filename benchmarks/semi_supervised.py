"""What unlabelled rows are worth when only 100 rows, drawn at random, have a label."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading

from benchmarks import datasets
from benchmarks.measure import prepared, timed
from elmwood import ELMClassifier, SemiSupervisedELMClassifier

SETS = "usps", "mnist", "fashion_mnist", "letter", "satimage", "dry_bean", "magic"
N_LABELS = 100


def fit_labelled_only(X, y, seed):
    return ELMClassifier(2000, random_state=seed).fit(X[y >= 0], y[y >= 0])


def fit_ours(X, y, seed):
    return SemiSupervisedELMClassifier(random_state=seed).fit(X, y)


def fit_label_spreading(X, y, seed):
    """On as many principal directions and neighbours as ours, and with labels let travel far."""
    spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.99, max_iter=1000)
    return make_pipeline(PCA(min(50, X.shape[1]), random_state=seed), spreading).fit(X, y)


FITS = {
    "ELM on the labels": fit_labelled_only,
    "SS-ELM": fit_ours,
    "spreading": fit_label_spreading,
}


def run(options):
    print(f"\nTest accuracy in % (seconds to fit): the mean of {options.repeats} draws\n")
    print("| | rows | " + " | ".join(FITS) + " |\n| --- | ---: |" + " ---: |" * len(FITS))
    for name in options.sets or datasets.available(SETS, options.data):
        X, y, X_test, y_test = prepared(name, options.data)
        results = []
        for seed in range(options.repeats):
            few = np.where(np.random.default_rng(seed).permutation(len(y)) < N_LABELS, y, -1)
            fits = [timed(fit, X, few, seed) for fit in FITS.values()]
            results.append([(100 * model.score(X_test, y_test), time) for time, model in fits])
        cells = [f"{score:.2f} ({time:.2f})" for score, time in np.mean(results, axis=0)]
        print(f"| {name} | {len(y)} | " + " | ".join(cells) + " |", flush=True)
