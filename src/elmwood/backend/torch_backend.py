"""The GPU backend. It runs on CPU tensors too, which is how it is tested without a GPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood.backend.base import Array, Backend
from elmwood.backend.convolution import Convolution
from elmwood.backend.numpy_backend import NumpyBackend

# PyTorch has no symmetric product, so the triangle is built from strips of this many rows.
GRAM_STRIP = 1024
# Filter responses that are held at a time.
RESPONSES = 2**25
# Raw rows of these types travel to the device as they are, and are widened there.
COMPACT_INPUTS = (np.bool_, np.uint8, np.int8, np.int16, np.float16, np.float32)


def cuda_device(name: str) -> Any:
    device = torch.device(name)
    if (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={name!r}, but PyTorch sees {torch.cuda.device_count()} CUDA devices. "
            "Use device='cpu', or install a CUDA build of PyTorch on a machine with a GPU."
        )
    return device


class TorchBackend(Backend):
    def __init__(self, dtype: DTypeLike, device: Any) -> None:
        super().__init__(dtype)
        self.device = device
        self._dtype = getattr(torch, self.dtype.name)

    def with_dtype(self, dtype: DTypeLike) -> Backend:
        return TorchBackend(dtype, self.device)

    def block_rows(self, width: int) -> int:
        return max(64, min(16384, 2**27 // width))

    def free_memory(self) -> int:
        if self.device.type == "cpu":
            return NumpyBackend(self.dtype).free_memory()
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int(torch.cuda.mem_get_info(self.device)[0] + cached)

    def _upload(self, values: Any) -> Array:
        if isinstance(values, torch.Tensor):
            return values
        values = np.asarray(values.toarray() if sparse.issparse(values) else values)
        dtype = values.dtype if values.dtype in COMPACT_INPUTS else np.float64
        # PyTorch takes neither read-only memory nor negative strides.
        if not values.flags.writeable or min(values.strides, default=0) < 0:
            values = values.copy()
        return torch.from_numpy(values.astype(dtype, copy=False)).to(self.device)

    def asarray(self, values: Any) -> Array:
        return self._upload(values).to(self._dtype)

    def to_numpy(self, values: Any) -> np.ndarray:
        return values.cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)

    def zeros(self, rows: int, columns: int) -> Array:
        return torch.zeros((rows, columns), dtype=self._dtype, device=self.device)

    def hstack(self, left: Array, right: Array) -> Array:
        return torch.hstack([left, right])

    def standardize(self, X: Any, center: np.ndarray, gain: np.ndarray, limit: float) -> Array:
        Z = (self._upload(X).double() - self._upload(center)).mul_(self._upload(gain))
        return self.clip(Z, -limit, limit).to(self._dtype)

    def project(self, X: Array, weights: Array, bias: Array) -> Array:
        return torch.addmm(bias, X, self.asarray(weights))

    def matmul(self, left: Array, right: Array) -> Array:
        return left @ right

    def subtract_product(self, out: Array, left: Array, right: Array) -> None:
        out.addmm_(left, right, alpha=-1)

    def add_gram(self, gram: Array, H: Array) -> None:
        for start in range(0, len(gram), GRAM_STRIP):
            stop = start + GRAM_STRIP
            gram[start:stop, :stop].addmm_(H[:, start:stop].T, H[:, :stop])

    def take(self, X: Array, columns: np.ndarray) -> Array:
        return X[:, torch.tensor(columns, device=self.device)]

    def convolve(self, images: Array, convolution: Convolution) -> Array:
        # Not `conv2d`, which on a GPU rounds float32 to ten bits by default.
        rows, columns, weights = convolution.rows, convolution.columns, convolution.weights
        pooled = []
        for part in images.split(max(1, RESPONSES // (images[0, 0].numel() * sum(weights.shape)))):
            patches = torch.nn.functional.unfold(part, convolution.patch).mT
            if (floor := convolution.contrast_floor) is not None:
                patches = patches * (patches.var(2, correction=0, keepdim=True) + floor).rsqrt()
            responses = (patches @ weights).add_(convolution.bias)
            responses = responses.square_() if convolution.squared else responses.relu_()
            halfway = columns @ responses.unflatten(1, (rows.shape[1], columns.shape[1]))
            pooled.append((rows @ halfway.flatten(2)).flatten(1))
        return torch.cat(pooled)

    def apply(self, function: str, values: Array) -> Array:
        return getattr(values, f"{function}_")()

    def clip(self, values: Array, low: float | None, high: float | None) -> Array:
        return values.clamp_(low, high)

    def _cholesky(self, matrix: Array, shift: float, dtype: np.dtype[Any]) -> Array | None:
        shifted = matrix.to(getattr(torch, dtype.name), copy=True)
        shifted.diagonal().add_(shift)
        factor, info = torch.linalg.cholesky_ex(shifted)
        return None if info else factor

    def solve_lower(self, factor: Array, rhs: Array, *, transposed: bool = False) -> Array:
        triangle = factor.T if transposed else factor
        return torch.linalg.solve_triangular(triangle, rhs, upper=transposed)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        values, vectors = torch.linalg.eigh(matrix.double())
        return values.to(self._dtype), vectors.to(self._dtype)

    def squared_norms(self, rows: Array) -> Array:
        return rows.square().sum(1)

    def largest(self, rows: Array) -> Array:
        return rows.abs().amax(1, keepdim=True)
