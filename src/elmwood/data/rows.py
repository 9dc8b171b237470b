"""A batch of training rows, which is read in blocks and never converted as a whole."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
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
    """`function` of each of the `block_slices`, in threads if there are enough to pay for them."""
    parts = list(block_slices(n_rows, size))
    if len(parts) <= 4:
        return list(map(function, parts))
    shares = block_slices(len(parts), -(-len(parts) // allowed_threads()))
    return list(chain(*in_threads(lambda share: list(map(function, parts[share])), shares)))


def has_missing(X: Any) -> bool:
    """Whether X holds a NaN, found without a copy."""
    if isinstance(X, DeviceMatrix):
        return X.has_missing
    values = X if isinstance(X, np.ndarray) else X.data
    return values.dtype.kind == "f" and math.isnan(values.max(initial=0))


def missing_mask(X: Any) -> np.ndarray:
    """A dense mask of the NaNs in X."""
    return np.isnan(X.toarray() if sparse.issparse(X) else X)


def stacked(matrices: Sequence[Any]) -> Any:
    if len(matrices) == 1:
        return matrices[0]
    if any(sparse.issparse(X) for X in matrices):
        # SciPy has no float16.
        matrices = [X.astype(np.float32) if X.dtype == np.float16 else X for X in matrices]
        return sparse.vstack([sparse.csr_array(X) for X in matrices], format="csr")
    return np.concatenate(matrices)


@dataclass(frozen=True)
class Rows:
    X: Any  # (n_rows, n_features): dense, CSR or a `DeviceMatrix`, in its own type; NaN is a gap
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
        X = self.X
        return (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) + (
            self.y.nbytes + self.weight.nbytes
        )

    def copy(self) -> "Rows":
        """Rows that are safe to keep: the caller may overwrite its arrays."""
        return Rows(self.X.copy(), self.y.copy(), self.weight.copy())

    def on_host(self) -> "Rows":
        is_placed = isinstance(self.X, DeviceMatrix)
        return Rows(np.asarray(self.X), self.y, self.weight) if is_placed else self

    def map_reduce(
        self,
        function: Callable[["Rows", str | None], Result],
        merge: Callable[[Result, Result], Result],
        progress: str | None = None,
    ) -> Result:
        """One pass: `function(chunk, progress)` for each chunk of rows, with the results merged.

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
        values = self.X.nnz if sparse.issparse(self.X) else self.X.size
        return max(16, CACHED_VALUES * len(self) // (values + self.y.size + len(self)))

    @staticmethod
    def concatenate(batches: Sequence["Rows"]) -> "Rows":
        if len(batches) == 1:
            return batches[0]
        X = stacked([batch.X for batch in batches])
        y = np.concatenate([batch.y for batch in batches])
        return Rows(X, y, np.concatenate([batch.weight for batch in batches]))

    def project(
        self, x_direction: np.ndarray, y_direction: np.ndarray, center: np.ndarray
    ) -> np.ndarray:
        """One number for each row, in float64.

        A gap counts as its column's `center`, plus an amount that no unit of the column changes.
        """
        if isinstance(self.X, DeviceMatrix):
            total = self.X.project(x_direction, _gap_terms(x_direction, center))
            return _product(self.y, y_direction) + total
        total = np.concatenate(
            map_blocks(lambda at: _product(self.X[at], x_direction), len(self), self.cached_rows)
        )
        if (incomplete := np.flatnonzero(np.isnan(total))).size:
            gap_terms = _gap_terms(x_direction, center)
            for part in block_slices(len(incomplete), self.cached_rows):
                values, gaps = _split_gaps(self.X[incomplete[part]])
                total[incomplete[part]] = _product(values, x_direction) + _product(gaps, gap_terms)
        return _product(self.y, y_direction) + total

    def hashes(self) -> np.ndarray:
        """A 64-bit hash of each row's values and targets, whatever type or format holds them."""
        return self.input_hashes() + self.target_hashes()

    def input_hashes(self) -> np.ndarray:
        return hash_rows(self.X)

    def target_hashes(self) -> np.ndarray:
        return hash_rows(self.y, seed=1)


def _gap_terms(direction: np.ndarray, center: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        terms = np.nan_to_num(center * direction)  # Finite, since most rows multiply it by zero.
    return terms + np.random.default_rng(1).random(len(center))


def _product(X: Any, direction: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, it rounds equal rows alike wherever they stand."""
    if sparse.issparse(X):
        return X @ direction
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vecdot(np.ascontiguousarray(X, np.float64), direction)


def _split_gaps(X: Any) -> tuple[Any, Any]:
    """X with zeros in its gaps, and their mask, both in the format of X."""
    if not sparse.issparse(X):
        return np.fmax(X, 0) + np.fmin(X, 0), np.isnan(X)  # Far quicker than `where`.
    values, gaps = (
        sparse.csr_array((d, X.indices, X.indptr), X.shape) for d in _split_gaps(X.data)
    )
    return values, gaps


def hash_rows(X: Any, seed: int = 0) -> np.ndarray:
    """A 64-bit hash of each row, which does not depend on the type or the format of X."""
    n_values = X.nnz if sparse.issparse(X) else X.size
    block_rows = max(16, CACHED_VALUES * X.shape[0] // (n_values + X.shape[0] + 1))
    salts = np.random.default_rng(seed).bit_generator.random_raw(X.shape[1]) | 1

    def of_block(X: Any) -> np.ndarray:
        if not sparse.issparse(X):
            return np.einsum("ij->i", _scramble(X, salts))
        running = np.cumsum(_scramble(X.data, salts[X.indices]))
        return np.diff(np.append(np.uint64(0), running)[X.indptr])

    return np.concatenate(map_blocks(lambda part: of_block(X[part]), X.shape[0], block_rows))


def _scramble(values: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Mix each value's bits with its column's salt. Zero stays zero, as sparse rows need."""
    values = np.add(values, 0.0, dtype=np.float64)  # Adding turns -0.0 into 0.0.
    if has_missing(values):
        np.fmin(values, np.inf, out=values)  # NaN has many bit patterns, and infinity is free.
    bits = values.view(np.uint64)
    for _ in range(2):
        bits ^= bits >> 32
        bits *= salts
    return bits


def column_extremes(rows: Rows, columns: np.ndarray) -> Extremes:
    """The least and greatest value in each of these columns of X; ∞ and −∞ if it has none."""

    def of_block(rows: Rows) -> Extremes:
        X = rows.X[:, columns]
        if sparse.issparse(X):
            return X.nanmin(0).toarray().ravel(), X.nanmax(0).toarray().ravel()
        return np.fmin.reduce(X), np.fmax.reduce(X)

    def merge(a: Extremes, b: Extremes) -> Extremes:
        return np.fmin(a[0], b[0]), np.fmax(a[1], b[1])

    def of_chunk(chunk: Rows, _: str | None) -> Extremes:
        if isinstance(X := chunk.X, DeviceMatrix):
            low, high = X.extremes(chunk.weight > 0)
            return low[columns], high[columns]

        def of_part(part: slice) -> Extremes:
            none = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
            return reduce(merge, map(of_block, chunk[part].blocks()), none)

        # Few parts, since with wide sparse rows each result is as large as a block.
        size = max(chunk.cached_rows, -(-len(chunk) // 16))
        return reduce(merge, map_blocks(of_part, len(chunk), size))

    return rows.map_reduce(of_chunk, merge)
