"""AutoELM beside boosted trees and an MLP on the tabular sets: scores, times and coverage."""

import warnings

import numpy as np
from scipy import stats
from sklearn import ensemble, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmwood
from benchmarks import datasets
from benchmarks.measure import timed

IMAGES = {"convex", "fashion_mnist", "mnist", "rectangles", "usps"}
# Sets with more training rows than this are run with one split.
LARGE = 2000
BOOSTING = "boosting"
SEARCH_SPACE = {
    "learning_rate": stats.loguniform(0.03, 0.3),
    "max_leaf_nodes": stats.randint(8, 64),
    "min_samples_leaf": stats.randint(5, 50),
    "l2_regularization": stats.loguniform(1e-3, 10),
}


def contenders(task, seed):
    import lightgbm

    def boosting():
        return getattr(ensemble, f"HistGradientBoosting{task}")(random_state=seed)

    auto = getattr(elmwood, f"AutoELM{task}")
    mlp = make_pipeline(StandardScaler(), getattr(neural_network, f"MLP{task}")(random_state=seed))
    if task == "Regressor":
        mlp = TransformedTargetRegressor(mlp, transformer=StandardScaler())
    return {
        BOOSTING: boosting(),
        "fast": auto("fast", random_state=seed),
        "normal": auto(random_state=seed),
        "best": auto("best", random_state=seed),
        "LightGBM": getattr(lightgbm, f"LGBM{task}")(random_state=seed, verbose=-1, n_jobs=-1),
        "MLP": mlp,
        "search": RandomizedSearchCV(boosting(), SEARCH_SPACE, n_iter=20, cv=3, random_state=seed),
    }


def measure(name, options):
    """For each contender its mean score, seconds and coverage of 90 % intervals."""
    task, runs = "Regressor" if name in datasets.REGRESSION else "Classifier", {}
    for seed in range(options.repeats):
        X, y, X_test, y_test = datasets.load(name, options.data, seed)
        for label, model in contenders(task, seed).items():
            if label != BOOSTING and not any(word in label for word in options.only):
                continue
            bags = datasets.training_bags(name, options.data, seed)
            settings = (None, bags) if hasattr(model, "effort") else ()
            seconds, coverage = timed(model.fit, X, y, *settings)[0], np.nan
            if hasattr(model, "predict_interval"):
                low, high = model.predict_interval(X_test).T
                coverage = 100 * np.mean((low <= y_test) & (y_test <= high))
            runs.setdefault(label, []).append(
                [100 * model.score(X_test, y_test), seconds, coverage]
            )
        if len(X) > LARGE:
            break
    return {label: np.mean(results, axis=0) for label, results in runs.items()}


def run(options):
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    names = datasets.available(datasets.CLASSIFICATION + datasets.REGRESSION, options.data)
    table = []
    for name in options.sets or [name for name in names if name not in IMAGES]:
        table.append(row := measure(name, options))
        if len(table) == 1:
            print("\nAccuracy or 100 R² (seconds; coverage of 90 % intervals)\n")
            print("| | " + " | ".join(row) + " |\n| --- |" + " ---: |" * len(row))
        cells = (
            f"{score:.2f} ({seconds:.2f}{'' if np.isnan(coverage) else f'; {coverage:.1f}'})"
            for score, seconds, coverage in row.values()
        )
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
    print("\n| against boosting | wins | median gain | worst | median time ratio | largest |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for label in list(table[0])[1:]:
        gains = np.array([row[label][0] - row[BOOSTING][0] for row in table])
        ratios = np.array([row[label][1] / row[BOOSTING][1] for row in table])
        print(
            f"| {label} | {np.sum(gains > 0)} of {len(gains)} | {np.median(gains):+.2f} "
            f"| {gains.min():+.2f} | {np.median(ratios):.1f} | {ratios.max():.1f} |"
        )
