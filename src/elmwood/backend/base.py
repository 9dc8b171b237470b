"""What an array library must provide to run the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from elmwood.backend.convolution import Convolution

# A NumPy array or a tensor. Code outside this package uses only the operators, slicing, `.T`,
# `.sum(axis)` and `.reshape`, which mean the same on both.
Array: TypeAlias = Any
# A step or a readout: what is never changed, and has the method `on(backend)`.
Placeable = TypeVar("Placeable", bound=Any)


def float_type(precision: DTypeLike) -> np.dtype[Any]:
    """In "int8" only the largest products are rounded to 8 bits, and the rest is float32."""
    return np.promote_types(precision, np.float32)


class Backend(ABC):
    """Arithmetic in one precision on one device.

    Of a symmetric matrix, only the lower triangle is read or kept up to date.
    """

    is_host: ClassVar[bool] = True
    # Element-wise work is quickest on this many values at a time. Here they stay in cache.
    values_at_a_time: ClassVar[int] = 2**18

    def __init__(self, precision: DTypeLike) -> None:
        self.dtype = float_type(precision)
        self.precision = self.dtype.name

    @property
    def has_int8_products(self) -> bool:
        """Whether the precision "int8" is exact here, and quicker than float32."""
        return False

    @abstractmethod
    def with_dtype(self, dtype: DTypeLike) -> "Backend":
        """The same device in another precision."""

    @abstractmethod
    def block_rows(self, width: int) -> int:
        """How many rows of `width` columns to work on at a time."""

    def share_rows(self, work: Callable[[slice, "Backend"], None], n_rows: int, width: int) -> None:
        """`work(part, backend)` for every part of the rows, in any order and perhaps at once."""
        size = self.block_rows(width)
        for start in range(0, n_rows, size):
            work(slice(start, min(start + size, n_rows)), self)

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that can still be allocated on the device."""

    @abstractmethod
    def asarray(self, values: Any) -> Array:
        """`values`, dense, in this precision and on this device; not a copy if they already are."""

    @abstractmethod
    def to_numpy(self, values: Any) -> np.ndarray:
        """`values` on the host, in their own precision."""

    def placed(self, part: Placeable) -> Placeable:
        """`part.on(self)`. A device keeps the result for as long as `part` lives."""
        return part.on(self)

    def kept(self, matrix: Array) -> Any:
        """A result as a model may hold it: a NumPy array, or a `DeviceMatrix`."""
        return matrix

    def resident(self, X: Any) -> Any:
        """Dense rows as a `DeviceMatrix`, if they fit and hold no infinity; else as they are."""
        return X

    def scaled(self, values: Any, factor: float) -> Array:
        """values · factor, as the only new array. `values` are what `kept` gave."""
        return np.multiply(values, factor, dtype=self.dtype)

    def add(self, total: Array, values: Any) -> None:
        """total += values, which are what `kept` gave."""
        total += values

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

    def byte_weights(self, codes: Any) -> Array:
        """An int8 matrix, ready for `byte_product`."""
        return self.asarray(codes)

    def byte_product(self, X: Array, codes: Array, factors: Array) -> Array:
        """(X codes) · factors, where X holds whole numbers within ± 127."""
        product = self.matmul(X, codes)
        product *= factors
        return product

    @abstractmethod
    def matmul(self, left: Array, right: Array) -> Array: ...

    @abstractmethod
    def subtract_product(self, out: Array, left: Array, right: Array) -> None:
        """out −= left right, for a contiguous `out`."""

    @abstractmethod
    def add_gram(self, gram: Array, H: Array) -> None:
        """gram += HᵀH."""

    def add_rounded_gram(self, gram: Array, H: Array) -> None:
        """The same, but a float32 H may first be rounded in place, to 16 bits a column."""
        self.add_gram(gram, H)

    @abstractmethod
    def take(self, X: Array, columns: np.ndarray) -> Array:
        """X[:, columns], row by row in memory. `columns` may have any shape."""

    @abstractmethod
    def convolve(self, images: Array, convolution: Convolution) -> Array:
        """A row of pooled responses for each of the (n_images, channels, height, width)."""

    @abstractmethod
    def apply(self, function: str, values: Array) -> Array:
        """`tanh`, `sin`, `exp`, `sqrt` or `round`, in place."""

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

    @abstractmethod
    def largest(self, rows: Array) -> Array:
        """The largest absolute value in each row, as a column."""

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
