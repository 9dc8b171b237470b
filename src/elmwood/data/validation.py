"""Turn what the user passes into checked `Rows`, or into an error that names the cause."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from elmwood.data.chunked_rows import ChunkedMatrix, ChunkedRows
from elmwood.data.polars_frames import is_numeric_polars_frame, stack_columns
from elmwood.data.rows import Rows, block_slices
from elmwood.data.targets import ClassTargets, RegressionTargets
from elmwood.data.tensors import is_tensor, on_device, on_host

# Beyond this, squares overflow float64.
LARGEST_TARGET = 1e150
# Any other type, such as objects or long doubles, is converted to the first.
KEPT_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]
# Every value of these kinds of type is a valid label: booleans, integers and text.
LABEL_KINDS = "biuU"


def check_inputs(estimator: Any, X: Any, *, reset: bool, device: str | None = None) -> Any:
    """X as a dense or CSR matrix in its own type, with the columns of the fit and NaN where
    a value is missing.

    With a `device`, a tensor that is on that GPU stays there, as a `DeviceMatrix`.
    """
    if is_tensor(X):
        if device and (placed := on_device(X, device)) is not None:
            validate_data(estimator, placed, reset=reset, skip_check_array=True)
            return placed
        X = on_host(X)
    has_levels = getattr(getattr(X, "columns", None), "nlevels", 1) > 1
    if has_levels and (reset or hasattr(estimator, "feature_names_in_")):
        # scikit-learn checks the order of columns only if their names are strings.
        X = X.set_axis([str(name) for name in X.columns], axis=1)
    if is_numeric_polars_frame(X):
        options = {"dtype": KEPT_DTYPES, "ensure_all_finite": "allow-nan", "input_name": "X"}
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_array(stack_columns(X.get_columns()), estimator=estimator, **options)
    if (matrix := _finite_matrix(X)) is not None:
        named = matrix is not X or hasattr(estimator, "feature_names_in_")
        if reset or named or X.shape[1] != getattr(estimator, "n_features_in_", None):
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        return matrix
    try:
        X = validate_data(
            estimator,
            _with_nan(X),
            reset=reset,
            accept_sparse="csr",
            dtype=KEPT_DTYPES,
            ensure_all_finite="allow-nan",
        )
    except OverflowError as error:
        raise ValueError("X holds an integer that is too large for a float. Rescale it.") from error
    except (TypeError, ValueError) as error:
        if hasattr(X, "select_dtypes") and (
            others := list(X.select_dtypes(exclude=["number", "bool"]))
        ):
            error.add_note(
                f"These columns are not of a numeric type; encode or drop them: {others}"
            )
        raise
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def _finite_matrix(X: Any) -> np.ndarray | None:
    """X if it is a matrix of finite numbers already. scikit-learn takes long to find that out."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame):
        dtypes = set(X.dtypes.tolist())
        if dtypes and dtypes.issubset(KEPT_DTYPES):
            X = X.to_numpy(np.result_type(*dtypes))
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype not in KEPT_DTYPES:
        return None
    # `einsum` adds at the speed of memory, twice as fast as `sum`.
    return X if X.dtype.kind != "f" or math.isfinite(np.einsum("ij->", X)) else None


def _with_nan(X: Any) -> Any:
    """Convert the missing values that scikit-learn would not: masks, NaT, and NA among objects."""
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        return np.where(np.isnat(X), np.nan, X.astype(np.float64))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame) and np.dtype(object) in X.dtypes.tolist():
        return pandas.DataFrame(_with_nan(X.to_numpy(object)), columns=X.columns, dtype=object)
    if pandas and isinstance(X, np.ndarray) and X.dtype == object:
        return np.where(pandas.isna(X), np.nan, X)
    return X


def check_values(y: Any, known: RegressionTargets | None) -> tuple[np.ndarray, RegressionTargets]:
    """Real targets as (n_rows, n_outputs), and their description."""
    y = check_targets(y, np.float64)
    if max(y.max(), -y.min()) > LARGEST_TARGET:
        raise ValueError(f"y holds values beyond ±{LARGEST_TARGET:g}. Use a larger unit.")
    columns = y.reshape(len(y), -1)
    if known is not None:
        _require_outputs(columns, known.n_columns)
    return columns, known or RegressionTargets(columns.shape[1], flat=y.ndim == 1)


def check_labels(
    y: Any, known: ClassTargets | None, declared: Any = None
) -> tuple[np.ndarray, ClassTargets]:
    """Labels as their one-hot columns, and every class known or declared so far."""
    y = check_targets(y, None)
    if y.ndim == 1 or y.shape[1] == 1:
        y = (y if y.ndim == 1 else column_or_1d(y, warn=True))[:, None]
    labels = known or ClassTargets.empty(y.shape[1])
    _require_outputs(y, len(labels.classes))
    if isinstance(declared, Number):
        raise ValueError(f"classes must list the labels, such as [0, 1, 2]; got {declared!r}.")
    if (declared := on_host(declared)) is not None and len(declared):
        per_output = [list(declared)] if y.shape[1] == 1 else list(declared)
        if np.ndim(per_output[0]):  # Else they number the labels of a multilabel y.
            if len(per_output) != y.shape[1]:
                raise ValueError(
                    f"classes lists {len(per_output)} outputs, but y has {y.shape[1]}."
                )
            labels = labels.including([_classes_of(np.array(listed)) for listed in per_output])
    labels = labels.including([_classes_of(column) for column in y.T])
    return labels.encode(y), labels


def as_array(y: Any) -> np.ndarray:
    """Targets as a dense array. Missing ones are refused, before a conversion hides them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    is_masked = isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y)
    y = on_host(y)
    # scikit-learn would turn pandas' nullable integers into floats, merging large ones.
    y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if y.ndim == 0:
        raise ValueError(f"y must hold a target for each row; got the single value {y}.")
    if is_masked or (y.dtype.kind in "mM" and np.isnat(y).any()):
        raise ValueError("y has missing values, masked or NaT. Give every row a target.")
    return y


def check_targets(y: Any, dtype: type | None) -> np.ndarray:
    y = as_array(y)
    if dtype is None and y.dtype.kind in LABEL_KINDS and y.size and y.ndim <= 2:
        return y
    if y.dtype == np.float64 and y.size and y.ndim in (1, 2) and np.isfinite(y).all():
        return y  # scikit-learn's check is slow beside a batch of one row.
    with _comparable_labels():
        y = y.astype(object) if y.dtype.kind == "T" else y
        return check_array(y, ensure_2d=False, dtype=dtype, input_name="y")


@contextmanager
def _comparable_labels() -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise ValueError(
            f"y has missing values, or values of mixed types ({error}). Give every row a target, "
            "either all text or all numbers."
        ) from error


def _require_outputs(y: np.ndarray, expected: int) -> None:
    if y.shape[1] != expected:
        raise ValueError(
            f"y has {y.shape[1]} columns, but earlier rows had {expected}. "
            "Pass the same targets, or call fit to start anew."
        )


def _classes_of(labels: np.ndarray) -> np.ndarray:
    with _comparable_labels():
        found = [np.unique(labels[part]) for part in block_slices(len(labels), 2**16)]
        classes = np.unique(np.concatenate(found))
    if classes.dtype == object and not isinstance(classes[0], str):
        raise ValueError(
            f"Unknown label type: y holds Python objects of type {type(classes[0]).__name__}. "
            "Convert it with y.astype(int) or y.astype(str)."
        )
    if classes.dtype.kind not in LABEL_KINDS:
        # Doubled, since scikit-learn warns when most labels are distinct.
        check_classification_targets(np.repeat(classes, 2))
    return classes


def check_rows(X: Any, y: np.ndarray, sample_weight: Any) -> Rows:
    n_rows = X.shape[0]
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}. "
            "Pass one target for each row."
        )
    weight = np.asarray(1.0 if sample_weight is None else on_host(sample_weight), dtype=np.float64)
    if weight.shape not in {(), (n_rows,)}:
        raise ValueError(f"sample_weight has shape {weight.shape}; expected ({n_rows},).")
    if not 0 <= weight.min() <= weight.max() < LARGEST_TARGET:
        raise ValueError(
            "sample_weight holds a negative, NaN or infinite value. "
            f"Weights must lie between 0 and {LARGEST_TARGET:g}."
        )
    kind = ChunkedRows if isinstance(X, ChunkedMatrix) else Rows
    return kind(X, y, np.broadcast_to(weight, n_rows))


def require_weight(rows: Rows) -> None:
    if not rows.weight.any():
        raise ValueError(
            "All weights are zero. Give a row a positive sample_weight and class_weight."
        )
