"""`SwarmSearchCV` against `RandomizedSearchCV`, tuning a support vector pipeline on ten sets."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import loguniform, randint, sem
from sklearn.base import clone
from sklearn.feature_selection import SelectPercentile, f_classif, f_regression
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.datasets import REGRESSION, TrainTest, available, load
from elmwood.tuning import SwarmSearchCV

from .journal import Journal
from .tables import print_table

SETS = (
    *("dry_bean", "letter", "magic", "satimage", "segment"),
    *("abalone", "california_housing", "concrete", "kin8nm", "wine_quality_white"),
)
# Both searches are given this same object.
SPACE = {
    "scale": [StandardScaler(), MinMaxScaler()],
    "select__percentile": randint(20, 101),
    "svm__C": loguniform(1e-2, 1e3),
    "svm__gamma": loguniform(1e-4, 1e1),
}
CANDIDATES = 60
TRAINING_ROWS = 500
TEST_ROWS = 5000


def sample(name: str, folder: Path | None, seed: int, n_rows: int) -> TrainTest:
    """A random part of a set, without constant columns, and with a standardised real target."""
    X, y, X_test, y_test = load(name, folder)
    rng = np.random.default_rng(seed)
    train, test = rng.permutation(len(X))[:n_rows], rng.permutation(len(X_test))[:TEST_ROWS]
    varying = np.ptp(X[train], axis=0) > 0
    y, y_test = y[train], y_test[test]
    if name in REGRESSION:
        y, y_test = (y - y.mean()) / y.std(), (y_test - y.mean()) / y.std()
    return TrainTest(X[train][:, varying], y, X_test[test][:, varying], y_test)


def svm_pipeline(name: str) -> Pipeline:
    relevance, svm = (f_regression, SVR()) if name in REGRESSION else (f_classif, SVC())
    return Pipeline([("scale", None), ("select", SelectPercentile(relevance)), ("svm", svm)])


def tune(
    model: Any, space: dict, method: str, budget: int, data: TrainTest, seed: int
) -> list[float]:
    """Return the best cross-validated score that `method` finds, and its test score."""
    common = {"cv": KFold(3, shuffle=True, random_state=seed), "random_state": seed}
    if method == "random":
        search = RandomizedSearchCV(clone(model), space, n_iter=budget, **common)
    else:
        search = SwarmSearchCV(model, space, optimizer=method, max_evals=budget, **common)
    search.fit(data.X, data.y)
    return [float(search.best_score_), float(search.score(data.X_test, data.y_test))]


def svm_scores(method: str, name: str, seed: int, *, folder: Path | None) -> list[float]:
    data = sample(name, folder, seed, TRAINING_ROWS)
    return tune(svm_pipeline(name), SPACE, method, CANDIDATES, data, seed)


def compare(journal: Journal, folder: Path | None, seeds: Sequence[int]) -> None:
    names, methods = available(SETS, folder), ("hcobso", "random")
    scores = journal.map(svm_scores, list(product(methods, names, seeds)), folder=folder)
    ours, theirs = 100 * np.reshape(scores, (2, len(names), len(seeds), 2))
    by_set = np.stack([ours.mean(axis=1), theirs.mean(axis=1)], axis=-1).reshape(len(names), 4)
    rows = zip([*names, "mean"], [*by_set, by_set.mean(axis=0)], strict=True)
    print_table(
        f"Accuracy or R² in per cent, {CANDIDATES} candidates, mean of {len(seeds)} seeds",
        ["set", "CV, swarm", "CV, random", "test, swarm", "test, random"],
        [(name, *(f"{score:.2f}" for score in row)) for name, row in rows],
    )
    for kind, gains in zip(("CV", "test"), (ours - theirs).reshape(-1, 2).T, strict=True):
        print(f"\nMean {kind} gain: {gains.mean():.2f} ± {sem(gains):.2f} (standard error)")
