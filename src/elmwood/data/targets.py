"""How y becomes the target matrix T: as it is for regression, and one-hot for classification."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from elmwood.data.rows import block_slices


@dataclass(frozen=True)
class RegressionTargets:
    """Real targets, each of which is its own column."""

    n_columns: int
    flat: bool  # y came with one dimension

    is_classification: ClassVar[bool] = False

    def expand(self, y: np.ndarray) -> np.ndarray:
        return y


@dataclass(frozen=True)
class ClassTargets:
    """Classes of one or more outputs, each class with a one-hot column.

    Columns are numbered as classes arrive, so a late class leaves all earlier sums valid.
    """

    classes: tuple[np.ndarray, ...]  # for each output, sorted
    columns: tuple[np.ndarray, ...]  # for each output, the column of each class

    is_classification: ClassVar[bool] = True

    @staticmethod
    def empty(n_outputs: int) -> "ClassTargets":
        return ClassTargets((np.empty(0),) * n_outputs, (np.empty(0, np.int32),) * n_outputs)

    @property
    def n_columns(self) -> int:
        return sum(map(len, self.columns))

    @property
    def multilabel(self) -> bool:
        return len(self.classes) > 1 and all(map(_is_indicator, self.classes))

    def including(self, labels: list[np.ndarray]) -> "ClassTargets":
        """Add any new classes. `labels` holds a sorted array of classes for each output."""
        if len(labels) > 1 and all(map(_is_indicator, labels)) and not self.n_columns:
            labels = [np.array([0, 1], found.dtype) for found in labels]
        all_classes, all_columns, used = [], [], self.n_columns
        for known, known_columns, found in zip(self.classes, self.columns, labels, strict=True):
            classes = _union(known, found) if len(known) else found
            columns = np.full(len(classes), -1, np.int32)
            columns[np.searchsorted(classes, known.astype(classes.dtype))] = known_columns
            n_new = len(classes) - len(known)
            columns[columns < 0] = np.arange(used, used + n_new)
            used += n_new
            all_classes.append(classes)
            all_columns.append(columns)
        return ClassTargets(tuple(all_classes), tuple(all_columns))

    def encode(self, y: np.ndarray) -> np.ndarray:
        """The column of each label in `y`, of shape (n_rows, n_outputs)."""
        codes = np.empty(y.shape, np.min_scalar_type(self.n_columns))
        for part in block_slices(len(y), 2**16):
            for output, (classes, columns) in enumerate(
                zip(self.classes, self.columns, strict=True)
            ):
                codes[part, output] = columns[np.searchsorted(classes, y[part, output])]
        return codes

    def expand(self, y: np.ndarray) -> np.ndarray:
        """The one-hot matrix T for encoded labels."""
        one_hot = np.zeros((len(y), self.n_columns))
        np.put_along_axis(one_hot, y, 1.0, axis=1)
        return one_hot


Targets: TypeAlias = RegressionTargets | ClassTargets
NO_TARGETS = RegressionTargets(0, flat=True)


def as_keys(labels: np.ndarray) -> list[Any]:
    """Labels to look up in a dict. `tolist` would turn dates into integers, in some units only."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _is_indicator(classes: np.ndarray) -> bool:
    return classes.dtype.kind in "biuf" and set(classes.tolist()) <= {0, 1}


def _union(known: np.ndarray, found: np.ndarray) -> np.ndarray:
    if set(found.tolist()) <= set(known.tolist()):
        return known
    from sklearn.utils.multiclass import unique_labels  # Predicting must not need scikit-learn.

    unique_labels(known, found)  # Refuses a mix of text and numbers.
    return np.union1d(known, found)
