"""Convert the user's X, y and model to the forms that the plots need."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from elmwood.data.lazy import in_memory
from elmwood.data.targets import as_keys
from elmwood.data.validation import check_targets


def as_table(X: Any) -> Any:
    """A narwhals frame, a CSR array or a NumPy array. All have a shape, and index their rows."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if not isinstance(X, np.memmap):
        X = in_memory(X, "A plot")
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)
    values = np.asanyarray(X)
    # A list that mixes text and numbers must keep its numbers.
    return np.array(X, object) if values.dtype.kind == "U" and values is not X else values


def to_native(table: Any) -> Any:
    return nw.to_native(table, pass_through=True)


def check_rows(model: Any, X: Any, y: Any) -> np.ndarray:
    """Return `as_targets(model, y)`, after checking that it has as many rows as X."""
    y, n_rows = as_targets(model, y), as_table(X).shape[0]
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows and y has {len(y)}. Give each row a target.")
    return y


def as_targets(model: Any, y: Any) -> np.ndarray:
    """A classifier's labels as (n_rows,), or else values as (n_rows, n_targets)."""
    y = check_targets(y, None if is_classifier(model) else float)
    if not is_classifier(model):
        return y.reshape(len(y), -1)
    if y.size != len(y):
        raise ValueError(
            f"This needs one label for each row; y has shape {y.shape}. Fit a model to each column."
        )
    return y.ravel()


def sample_rows(n_rows: int, max_rows: int) -> np.ndarray:
    """All positions, or a random choice of `max_rows` that is the same every time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, max_rows), replace=False))


def encode_labels(y: np.ndarray, classes: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each label's index, and the `classes` followed by any new labels in y."""
    indices = {label: index for index, label in enumerate(as_keys(np.asarray(classes)))}
    labels, known = as_keys(np.asarray(y)), next(iter(indices))
    if all(isinstance(label, str) != isinstance(known, str) for label in labels):
        raise ValueError(
            f"y holds labels such as {labels[0]!r}, but the model's classes are like {known!r}. "
            "Convert y to their type, as with y.astype(str) or y.astype(int)."
        )
    return np.array([indices.setdefault(label, len(indices)) for label in labels]), list(indices)


def fitted_attribute(model: Any, attribute: str, remedy: str) -> Any:
    """An attribute of the model, or of the one that a search or a pipeline ends in."""
    if hasattr(model, "best_estimator_"):
        return fitted_attribute(model.best_estimator_, attribute, remedy)
    if hasattr(model, "steps"):
        return fitted_attribute(model[-1], attribute, remedy)
    if not hasattr(model, attribute):
        raise ValueError(f"This {type(model).__name__} has no {attribute}. {remedy}")
    return getattr(model, attribute)
