"""The interface that each array library implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from elmwood.backend.convolution import Convolution

# A NumPy array or a tensor. Code outside this package uses only the operators, slicing, `.T`,
# `.sum(axis)` and `.reshape`, which mean the same on both.
Array: TypeAlias = Any
# An immutable part of a model, such as a layer or a readout, with the method `to_backend(backend)`.
ModelPart = TypeVar("ModelPart", bound=Any)


def float_type(precision: DTypeLike) -> np.dtype[Any]:
    """The floating-point type of a precision. "int8" uses float32 outside its large products."""
    return np.promote_types(precision, np.float32)


class Backend(ABC):
    """Arithmetic in one precision on one device.

    The host is the CPU and its memory. For symmetric matrices, only the lower triangle is read or
    updated.
    """

    is_host: ClassVar[bool] = True
    # The best batch size for element-wise work. On a CPU, this many values stay in cache.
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

    def for_each_tile(
        self, work: Callable[[slice, "Backend"], None], n_rows: int, width: int
    ) -> None:
        """Cut the rows into tiles and call `work(tile, backend)` for each, perhaps in parallel."""
        size = self.block_rows(width)
        for start in range(0, n_rows, size):
            work(slice(start, min(start + size, n_rows)), self)

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that can still be allocated on the device."""

    @abstractmethod
    def asarray(self, values: Any) -> Array:
        """Convert to a dense array of this precision on this device, copying only if needed."""

    @abstractmethod
    def to_numpy(self, values: Any) -> np.ndarray:
        """Move `values` to the host without changing their precision."""

    def transfer_once(self, part: ModelPart) -> ModelPart:
        """`part.to_backend(self)`. A GPU caches the result for as long as `part` lives."""
        return part.to_backend(self)

    def as_storable(self, matrix: Array) -> Any:
        """Wrap a result so that a model can store it: as a NumPy array or a `DeviceMatrix`."""
        return matrix

    def upload_if_fits(self, X: Any) -> Any:
        """Move dense rows to a GPU, as a `DeviceMatrix`, if they fit and hold no infinity.

        Otherwise X is returned as it is.
        """
        return X

    def scaled(self, values: Any, factor: float) -> Array:
        """values · factor, with no temporary copy. `values` may be a `DeviceMatrix`."""
        return np.multiply(values, factor, dtype=self.dtype)

    def add(self, total: Array, values: Any) -> None:
        """total += values. `values` may be a `DeviceMatrix`."""
        total += values

    @abstractmethod
    def zeros(self, rows: int, columns: int) -> Array: ...

    @abstractmethod
    def hstack(self, left: Array, right: Array) -> Array: ...

    @abstractmethod
    def standardize(self, X: Any, center: np.ndarray, gain: np.ndarray, limit: float) -> Array:
        """(X − center) · gain, clipped to ± limit.

        The result is cast to this precision last, so a large offset costs no digits. Very sparse
        rows may stay sparse, which `project`, `squared_norms` and `asarray` accept.
        """

    @abstractmethod
    def project(self, X: Array, weights: Array, bias: Array) -> Array:
        """X W + b, as a new array. On the host, X and W may be sparse."""

    def int8_weights(self, codes: Any) -> Array:
        """Convert an int8 matrix to the form that `int8_product` takes."""
        return self.asarray(codes)

    def int8_product(self, X: Array, codes: Array, factors: Array) -> Array:
        """(X codes) · factors, where X holds integers within ± 127."""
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

    def add_quantized_gram(self, gram: Array, H: Array) -> None:
        """Like `add_gram`, but a GPU may first quantise a float32 H to 16 bits, in place."""
        self.add_gram(gram, H)

    @abstractmethod
    def take(self, X: Array, columns: np.ndarray) -> Array:
        """X[:, columns], in row-major order. `columns` may have any shape."""

    @abstractmethod
    def convolve(self, images: Array, convolution: Convolution) -> Array:
        """A row of pooled responses for each image in (n_images, channels, height, width)."""

    @abstractmethod
    def apply(self, function: str, values: Array) -> Array:
        """Apply "tanh", "sin", "exp", "sqrt" or "round" in place."""

    @abstractmethod
    def clip(self, values: Array, low: float | None, high: float | None) -> Array:
        """Clip `values` in place."""

    @abstractmethod
    def _cholesky(self, matrix: Array, jitter: float, dtype: np.dtype[Any]) -> Array | None: ...

    @abstractmethod
    def solve_lower(self, factor: Array, rhs: Array, *, transposed: bool = False) -> Array:
        """F⁻¹ rhs, or F⁻ᵀ rhs, for a lower triangular F."""

    @abstractmethod
    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Ascending eigenvalues, and eigenvectors in columns.

        They are computed in float64, because the float32 routines have ten times the error of a
        float32 Gram matrix.
        """

    @abstractmethod
    def squared_norms(self, rows: Array) -> Array:
        """The squared Euclidean norm of each row."""

    @abstractmethod
    def max_abs(self, rows: Array) -> Array:
        """The largest absolute value in each row, as a column."""

    def cholesky(self, matrix: Array, jitter: float) -> Array | None:
        """The lower Cholesky factor of matrix + jitter · I, or None if that is indefinite."""
        factor = self._cholesky(matrix, jitter, self.dtype)
        if factor is None and self.dtype != np.float64:
            # Factorising in float32 can break down on a matrix that is itself exact enough.
            factor = self._cholesky(matrix, jitter, np.dtype(np.float64))
        return None if factor is None else self.asarray(factor)

    def gram(self, H: Array) -> Array:
        """HᵀH."""
        gram = self.zeros(H.shape[1], H.shape[1])
        self.add_gram(gram, H)
        return gram

    def to_float64(self, values: Any) -> np.ndarray:
        return self.to_numpy(values).astype(np.float64, copy=False)
