"""A matrix that stays on a GPU, and stands where a NumPy array otherwise would."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend.base import Array, Backend


@dataclass(frozen=True, eq=False)
class DeviceMatrix:
    """It is never written to. To NumPy, to pickle and to a model file it is a plain array.

    A slice or a mask of its rows stays on the device. Rows picked by position come to the host.
    """

    tensor: Array
    backend: Backend  # of its device, in float64
    has_missing: bool = False  # A part of the rows inherits this.
    original: np.ndarray | None = None  # what was uploaded, which spares a download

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

    def _widened_parts(self) -> Iterator[tuple[slice, Array]]:
        size = max(1, self.backend.values_at_a_time // self.shape[1])
        for start in range(0, len(self), size):
            yield slice(start, start + size), self.tensor[start : start + size].double()

    def trace(self, dtype: Any = None) -> float:
        return float(self.tensor.diagonal().double().sum())

    def gaps(self, columns: np.ndarray | None = None) -> Array:
        """A mask of the NaNs, on the device."""
        return (self.tensor if columns is None else self._select(1, columns)).isnan()

    def filled(self, values: np.ndarray) -> Array:
        """With its column's value in each gap, on the device."""
        return self.tensor.double().where(~self.gaps(), self.backend.asarray(values))

    def means(self, groups: np.ndarray, dtype: np.dtype[Any], limit: float) -> "DeviceMatrix":
        """A column for each row of `groups`: the mean of those it lists, but for gaps and −1."""
        columns = self.backend.asarray(groups).long()
        out = self.backend.with_dtype(dtype).zeros(len(self), len(groups))
        for rows, part in self._widened_parts():
            out[rows] = part[:, columns].masked_fill_(columns < 0, np.nan).nanmean(2)
        return replace(self, tensor=out.clamp_(-limit, limit), original=None)

    def project(self, direction: np.ndarray, gap_terms: np.ndarray) -> np.ndarray:
        """X · direction, with its column's term for each gap.

        Halves are added in turn, since a GPU's own sum rounds a row by where it lies in memory.
        """
        placed, in_gaps = self.backend.asarray(direction), self.backend.asarray(gap_terms)
        totals = self.backend.zeros(1, len(self))[0]
        for rows, part in self._widened_parts():
            terms = part * placed
            terms = terms.where(~part.isnan(), in_gaps) if self.has_missing else terms
            while (width := terms.shape[1]) > 1:
                terms[:, : width // 2].add_(terms[:, width - width // 2 :])
                terms = terms[:, : width - width // 2]
            totals[rows] = terms[:, 0]
        return self.backend.to_numpy(totals)

    def extremes(self, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value in each column of the `counted` rows; else ∞ and −∞."""
        bounds = self.backend.zeros(2, self.shape[1]).fill_(np.inf)
        for rows, part in self._widened_parts():
            ignored = part.isnan() | (self.backend.asarray(counted[rows, None]) == 0)
            for side, values in enumerate([part, -part]):
                bounds[side] = bounds[side].fmin(values.masked_fill(ignored, np.inf).amin(0))
        low, negated_high = self.backend.to_numpy(bounds)
        return low, -negated_high
