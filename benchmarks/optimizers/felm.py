"""PSO and GA choosing ML-FELM's λ and C, beside random search and the model's own choice."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import loguniform

from benchmarks.datasets import available
from elmwood import FisherAutoencoder, MultilayerELMClassifier

from .journal import Journal
from .search import sample, tune
from .tables import print_table

SETS = ("letter", "satimage", "segment")
METHODS = ("pso", "ga", "random", "auto")
# The ranges of the paper's third experiment, with alpha = 1 / C.
SPACE = {"autoencoder__fisher": loguniform(1e-3, 1e5), "alpha": loguniform(1e-8, 1e2)}
CANDIDATES = 40
TRAINING_ROWS = 1000


def felm_accuracy(name: str, method: str, seed: int, *, folder: Path | None) -> float:
    data = sample(name, folder, seed, TRAINING_ROWS)
    model = MultilayerELMClassifier(
        (50, 300), autoencoder=FisherAutoencoder(), depth="full", random_state=seed
    )
    if method == "auto":
        return float(model.fit(data.X, data.y).score(data.X_test, data.y_test))
    _, test_score = tune(model, SPACE, method, CANDIDATES, data, seed)
    return test_score


def compare(journal: Journal, folder: Path | None, seeds: Sequence[int]) -> None:
    names = available(SETS, folder)
    scores = journal.map(felm_accuracy, list(product(names, METHODS, seeds)), folder=folder)
    means = 100 * np.reshape(scores, (len(names), len(METHODS), -1)).mean(axis=2)
    print_table(
        f"Test accuracy in per cent, {CANDIDATES} candidates, mean of {len(seeds)} seeds",
        ["set", *METHODS],
        [(name, *row) for name, row in zip(names, means, strict=True)],
    )
