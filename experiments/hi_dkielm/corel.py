"""The Corel image sets. A row is a segment, with the label of its image, the bag."""

from typing import Any

from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from benchmarks import datasets
from experiments.data import Dataset
from experiments.harness import Run, spread
from experiments.hi_dkielm.models import OURS, network

SETS = ("elephant", "fox", "tiger")
MEASURES = {"accuracy": "accuracy", "AUC": "roc_auc"}


def classify_segments(
    data: Dataset, model: str, grid: dict[str, list], seed: int
) -> dict[str, Any]:
    X, y, X_test, y_test = datasets.load(data.name, data.folder, seed)
    if model in (OURS, "ELM"):
        estimator = network(model, 1000, False, seed)
    else:
        estimator = {"SVM": SVC, "naive Bayes": GaussianNB}[model]()
    search = GridSearchCV(estimator, grid, scoring="roc_auc", cv=GroupKFold(3), error_score="raise")
    search.fit(X, y, groups=datasets.training_bags(data.name, data.folder, seed))
    scores = {name: 100 * get_scorer(key)(search, X_test, y_test) for name, key in MEASURES.items()}
    return scores | {"chosen": search.best_params_}


def corel(run: Run) -> None:
    """Elephant, Fox and Tiger, split by image, against naive Bayes, an SVM and an ELM."""
    # Each model gets as many settings, on the same folds.
    count = run.size(2, 4, 4)
    grids = {
        OURS: {"max_hidden": [2, 5, 15, 50][:count]},
        "ELM": {"n_hidden": [100, 300, 1000, 2000][:count]},
        "SVM": {"C": [0.3, 1, 3, 10][:count]},
        "naive Bayes": {"var_smoothing": [1e-9, 1e-2, 1e-1, 1][:count]},
    }
    jobs = [(data, *entry) for data in run.datasets(SETS) for entry in grids.items()]
    trials = run.trials(classify_segments, jobs, run.size(1, 10, 50))
    run.csv("corel_trials", trials)
    for name in MEASURES:
        table = spread(trials, name, "data", "model", ".1f")
        run.table(f"corel_{name.lower()}", f"Test {name}, %", table)
