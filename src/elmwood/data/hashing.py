"""Reduce each row to one number: a hash to find equal rows, or a projection to order them."""

from typing import Any

import numpy as np
from scipy import sparse

from elmwood.backend import DeviceMatrix
from elmwood.data.rows import CACHED_VALUES, Rows, block_slices, has_missing, map_blocks


def hash_rows(X: Any, seed: int = 0) -> np.ndarray:
    """A 64-bit hash of each row, which does not depend on the type or the format of X."""
    n_values = X.nnz if sparse.issparse(X) else X.size
    block_rows = max(16, CACHED_VALUES * X.shape[0] // (n_values + X.shape[0] + 1))
    salts = np.random.default_rng(seed).bit_generator.random_raw(X.shape[1]) | 1

    def hash_block(X: Any) -> np.ndarray:
        if not sparse.issparse(X):
            return np.einsum("ij->i", _scramble(X, salts))
        running = np.cumsum(_scramble(X.data, salts[X.indices]))
        return np.diff(np.append(np.uint64(0), running)[X.indptr])

    return np.concatenate(map_blocks(lambda part: hash_block(X[part]), X.shape[0], block_rows))


def hash_targets(y: np.ndarray) -> np.ndarray:
    """A hash of each row of y, independent of the hashes of X so that the two can be added."""
    return hash_rows(y, seed=1)


def hash_examples(rows: Rows) -> np.ndarray:
    """A hash of each row's inputs and targets together."""
    return hash_rows(rows.X) + hash_targets(rows.y)


def _scramble(values: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Mix each value's bits with its column's salt. Zero stays zero, as sparse rows need."""
    values = np.add(values, 0.0, dtype=np.float64)  # Adding turns -0.0 into 0.0.
    if has_missing(values):  # NaN has many bit patterns. Infinity has one, and is never in X.
        np.fmin(values, np.inf, out=values)
    bits = values.view(np.uint64)
    for _ in range(2):
        bits ^= bits >> 32
        bits *= salts
    return bits


def project_rows(
    rows: Rows, x_direction: np.ndarray, y_direction: np.ndarray, center: np.ndarray
) -> np.ndarray:
    """x · x_direction + y · y_direction for each row, in float64.

    A missing value counts as its column's `center`, plus a fixed term that tells it from a real
    value at the centre.
    """
    X, size = rows.X, rows.cached_rows
    if isinstance(X, DeviceMatrix):
        total = X.project(x_direction, _missing_terms(x_direction, center))
        return _dot(rows.y, y_direction) + total
    total = np.concatenate(map_blocks(lambda part: _dot(X[part], x_direction), len(rows), size))
    if (incomplete := np.flatnonzero(np.isnan(total))).size:
        missing_terms = _missing_terms(x_direction, center)
        for part in block_slices(len(incomplete), size):
            values, missing = _split_missing(X[incomplete[part]])
            total[incomplete[part]] = _dot(values, x_direction) + _dot(missing, missing_terms)
    return _dot(rows.y, y_direction) + total


def _missing_terms(direction: np.ndarray, center: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        terms = np.nan_to_num(center * direction)  # Finite, since most rows multiply it by zero.
    return terms + np.random.default_rng(1).random(len(center))


def _dot(X: Any, direction: np.ndarray) -> np.ndarray:
    """X · direction. Unlike BLAS, this gives equal rows equal results wherever they are in X."""
    if sparse.issparse(X):
        return X @ direction
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vecdot(np.ascontiguousarray(X, np.float64), direction)


def _split_missing(X: Any) -> tuple[Any, Any]:
    """X with zeros in place of NaN, and a mask of the NaNs, both in the format of X."""
    if not sparse.issparse(X):
        return np.fmax(X, 0) + np.fmin(X, 0), np.isnan(X)  # Far quicker than `where`.
    values, missing = (
        sparse.csr_array((data, X.indices, X.indptr), X.shape) for data in _split_missing(X.data)
    )
    return values, missing
