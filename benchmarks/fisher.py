"""What the Fisher term is worth: full untuned stacks and one layer on every classification set."""

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from elmwood import ELMClassifier, FisherAutoencoder, MultilayerELMClassifier


def _stack(autoencoder):
    return MultilayerELMClassifier(autoencoder=autoencoder, depth="full")


MODELS = {
    "ELM": ELMClassifier(2000),
    "ML-ELM": _stack("plain"),
    "hidden (paper)": _stack(FisherAutoencoder(scatter="hidden")),
    "code, p = 1": _stack(FisherAutoencoder(scatter_power=1)),
    "ML-FELM": _stack("fisher"),
}
# Sets with more training rows than this are run with one seed.
LARGE = 5000


def run(options):
    print("\nTest accuracy, %\n")
    print("| | " + " | ".join(MODELS) + " |\n| --- |" + " ---: |" * len(MODELS))
    table = []
    for name in options.sets or datasets.available(datasets.CLASSIFICATION, options.data):
        scores = []
        for seed in range(options.repeats):
            X, y, X_test, y_test = datasets.load(name, options.data, seed)
            models = (clone(model).set_params(random_state=seed) for model in MODELS.values())
            scores.append([100 * model.fit(X, y).score(X_test, y_test) for model in models])
            if len(X) > LARGE:
                break
        table.append(np.mean(scores, axis=0))
        _print_row(name, table[-1])
    _print_row("mean", np.mean(table, axis=0))
    _print_row("median gain over ELM", np.median(table - np.array(table)[:, :1], axis=0))


def _print_row(title, values):
    print(f"| {title} | " + " | ".join(f"{value:.2f}" for value in values) + " |", flush=True)
