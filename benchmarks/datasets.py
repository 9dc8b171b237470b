"""The benchmark data sets, read from a folder of NPZ files or fetched from OpenML."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

CLASSIFICATION = (
    "codon_usage_5class", "connect_4", "convex", "dry_bean", "elephant", "fashion_mnist", "fox",
    "hill_valley", "hill_valley_noise", "internet_firewall", "letter", "magic", "mnist",
    "rectangles", "satimage", "segment", "sensorless_drive_subset", "tiger", "usps",
)  # fmt: skip
REGRESSION = (
    "abalone", "auto_mpg", "bank32nh", "bank8fm", "california_housing", "concrete",
    "delta_ailerons", "delta_elevators", "kin8nm", "machine_cpu", "puma32h", "puma8nh", "servo",
    "wine_quality_red", "wine_quality_white",
)  # fmt: skip


class Source(NamedTuple):
    openml_id: int
    n_columns: int
    n_train: int | None = None  # the leading rows that are the official training part


OPENML = {
    "abalone": Source(183, 8),
    "connect_4": Source(40668, 42),
    "fashion_mnist": Source(40996, 784, 60000),
    "letter": Source(6, 16),
    "magic": Source(1120, 10),
    "mnist": Source(554, 784, 60000),
    "satimage": Source(182, 36),
    "segment": Source(36, 19),
}
TEST_SHARE = 0.3


class TrainTest(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def available(names: tuple[str, ...], folder: Path | None) -> list[str]:
    """Those of `names` that `load` can supply."""
    if folder is None:
        return [name for name in names if name in OPENML]
    return [name for name in names if (folder / f"{name}.npz").exists()]


def load(name: str, folder: Path | None, seed: int = 0) -> TrainTest:
    """The official split of a set, or else a seeded one that keeps each bag on one side."""
    arrays = read(name, folder)
    X, y = arrays["X"], arrays["y"]
    if "X_test" in arrays:
        return TrainTest(X, y, arrays["X_test"], arrays["y_test"])
    train, test = _split(arrays, seed)
    return TrainTest(X[train], y[train], X[test], y[test])


def training_bags(name: str, folder: Path | None, seed: int = 0) -> np.ndarray | None:
    """The bag of each training row of `load`, if the set has bags."""
    arrays = read(name, folder)
    return arrays["bag"][_split(arrays, seed)[0]] if "bag" in arrays else None


def _split(arrays: dict[str, np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    splitter = GroupShuffleSplit if "bag" in arrays else ShuffleSplit
    splits = splitter(1, test_size=TEST_SHARE, random_state=seed)
    return next(splits.split(arrays["X"], arrays["y"], arrays.get("bag")))


def read(name: str, folder: Path | None) -> dict[str, np.ndarray]:
    """`X`, `y` and, where the set has them, `X_test`, `y_test` and `bag`."""
    if folder is not None:
        with np.load(folder / f"{name}.npz", allow_pickle=False) as file:
            return dict(file)
    if name not in OPENML:
        raise SystemExit(f"{name} is not fetched from OpenML: pass --data DIR with {name}.npz.")
    data_id, n_columns, n_train = OPENML[name]
    frame, target = fetch_openml(data_id=data_id, return_X_y=True, as_frame=True)
    # An extra column could be a row number, which in a sorted set gives the class away.
    if frame.shape[1] != n_columns:
        raise SystemExit(
            f"OpenML's {name} has {frame.shape[1]} columns and not {n_columns}: "
            f"pass --data DIR with {name}.npz."
        )
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.codes
    X = np.ascontiguousarray(frame, dtype=np.float64)
    y = np.asarray(target).astype(float if name in REGRESSION else str)
    if n_train is None:
        return {"X": X, "y": y}
    return {"X": X[:n_train], "y": y[:n_train], "X_test": X[n_train:], "y_test": y[n_train:]}
