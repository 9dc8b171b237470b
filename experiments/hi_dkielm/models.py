"""The networks under the paper's names, and the one way in which they are fitted and scored."""

from typing import Any

import numpy as np

import elmwood
from benchmarks import datasets
from elmwood.optimize import Optimizer
from experiments.data import Dataset

OURS = "HI-DKIELM"


class RandomSearch(Optimizer):
    """Uniform trials, from the same starts, in the same boxes and on the same budget."""

    def search(self):
        yield from self.first_population()
        while True:
            yield self.rng.random((self.population_size, self.n_dims))


FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    OURS: ("DeepKernelELM", {}),
    "random search": ("DeepKernelELM", {"optimizer": RandomSearch}),
    "DKIELM": ("DeepKernelELM", {"optimizer": None}),
    "ELM": ("ELM", {}),
} | {
    f"{method.upper()}-ELM": ("IncrementalELM", {"method": method})
    for method in ("i", "ei", "em", "b", "pc", "ci", "ag", "op")
}
# Those that the paper compares with HI-DKIELM.
RIVALS = ("ELM", "I-ELM", "EI-ELM", "EM-ELM", "B-ELM", "PC-ELM")


def network(model: str, nodes: int, regression: bool, seed: int, **settings: Any) -> Any:
    """A network of at most so many nodes, with its defaults but for `settings`."""
    family, own = FAMILIES[model]
    estimator = getattr(elmwood, family + ("Regressor" if regression else "Classifier"))
    width = {"n_hidden" if family == "ELM" else "max_hidden": nodes}
    return estimator(**width, **own, **settings, random_state=seed)


def is_regression(data: Dataset) -> bool:
    return data.name in datasets.REGRESSION


def split(data: Dataset, most_rows: int | None, seed: int) -> datasets.TrainTest:
    """The set's split for this seed. Real training targets span 0 to 1, as is usual for ELMs."""
    X, y, X_test, y_test = datasets.load(data.name, data.folder, seed)
    kept = np.random.default_rng(seed).permutation(len(X))[:most_rows]
    X, y = X[kept], y[kept]
    if is_regression(data):
        y, y_test = (y - y.min()) / np.ptp(y), (y_test - y.min()) / np.ptp(y)
    return datasets.TrainTest(X, y, X_test, y_test)


def rmse(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - y))))


def error_on_test_rows(fitted: Any, rows: datasets.TrainTest, regression: bool) -> float:
    """100 × the RMSE, or the per cent of wrong classes."""
    predicted = fitted.predict(rows.X_test)
    return 100 * (rmse(predicted, rows.y_test) if regression else np.mean(predicted != rows.y_test))
