"""A data set that is known by its content, so that results from other data are never reused."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import joblib
import numpy as np

from benchmarks import datasets

# Trials come set by set, so one in memory is enough.
_read = lru_cache(1)(datasets.read)


@dataclass(frozen=True, repr=False)
class Dataset:
    name: str
    folder: Path | None
    digest: str

    @classmethod
    def open(cls, name: str, folder: Path | None) -> "Dataset":
        _read.cache_clear()
        return cls(name, folder, joblib.hash(_read(name, folder)))

    def __repr__(self) -> str:
        return f"{self.name}@{self.digest}"

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """`X`, `y` and, where the set has them, `X_test`, `y_test` and `bag`."""
        return _read(self.name, self.folder)

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """All rows and their targets, whatever the official split."""
        parts = [part for part in ("", "_test") if f"X{part}" in self.arrays]
        X, y = (np.concatenate([self.arrays[key + part] for part in parts]) for key in "Xy")
        return X, y
