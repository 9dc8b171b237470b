"""The plain-ELM table of Liang, Huang, Saratchandran and Sundararajan (2006), reproduced."""

import numpy as np
from sklearn.preprocessing import minmax_scale

from benchmarks import datasets
from elmwood import ELMClassifier, ELMRegressor

# Training rows, nodes, and the published test RMSE or accuracy.
TABLE = {
    "auto_mpg": (320, 25, 0.0745),
    "abalone": (3000, 25, 0.0777),
    "california_housing": (8000, 50, 0.1332),
    "segment": (1500, 180, 0.9488),
    "satimage": (4435, 400, 0.8893),
}
LITERAL = {
    "activation": "sigmoid",
    "weights": "uniform",
    "weight_scale": 1.0,
    "alpha": 0.0,
    "scale_inputs": False,
    "fit_intercept": False,
}
TRIALS = 50


def run(options):
    print(f"\nTest RMSE or accuracy: mean ± standard deviation of {TRIALS} random splits\n")
    print("| | published | literal settings | our defaults, same nodes | our defaults |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in options.sets or datasets.available(tuple(TABLE), options.data):
        n_train, n_hidden, published = TABLE[name]
        split, regression = datasets.load(name, options.data), name in datasets.REGRESSION
        X, y = np.vstack([split.X, split.X_test]), np.concatenate([split.y, split.y_test])
        # The protocol fixes these ranges for the whole set.
        X = minmax_scale(X, (0, 1) if regression else (-1, 1))
        y = minmax_scale(y) if regression else y
        cells = []
        for settings in LITERAL | {"n_hidden": n_hidden}, {"n_hidden": n_hidden}, {}:
            scores = [_trial(X, y, n_train, regression, settings, seed) for seed in range(TRIALS)]
            cells.append(f"{np.mean(scores):.4f} ± {np.std(scores):.4f}")
        print(f"| {name} | {published} | " + " | ".join(cells) + " |", flush=True)


def _trial(X, y, n_train, regression, settings, seed):
    train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [n_train])
    model = (ELMRegressor if regression else ELMClassifier)(**settings, random_state=seed)
    predicted = model.fit(X[train], y[train]).predict(X[test])
    if regression:
        return np.sqrt(np.mean((predicted - y[test]) ** 2))
    return np.mean(predicted == y[test])
