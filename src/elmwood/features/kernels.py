"""Kernels, and the layer whose nodes are a kernel's values at fixed centres."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood.backend import HOST, Array, Backend, NumpyBackend
from elmwood.data.rows import block_slices, stack_rows
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.layers import FeatureMap

KERNELS = ("rbf", "laplace", "polynomial", "linear")
# Centres with up to this many values in all stay in cache.
CACHED_CENTER_VALUES = 2**20


@dataclass(frozen=True)
class Kernel:
    """k(x, z), by name or as a function from two matrices of rows to their kernel matrix.

    rbf          exp(−γ ‖x − z‖²)
    laplace      exp(−γ ‖x − z‖), with the Euclidean distance
    polynomial   (γ x·z + coef0)^degree
    linear       x·z
    """

    form: str | Callable[[np.ndarray, np.ndarray], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    @property
    def radial(self) -> bool:
        return self.form in ("rbf", "laplace")

    @property
    def has_gamma(self) -> bool:
        return self.radial or self.form == "polynomial"

    def at(self, centers: Any) -> "KernelLayer":
        """The layer with a node at each row of `centers`, which are on the host."""
        return KernelLayer(self, centers, HOST.squared_norms(centers))


@dataclass(frozen=True)
class KernelLayer:
    """hⱼ(x) = k(x, zⱼ)."""

    kernel: Kernel
    centers: Array  # (width, n_inputs); may be CSR on the host
    squared_norms: Array

    @property
    def width(self) -> int:
        return len(self.squared_norms)

    @property
    def outgrows_cache(self) -> bool:
        """Whether every tile of rows would have to read the centres from memory anew."""
        return bool(self.width * self.centers.shape[1] > CACHED_CENTER_VALUES)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, centers=self.centers[part], squared_norms=self.squared_norms[part])

    def to_backend(self, backend: Backend) -> Self:
        if sparse.issparse(self.centers) and isinstance(backend, NumpyBackend):
            centers = self.centers.astype(backend.dtype, copy=False)
        else:
            centers = backend.asarray(self.centers)
        return replace(self, centers=centers, squared_norms=backend.asarray(self.squared_norms))

    def __call__(self, X: Any, backend: Backend) -> Array:
        kernel, centers = self.kernel, self.centers
        if callable(kernel.form):
            return _call_user_kernel(kernel.form, X, centers, backend)
        if kernel.radial:
            return self._radial(X, backend)
        bias = backend.zeros(1, self.width)[0]
        if kernel.form == "linear":
            return backend.project(X, centers.T, bias)
        base = backend.project(X * kernel.gamma, centers.T, bias + kernel.coef0)
        limit = float(np.finfo(backend.dtype).max) ** (0.8 / kernel.degree)
        power = backend.clip(base, -limit, limit)
        for _ in range(kernel.degree - 1):  # Far quicker than `**` on negative numbers.
            power = power * base
        return power

    def _radial(self, X: Any, backend: Backend) -> Array:
        laplace, gamma = self.kernel.form == "laplace", self.kernel.gamma
        factor = gamma**2 if laplace else -gamma
        # factor · ‖x − z‖², with the factor on the small operands.
        values = backend.project(X * (-2 * factor), self.centers.T, factor * self.squared_norms)
        values += factor * backend.squared_norms(X)[:, None]
        if laplace:
            backend.apply("sqrt", backend.clip(values, 0, None))
            values *= -1
        return ACTIVATIONS["rbf"].apply(values, backend)

    def gram(self, backend: Backend) -> Array:
        """k(zᵢ, zⱼ) for all centres. The layer must already be on the backend."""
        matrix = self(self.centers, backend)
        if self.kernel.radial:  # A square root magnifies the rounding of a zero distance.
            diagonal = np.arange(self.width)
            matrix[diagonal, diagonal] = 1
        return matrix


def _call_user_kernel(
    function: Callable[[np.ndarray, np.ndarray], Any], X: Any, centers: Any, backend: Backend
) -> Array:
    left, right = (backend.to_numpy(backend.asarray(rows)) for rows in (X, centers))
    matrix = np.array(function(left, right), backend.dtype, order="C")
    is_finite = np.isfinite(matrix).all()
    if matrix.shape != (len(left), len(right)) or not is_finite:
        raise ValueError(
            "kernel must map matrices of n and m rows to finite values of shape (n, m); for "
            f"{len(left)} and {len(right)} rows it gave shape {matrix.shape}"
            f"{'' if is_finite else ' with NaN or infinity'}."
        )
    return backend.asarray(matrix)


def as_centers(inputs: FeatureMap, X: Any, picks: np.ndarray, dtype: np.dtype[Any]) -> Any:
    """Apply `inputs` to the picked rows, to make them centres. Very sparse rows stay sparse."""
    host = NumpyBackend(dtype)
    inputs, blocks = inputs.to_backend(host), []
    for part in block_slices(len(picks), inputs.block_rows(host)):
        blocks.append(inputs.apply_keeping_sparse(X[picks[part]], host))
    return stack_rows(blocks)
