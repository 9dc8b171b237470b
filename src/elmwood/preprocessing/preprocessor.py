"""The step that starts every feature map: raw rows, with or without gaps, to finite inputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import Array, Backend, DeviceMatrix
from elmwood.data.rows import block_slices, has_missing, missing_mask
from elmwood.preprocessing.imputation import Imputer
from elmwood.preprocessing.scaling import Scaler

# So that filling stays in cache.
VALUES_AT_A_TIME = 2**19


@dataclass(frozen=True)
class Preprocessor:
    """The imputed and scaled columns, followed by missing indicators."""

    scaler: Scaler
    imputer: Imputer
    indicator_columns: np.ndarray  # the column of each mark
    indicator_value: float

    @property
    def width(self) -> int:
        return self.scaler.width + len(self.indicator_columns)

    @property
    def deviation_gain(self) -> np.ndarray:
        """From the filler's units to the scaler's."""
        ratio = self.scaler.gain / np.where(self.imputer.gain > 0, self.imputer.gain, np.inf)
        return ratio.clip(max=self.scaler.limit)

    def on(self, backend: Backend) -> Self:
        return self  # The filler's factors move only if a block has gaps.

    def __call__(self, X: Any, backend: Backend) -> Array:
        if isinstance(X, DeviceMatrix):
            return self(np.asarray(X), backend) if backend.is_host else self._on_device(X, backend)
        is_incomplete = has_missing(X)
        if is_incomplete and not backend.is_host:
            exact = backend.with_dtype(np.float64)
            return self._on_device(DeviceMatrix(exact.asarray(X), exact, has_missing=True), backend)
        Z = self._filled(X, backend) if is_incomplete else self.scaler(X, backend)
        if not len(self.indicator_columns):
            return Z
        indicators = (
            backend.asarray(missing_mask(X[:, self.indicator_columns])) * self.indicator_value
        )
        if sparse.issparse(Z):
            return sparse.hstack([Z, sparse.csr_array(indicators)], format="csr")
        return backend.hstack(Z, indicators)

    def _on_device(self, X: DeviceMatrix, backend: Backend) -> Array:
        """Complete rows are filled too, to no effect: the host would have to wait to find them."""
        filled = X.filled(self.imputer.mean) if X.has_missing else X
        Z = self.scaler(filled, backend)
        if X.has_missing and self.imputer.factors.size:
            gain = backend.asarray(self.deviation_gain)
            Z += self.imputer.deviations(filled, X.gaps(), backend) * gain
            backend.clip(Z, -self.scaler.limit, self.scaler.limit)
        if not len(self.indicator_columns):
            return Z
        return backend.hstack(
            Z, backend.asarray(X.gaps(self.indicator_columns)) * self.indicator_value
        )

    def _filled(self, X: Any, backend: Backend) -> Array:
        if not self.imputer.factors.size:
            return self.scaler(self.imputer.at_means(X, backend), backend)
        X = X.toarray() if sparse.issparse(X) else X
        missing, X = np.isnan(X), self.imputer.at_means(X, backend)
        incomplete, gain = np.flatnonzero(missing.any(axis=1)), backend.asarray(self.deviation_gain)
        Z = self.scaler(X, backend)
        for part in block_slices(len(incomplete), max(64, VALUES_AT_A_TIME // X.shape[1])):
            rows = incomplete[part]
            Z[rows] += self.imputer.deviations(X[rows], missing[rows], backend) * gain
        return backend.clip(Z, -self.scaler.limit, self.scaler.limit)
