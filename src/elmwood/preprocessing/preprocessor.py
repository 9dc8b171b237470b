"""The first step of every feature map, which turns raw rows into finite, scaled inputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import Array, Backend, DeviceMatrix
from elmwood.data.rows import block_slices, has_missing, missing_mask
from elmwood.preprocessing.imputation import Imputer
from elmwood.preprocessing.scaling import Scaler

# The host imputes this many values at a time, so that they stay in cache.
VALUES_AT_A_TIME = 2**19


@dataclass(frozen=True)
class Preprocessor:
    """The imputed and scaled columns, followed by missing indicators."""

    scaler: Scaler
    imputer: Imputer
    indicator_columns: np.ndarray  # the columns that have a missing indicator
    indicator_value: float  # an indicator's value where its column is missing

    @property
    def n_inputs(self) -> int:
        return self.scaler.width

    @property
    def width(self) -> int:
        return self.scaler.width + len(self.indicator_columns)

    @property
    def deviation_gain(self) -> np.ndarray:
        """The factor that converts each column from the imputer's units to the scaler's."""
        ratio = self.scaler.gain / np.where(self.imputer.gain > 0, self.imputer.gain, np.inf)
        return ratio.clip(max=self.scaler.limit)

    def to_backend(self, backend: Backend) -> Self:
        return self  # The imputer's factors are moved only when a block has missing values.

    def __call__(self, X: Any, backend: Backend) -> Array:
        if isinstance(X, DeviceMatrix) and backend.is_host:
            X = np.asarray(X)
        is_incomplete = has_missing(X)
        if is_incomplete and not backend.is_host and not isinstance(X, DeviceMatrix):
            exact = backend.with_dtype(np.float64)
            X = DeviceMatrix(exact.asarray(X), exact, has_missing=True)
        Z = self._impute_and_scale(X, backend) if is_incomplete else self.scaler(X, backend)
        if not len(self.indicator_columns):
            return Z
        indicators = backend.asarray(_missing(X, self.indicator_columns)) * self.indicator_value
        if sparse.issparse(Z):
            return sparse.hstack([Z, sparse.csr_array(indicators)], format="csr")
        return backend.hstack(Z, indicators)

    def _impute_and_scale(self, X: Any, backend: Backend) -> Array:
        if not self.imputer.factors.size:
            return self.scaler(self.imputer.with_mean_imputation(X, backend), backend)
        X = X.toarray() if sparse.issparse(X) else X
        missing, X = _missing(X), self.imputer.with_mean_imputation(X, backend)
        Z, gain = self.scaler(X, backend), backend.asarray(self.deviation_gain)
        for rows in _incomplete_blocks(missing, backend):
            Z[rows] += self.imputer.deviations(X[rows], missing[rows], backend) * gain
        return backend.clip(Z, -self.scaler.limit, self.scaler.limit)


def _missing(X: Any, columns: np.ndarray | None = None) -> Array:
    """A mask of the missing values in these columns, or in all, on the device that holds X."""
    if isinstance(X, DeviceMatrix):
        return X.missing_mask(columns)
    return missing_mask(X if columns is None else X[:, columns])


def _incomplete_blocks(missing: Array, backend: Backend) -> list[Any]:
    """Indices of the blocks of rows to impute."""
    if not backend.is_host:  # Picking out the incomplete rows would make the host wait for the GPU.
        return [slice(None)]
    rows, size = np.flatnonzero(missing.any(axis=1)), max(64, VALUES_AT_A_TIME // missing.shape[1])
    return [rows[part] for part in block_slices(len(rows), size)]
