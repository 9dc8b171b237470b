"""A batch of training rows, which is read in blocks and never converted as a whole."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from tqdm import tqdm

from elmwood.backend import DeviceMatrix
from elmwood.backend.threads import allowed_threads, in_threads

Result = TypeVar("Result")
Extremes: TypeAlias = tuple[np.ndarray, np.ndarray]

# This many values, with their temporary copies, stay in cache.
CACHED_VALUES = 2**18


def block_slices(n_rows: int, size: int, progress: str | None = None) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows. `progress` is the title of a bar, if any."""
    slices = (slice(start, start + size) for start in range(0, n_rows, size))
    if progress is None:
        return slices
    return iter(tqdm(slices, progress, total=-(-n_rows // size), unit="block"))


def map_blocks(function: Callable[[slice], Result], n_rows: int, size: int) -> list[Result]:
    """Apply `function` to each of the `block_slices`, in threads if there are enough of them."""
    parts = list(block_slices(n_rows, size))
    if len(parts) <= 4:
        return list(map(function, parts))
    shares = block_slices(len(parts), -(-len(parts) // allowed_threads()))
    return list(chain(*in_threads(lambda share: list(map(function, parts[share])), shares)))


def has_missing(X: Any) -> bool:
    """Whether X holds a NaN. This makes no copy of X."""
    if isinstance(X, DeviceMatrix):
        return X.has_missing
    values = X if isinstance(X, np.ndarray) else X.data
    return values.dtype.kind == "f" and math.isnan(values.max(initial=0))


def missing_mask(X: Any) -> np.ndarray:
    """A dense mask of the NaNs in X."""
    return np.isnan(X.toarray() if sparse.issparse(X) else X)


def stack_rows(matrices: Sequence[Any]) -> Any:
    """Stack matrices vertically. The result is CSR if any of them is sparse."""
    if len(matrices) == 1:
        return matrices[0]
    if any(sparse.issparse(X) for X in matrices):
        # SciPy has no float16.
        matrices = [X.astype(np.float32) if X.dtype == np.float16 else X for X in matrices]
        return sparse.vstack([sparse.csr_array(X) for X in matrices], format="csr")
    return np.concatenate(matrices)


@dataclass(frozen=True)
class Rows:
    """Inputs, targets and sample weights."""

    X: Any  # (n_rows, n_features): dense, CSR or a `DeviceMatrix`, of any type; may hold NaN
    y: np.ndarray  # (n_rows, n_outputs): values, or the one-hot column of each label
    weight: np.ndarray  # (n_rows,)

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, index: slice | np.ndarray) -> "Rows":
        return Rows(self.X[index], self.y[index], self.weight[index])

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def nbytes(self) -> int:
        x_bytes = self.X.data.nbytes + self.X.indices.nbytes if self.is_sparse else self.X.nbytes
        return x_bytes + self.y.nbytes + self.weight.nbytes

    def copy(self) -> "Rows":
        """A copy, which is safe to store even if the user later overwrites the arrays."""
        return Rows(self.X.copy(), self.y.copy(), self.weight.copy())

    def on_host(self) -> "Rows":
        if isinstance(self.X, DeviceMatrix):
            return Rows(np.asarray(self.X), self.y, self.weight)
        return self

    def map_reduce(
        self,
        function: Callable[["Rows", str | None], Result],
        merge: Callable[[Result, Result], Result],
        progress: str | None = None,
    ) -> Result:
        """Call `function(chunk, progress)` for each chunk of rows, and merge the results.

        Rows in memory are one chunk. Others may be on other machines, to which both functions are
        then sent, so neither may hold on to the rows.
        """
        return function(self, progress)

    def blocks(self, size: int | None = None, progress: str | None = None) -> Iterator["Rows"]:
        """The rows of positive weight. By default a block is small enough to stay in cache."""
        for part in block_slices(len(self), size or self.cached_rows, progress):
            block = self[part]
            if not block.weight.all():
                block = block[block.weight > 0]
            if len(block):
                yield block

    @property
    def cached_rows(self) -> int:
        """The number of rows that stay in cache."""
        values = self.X.nnz if sparse.issparse(self.X) else self.X.size
        return max(16, CACHED_VALUES * len(self) // (values + self.y.size + len(self)))

    @staticmethod
    def concatenate(batches: Sequence["Rows"]) -> "Rows":
        if len(batches) == 1:
            return batches[0]
        X = stack_rows([batch.X for batch in batches])
        y = np.concatenate([batch.y for batch in batches])
        return Rows(X, y, np.concatenate([batch.weight for batch in batches]))


def column_extremes(rows: Rows, columns: np.ndarray) -> Extremes:
    """The minimum and the maximum of each of these columns of X, or ∞ and −∞ if it is empty."""
    return rows.map_reduce(partial(_chunk_extremes, columns), merge_extremes)


def _chunk_extremes(columns: np.ndarray, chunk: Rows, progress: str | None) -> Extremes:
    if isinstance(chunk.X, DeviceMatrix):
        low, high = chunk.X.extremes(chunk.weight > 0)
        return low[columns], high[columns]

    def part_extremes(part: slice) -> Extremes:
        extremes = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        for block in chunk[part].blocks():
            extremes = merge_extremes(extremes, _matrix_extremes(block.X[:, columns]))
        return extremes

    # There are few parts, since with wide sparse rows each result is as large as a block.
    size = max(chunk.cached_rows, -(-len(chunk) // 16))
    return reduce(merge_extremes, map_blocks(part_extremes, len(chunk), size))


def _matrix_extremes(X: Any) -> Extremes:
    if sparse.issparse(X):
        return X.nanmin(0).toarray().ravel(), X.nanmax(0).toarray().ravel()
    return np.fmin.reduce(X), np.fmax.reduce(X)


def merge_extremes(a: Extremes, b: Extremes) -> Extremes:
    return np.fmin(a[0], b[0]), np.fmax(a[1], b[1])
