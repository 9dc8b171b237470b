"""The CPU backend."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood.backend import blas, runtime
from elmwood.backend.base import Array, Backend
from elmwood.backend.cgroups import room_in_cgroups
from elmwood.backend.convolution import Convolution, convolve
from elmwood.backend.threads import has_thread_limit, in_threads

# Above this share of non-zeros, dense BLAS beats SciPy's sparse product.
MAX_SPARSE_DENSITY = 0.02
# A tile of rows has about this many values, so that element-wise work on it stays in cache.
TILE_VALUES = 2**19
# A product repacks its weights for every tile, which must be long enough to repay that.
MIN_TILE_ROWS = 256


class NumpyBackend(Backend):
    def __init__(self, precision: DTypeLike) -> None:
        super().__init__(precision)
        if np.dtype(precision) == np.int8:
            self.precision = "int8"

    @property
    def has_int8_products(self) -> bool:
        # Not stored on the backend, which may be sent to a machine with another CPU.
        return runtime.has_int8_products()

    def with_dtype(self, dtype: DTypeLike) -> Backend:
        return NumpyBackend(dtype)

    def block_rows(self, width: int) -> int:
        return max(64, min(4096, 2**25 // width))

    def for_each_tile(
        self, work: Callable[[slice, Backend], None], n_rows: int, width: int
    ) -> None:
        size = min(self.block_rows(width), max(MIN_TILE_ROWS, TILE_VALUES // width))
        if n_rows < 2 * size or not has_thread_limit() or not runtime.is_installed():
            return super().for_each_tile(work, n_rows, width)
        # An even number of equal tiles lets the threads finish together.
        n_parts, backend = 2 * -(-n_rows // (2 * size)), TileBackend(self.precision)
        edges = [n_rows * i // n_parts for i in range(n_parts + 1)]
        in_threads(lambda ends: work(slice(*ends), backend), pairwise(edges))
        return None

    def free_memory(self) -> int:
        return int(min(psutil.virtual_memory().available, room_in_cgroups()))

    def asarray(self, values: Any) -> Array:
        return np.asarray(values.toarray() if sparse.issparse(values) else values, self.dtype)

    def to_numpy(self, values: Any) -> np.ndarray:
        return np.asarray(values)

    def zeros(self, rows: int, columns: int) -> Array:
        return np.zeros((rows, columns), self.dtype)

    def hstack(self, left: Array, right: Array) -> Array:
        return np.hstack([left, right])

    def standardize(self, X: Any, center: np.ndarray, gain: np.ndarray, limit: float) -> Array:
        if sparse.issparse(X):
            shifted_values = X.nnz + X.shape[0] * np.count_nonzero(center)
            if shifted_values < MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1]:
                return self._standardize_sparse(X, center, gain, limit)
            X = X.toarray()
        exact = np.result_type(X.dtype, self.dtype)
        with np.errstate(over="ignore"):
            Z = np.subtract(X, center.astype(exact), dtype=exact, order="C")
            Z *= gain.astype(exact)
        return self.clip(Z, -limit, limit).astype(self.dtype, copy=False)

    def _standardize_sparse(
        self, X: Any, center: np.ndarray, gain: np.ndarray, limit: float
    ) -> Array:
        # Centres are medians, so a column that is mostly zero is not shifted.
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        Z = sparse.csr_array(X) - ones @ sparse.csr_array(center[None])
        Z.data = self.clip(Z.data * gain[Z.indices], -limit, limit)
        return Z.astype(self.dtype)

    def project(self, X: Array, weights: Array, bias: Array) -> Array:
        if sparse.issparse(X) or sparse.issparse(weights):
            product = np.ascontiguousarray(self.asarray(X @ weights))
            product += bias
            return product
        return self._affine(X, weights, bias)

    def _affine(self, X: Array, weights: Array, bias: Array) -> Array:
        if len(X) == 1:
            return blas.gemv(X, weights, self.dtype) + bias
        out = np.empty((len(X), len(bias)), self.dtype)
        out[:] = bias
        return blas.gemm(X, weights, out, beta=1)

    def int8_weights(self, codes: Any) -> Array:
        return codes

    def int8_product(self, X: Array, codes: Array, factors: Array) -> Array:
        if self.dtype != np.float32 or not self.has_int8_products:
            return super().int8_product(X, self.asarray(codes), factors)
        return runtime.scaled_int8_product(runtime.unsigned(X.astype(np.int8)), codes, factors)

    def matmul(self, left: Array, right: Array) -> Array:
        if len(left) == 1:  # gemm would first repack all of `right`.
            return blas.gemv(left, right, self.dtype)
        return blas.gemm(left, right, np.empty((len(left), right.shape[1]), self.dtype), beta=0)

    def subtract_product(self, out: Array, left: Array, right: Array) -> None:
        blas.gemm(left, right, out, beta=1, factor=-1)

    def add_gram(self, gram: Array, H: Array) -> None:
        blas.add_gram(gram, H)

    def take(self, X: Array, columns: np.ndarray) -> Array:
        return X.take(columns, axis=1)

    def convolve(self, images: Array, convolution: Convolution) -> Array:
        return convolve(images, convolution)

    def apply(self, function: str, values: Array) -> Array:
        return getattr(np, function)(values, out=values)

    def clip(self, values: Array, low: float | None, high: float | None) -> Array:
        return values.clip(low, high, out=values)

    def _cholesky(self, matrix: Array, jitter: float, dtype: np.dtype[Any]) -> Array | None:
        shifted = np.array(matrix, dtype, order="C")
        shifted.flat[:: len(shifted) + 1] += jitter
        return blas.cholesky(shifted)

    def solve_lower(self, factor: Array, rhs: Array, *, transposed: bool = False) -> Array:
        return blas.solve_lower(factor, rhs, self.dtype, transposed)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        values, vectors = blas.eigh(matrix)
        return self.asarray(values), self.asarray(vectors)

    def squared_norms(self, rows: Array) -> Array:
        if sparse.issparse(rows):
            return rows.power(2).sum(axis=1)
        return np.einsum("ij,ij->i", rows, rows)

    def max_abs(self, rows: Array) -> Array:
        return np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]


class TileBackend(NumpyBackend):
    """The backend of a worker thread, whose products run on that thread alone.

    SciPy's BLAS would hold the GIL and start threads of its own.
    """

    def with_dtype(self, dtype: DTypeLike) -> Backend:
        return TileBackend(dtype)

    def _affine(self, X: Array, weights: Array, bias: Array) -> Array:
        return runtime.affine(*map(self.asarray, (X, weights, bias)))

    def matmul(self, left: Array, right: Array) -> Array:
        return self._affine(left, right, np.zeros(right.shape[1]))

    def subtract_product(self, out: Array, left: Array, right: Array) -> None:
        out -= self.matmul(left, right)
