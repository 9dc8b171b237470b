"""The paper's data sets, splits and measures."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score, multilabel_confusion_matrix
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from benchmarks.datasets import TrainTest
from experiments.data import Dataset
from experiments.harness import Run

# The share of each table that is trained on. The images have official splits.
TABLES = {
    "segment": 0.5,
    "satimage": 0.5,
    "dry_bean": 0.5,
    "letter": 0.5,
    "magic": 0.5,
    "sensorless_drive_subset": 0.6,
    "codon_usage_5class": 0.6,
    "internet_firewall": 0.6,
}
IMAGES = ("convex", "usps", "rectangles", "mnist", "fashion_mnist")
SETS = (*TABLES, *IMAGES)


class Rows(NamedTuple):
    """The most rows to use, with None for all."""

    train: int | None = None
    test: int | None = None


QUICK_ROWS = Rows(1000, 1000)


def mnist_rows(run: Run) -> Rows:
    """For the studies that fit many models to one large set of images."""
    return run.size(QUICK_ROWS, Rows(train=10000), Rows())


def repeats(run: Run) -> int:
    return run.size(1, 3, 20)


def widths(run: Run, name: str) -> tuple[int, ...]:
    """Of two autoencoders and the ELM layer. The paper's text gives only those for MNIST."""
    published = (500, 500, 2000) if name in IMAGES else (100, 100, 1000)
    return run.size((100, 100, 500), published, published)


def split(data: Dataset, rows: Rows, seed: int) -> TrainTest:
    """Shuffled rows, scaled so that the training part spans [0, 1], with numbered labels."""
    X, y = data.pooled()
    y, everything = np.unique(y, return_inverse=True)[1], np.arange(len(y))
    if data.name in TABLES:
        parts = train_test_split(
            everything, train_size=TABLES[data.name], stratify=y, random_state=seed
        )
    elif "X_test" in data.arrays:
        parts = np.split(everything, [len(data.arrays["y"])])
    else:
        raise SystemExit(f"{data.name}.npz must hold its official test rows as X_test and y_test.")
    rng = np.random.default_rng(seed)
    train, test = (rng.permutation(part)[:most] for part, most in zip(parts, rows, strict=True))
    # Pixels share one unit, so they are scaled as one column.
    n_units = X.shape[1] if data.name in TABLES else 1
    X_train, X_test = (X[part].astype("f4").reshape(-1, n_units) for part in (train, test))
    scaler = MinMaxScaler(copy=False).fit(X_train)
    X_train, X_test = (scaler.transform(A).reshape(-1, X.shape[1]) for A in (X_train, X_test))
    return TrainTest(X_train, y[train], X_test, y[test])


def measures(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """In per cent. All but accuracy are means over the classes, each taken against the rest."""
    classes = np.unique(y)
    counts = multilabel_confusion_matrix(y, predicted, labels=classes)
    specificity, recall = (counts[:, side, side] / counts[:, side].sum(axis=1) for side in (0, 1))
    return {
        "accuracy": 100 * np.mean(y == predicted),
        "recall": 100 * recall.mean(),
        "G-mean": 100 * np.sqrt(recall * specificity).mean(),
        "F1": 100 * f1_score(y, predicted, labels=classes, average="macro"),
    }
