"""The demo: three models on the digits that ship with scikit-learn."""

from collections.abc import Iterator
from time import perf_counter

from sklearn.datasets import load_digits
from sklearn.model_selection import ShuffleSplit

from elmwood.cli.estimators import build_estimator
from elmwood.cli.model_names import MODELS

SETTINGS = {"ELM": "n_hidden=1000"} | dict.fromkeys(
    ["ML-ELM", "ML-FELM"], "hidden_layer_sizes=100,100,1000"
)


def demo_lines(seed: int) -> Iterator[str]:
    X, y = load_digits(return_X_y=True)
    train, test = next(ShuffleSplit(1, test_size=0.3, random_state=seed % 2**32).split(X))
    yield "Handwritten digits of 8 x 8 pixels (E. Alpaydin and C. Kaynak, UCI)"
    yield f"{len(train)} rows to train on, {len(test)} to test on, no tuning\n"
    yield f"{'model':<10}{'accuracy':>10}{'fit time':>12}"
    for name, setting in SETTINGS.items():
        model = build_estimator(MODELS[name.lower()], "classification", [setting], seed)
        start = perf_counter()
        model.fit(X[train], y[train])
        seconds = perf_counter() - start
        yield f"{name:<10}{model.score(X[test], y[test]):>10.1%}{seconds:>10.2f} s"
