"""What an array library must provide to run the engine."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from elmwood.backend.convolution import Convolution

# A NumPy array or a tensor. Code outside this package uses only the operators, slicing, `.T`,
# `.sum(axis)` and `.reshape`, which mean the same on both.
Array: TypeAlias = Any


class Backend(ABC):
    """Arithmetic in one precision on one device.

    Of a symmetric matrix, only the lower triangle is read or kept up to date.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @abstractmethod
    def with_dtype(self, dtype: DTypeLike) -> "Backend":
        """The same device in another precision."""

    @abstractmethod
    def block_rows(self, width: int) -> int:
        """How many rows of `width` columns to work on at a time."""

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that can still be allocated on the device."""

    @abstractmethod
    def asarray(self, values: Any) -> Array:
        """`values`, dense, in this precision and on this device; not a copy if they already are."""

    @abstractmethod
    def to_numpy(self, values: Any) -> np.ndarray:
        """`values` on the host, in their own precision."""

    @abstractmethod
    def zeros(self, rows: int, columns: int) -> Array: ...

    @abstractmethod
    def hstack(self, left: Array, right: Array) -> Array: ...

    @abstractmethod
    def standardize(self, X: Any, center: np.ndarray, gain: np.ndarray, limit: float) -> Array:
        """(X − center) · gain within ± limit, rounded only after the offset is gone.

        Very sparse rows may stay sparse: pass the result to `project`, `squared_norms` or
        `asarray`.
        """

    @abstractmethod
    def project(self, X: Array, weights: Array, bias: Array) -> Array:
        """X W + b, as a new array. W may be the transpose of what `standardize` gave."""

    @abstractmethod
    def matmul(self, left: Array, right: Array) -> Array: ...

    @abstractmethod
    def subtract_product(self, out: Array, left: Array, right: Array) -> None:
        """out −= left right, for a contiguous `out`."""

    @abstractmethod
    def add_gram(self, gram: Array, H: Array) -> None:
        """gram += HᵀH."""

    @abstractmethod
    def take(self, X: Array, columns: np.ndarray) -> Array:
        """X[:, columns], row by row in memory. `columns` may have any shape."""

    @abstractmethod
    def convolve(self, images: Array, convolution: Convolution) -> Array:
        """A row of pooled responses for each of the (n_images, channels, height, width)."""

    @abstractmethod
    def apply(self, function: str, values: Array) -> Array:
        """`tanh`, `sin`, `exp` or `sqrt`, in place."""

    @abstractmethod
    def clip(self, values: Array, low: float | None, high: float | None) -> Array:
        """Limit `values` in place."""

    @abstractmethod
    def _cholesky(self, matrix: Array, shift: float, dtype: np.dtype[Any]) -> Array | None: ...

    @abstractmethod
    def solve_lower(self, factor: Array, rhs: Array, *, transposed: bool = False) -> Array:
        """F⁻¹ rhs, or F⁻ᵀ rhs, for a lower triangular F."""

    @abstractmethod
    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Ascending eigenvalues, and eigenvectors in columns.

        They are found in float64: the float32 routines err ten times as much as a float32 Gram sum.
        """

    @abstractmethod
    def squared_norms(self, rows: Array) -> Array:
        """The squared length of each row."""

    def cholesky(self, matrix: Array, shift: float) -> Array | None:
        """The lower factor of matrix + shift · I, or None if rounding makes that indefinite."""
        factor = self._cholesky(matrix, shift, self.dtype)
        if factor is None and self.dtype != np.float64:
            # Factorising in float32 can break down on a matrix that is itself exact enough.
            factor = self._cholesky(matrix, shift, np.dtype(np.float64))
        return None if factor is None else self.asarray(factor)

    def gram(self, H: Array) -> Array:
        """HᵀH."""
        gram = self.zeros(H.shape[1], H.shape[1])
        self.add_gram(gram, H)
        return gram

    def to_float64(self, values: Any) -> np.ndarray:
        return self.to_numpy(values).astype(np.float64, copy=False)
