"""A matrix that stays on a GPU, but can be used in place of a NumPy array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend.base import Array, Backend


@dataclass(frozen=True, eq=False)
class DeviceMatrix:
    """A read-only tensor, which NumPy, pickle and model files see as a plain array.

    Indexing its rows with a slice or a mask gives another `DeviceMatrix`. Indexing them with
    positions gives a NumPy array.
    """

    tensor: Array
    backend: Backend  # of its device, in float64
    has_missing: bool = False  # Subsets of the rows inherit this without another check.
    original: np.ndarray | None = None  # the array that was uploaded, which spares a download

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that it has on the host."""
        if self.original is not None:
            return self.original.dtype
        name = str(self.tensor.dtype).removeprefix("torch.")
        return np.dtype("float32" if name == "bfloat16" else name)

    def __len__(self) -> int:
        return len(self.tensor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.original is not None:
            return np.array(self.original, dtype, copy=copy)
        return np.asarray(self.backend.to_numpy(self.tensor), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def copy(self) -> np.ndarray:
        return np.array(self)

    def __getitem__(self, index: slice | np.ndarray) -> Any:
        if isinstance(index, slice):
            original = None if self.original is None else self.original[index]
            return replace(self, tensor=self.tensor[index], original=original)
        if index.dtype == bool:
            return replace(self, tensor=self._select(0, np.flatnonzero(index)), original=None)
        if self.original is not None:
            return self.original[index]
        return self.backend.to_numpy(self._select(0, index))

    def _select(self, axis: int, positions: np.ndarray) -> Array:
        return self.tensor.index_select(axis, self.backend.asarray(positions).long())

    def _float64_blocks(self) -> Iterator[tuple[slice, Array]]:
        size = max(1, self.backend.values_at_a_time // self.shape[1])
        for start in range(0, len(self), size):
            yield slice(start, start + size), self.tensor[start : start + size].double()

    def trace(self, dtype: Any = None) -> float:
        return float(self.tensor.diagonal().double().sum())

    def missing_mask(self, columns: np.ndarray | None = None) -> Array:
        """A mask of the NaNs, on the device."""
        return (self.tensor if columns is None else self._select(1, columns)).isnan()

    def imputed(self, values: np.ndarray) -> Array:
        """A float64 tensor in which each NaN is replaced by its column's entry in `values`."""
        return self.tensor.double().where(~self.missing_mask(), self.backend.asarray(values))

    def means(self, groups: np.ndarray, dtype: np.dtype[Any], limit: float) -> "DeviceMatrix":
        """Average the columns that each row of `groups` lists, skipping NaN and the index −1."""
        columns = self.backend.asarray(groups).long()
        out = self.backend.with_dtype(dtype).zeros(len(self), len(groups))
        for rows, part in self._float64_blocks():
            out[rows] = part[:, columns].masked_fill_(columns < 0, np.nan).nanmean(2)
        return replace(self, tensor=out.clamp_(-limit, limit), original=None)

    def project(self, direction: np.ndarray, missing_terms: np.ndarray) -> np.ndarray:
        """X · direction, where each NaN contributes its column's entry in `missing_terms`.

        The sum is taken pairwise by hand, because the rounding of a GPU's own sum depends on where
        a row lies in memory, and equal rows must give equal results.
        """
        weights, replacements = self.backend.asarray(direction), self.backend.asarray(missing_terms)
        totals = self.backend.zeros(1, len(self))[0]
        for rows, part in self._float64_blocks():
            terms = part * weights
            terms = terms.where(~part.isnan(), replacements) if self.has_missing else terms
            while (width := terms.shape[1]) > 1:
                terms[:, : width // 2].add_(terms[:, width - width // 2 :])
                terms = terms[:, : width - width // 2]
            totals[rows] = terms[:, 0]
        return self.backend.to_numpy(totals)

    def extremes(self, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The minimum and maximum of each column in the `counted` rows, or ∞ and −∞ if empty."""
        bounds = self.backend.zeros(2, self.shape[1]).fill_(np.inf)
        for rows, part in self._float64_blocks():
            ignored = part.isnan() | (self.backend.asarray(counted[rows, None]) == 0)
            for side, values in enumerate([part, -part]):
                bounds[side] = bounds[side].fmin(values.masked_fill(ignored, np.inf).amin(0))
        low, negated_high = self.backend.to_numpy(bounds)
        return low, -negated_high
