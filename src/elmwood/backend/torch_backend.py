"""The GPU backend."""

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from elmwood.backend import tensor_cores
from elmwood.backend.base import Array, Backend, ModelPart
from elmwood.backend.convolution import Convolution
from elmwood.backend.device_matrix import DeviceMatrix
from elmwood.backend.transfer import transfer_dtype, upload

# PyTorch has no symmetric product, so the triangle is built from strips of this many rows.
GRAM_STRIP = 1024
# Up to this many multiplications, float64 costs less than finding out whether float32 is exact.
SMALL_PRODUCT = 2**24
# Training rows are uploaded whole if they take no more than this share of its free memory.
MAX_UPLOAD_SHARE = 0.25

# The device copies of each host object, by its `id`. They are deleted when that object is.
_DEVICE_COPIES: dict[int, dict[Any, Any]] = {}


def cuda_device(name: str) -> Any:
    index = torch.device(name).index
    if (index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={name!r}, but PyTorch sees {torch.cuda.device_count()} CUDA devices. "
            "Use device='cpu', or install a CUDA build of PyTorch on a machine with a GPU."
        )
    current = torch.cuda.current_device()  # Unlike the count, it fails if CUDA cannot start.
    return torch.device("cuda", current if index is None else index)


class TorchBackend(Backend):
    is_host = False
    values_at_a_time = 2**25  # With fewer, the GPU would wait for the host to start each step.

    def __init__(self, dtype: DTypeLike, device: Any) -> None:
        super().__init__(dtype)
        self.device = device
        self._dtype = getattr(torch, self.dtype.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchBackend, (self.dtype, self.device)  # Another process has its own settings.

    def with_dtype(self, dtype: DTypeLike) -> Backend:
        return TorchBackend(dtype, self.device)

    def block_rows(self, width: int) -> int:
        return max(64, min(16384, 2**27 // width))

    def free_memory(self) -> int:
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int(torch.cuda.mem_get_info(self.device)[0] + cached)

    def _tensor(self, values: Any) -> Array:
        """Move `values` to this device without changing their type."""
        values = values.tensor if isinstance(values, DeviceMatrix) else values
        if isinstance(values, torch.Tensor):
            return values.to(self.device)
        return upload(values, self.device)

    def _cached(self, owner: Any, transfer: Callable[[], Any]) -> Any:
        """`transfer()`, cached for as long as `owner` lives. Neither may be changed afterwards."""
        key = self.device, self.dtype
        if (copies := _DEVICE_COPIES.get(id(owner))) is None:
            copies = _DEVICE_COPIES[id(owner)] = {}
            weakref.finalize(owner, _DEVICE_COPIES.pop, id(owner), None)
        if key not in copies:
            if (copy := transfer()) is owner:  # Caching the owner itself would keep it alive.
                return owner
            copies[key] = copy
        return copies[key]

    def _constant(self, values: np.ndarray) -> Array:
        return self._cached(values, lambda: self._tensor(values))

    def transfer_once(self, part: ModelPart) -> ModelPart:
        return self._cached(part, lambda: part.to_backend(self))

    def as_storable(self, matrix: Array) -> Any:
        return DeviceMatrix(matrix, self.with_dtype(np.float64))

    def upload_if_fits(self, X: Any) -> Any:
        original = X if isinstance(X, np.ndarray) else None
        if original is not None:
            n_bytes = X.size * transfer_dtype(X.dtype).itemsize
            if n_bytes > MAX_UPLOAD_SHARE * self.free_memory():
                return X
        tensor, has_missing = self._tensor(X), False
        if tensor.is_floating_point() and not (tensor.amax().isfinite() & tensor.amin().isfinite()):
            blocks = tensor.split(self.block_rows(tensor.shape[1]))  # `isinf` makes a copy.
            if torch.stack([block.isinf().any() for block in blocks]).any():
                return X
            has_missing = True
        return DeviceMatrix(tensor, self.with_dtype(np.float64), has_missing, original)

    def asarray(self, values: Any) -> Array:
        return self._tensor(values).to(self._dtype)

    def to_numpy(self, values: Any) -> np.ndarray:
        if not isinstance(values, torch.Tensor):
            return np.asarray(values)
        return (values.float() if values.dtype == torch.bfloat16 else values).cpu().numpy()

    def zeros(self, rows: int, columns: int) -> Array:
        return torch.zeros((rows, columns), dtype=self._dtype, device=self.device)

    def hstack(self, left: Array, right: Array) -> Array:
        return torch.hstack([left, right])

    def scaled(self, values: Any, factor: float) -> Array:
        return self._tensor(values).to(self._dtype, copy=True).mul_(factor)

    def add(self, total: Array, values: Any) -> None:
        total.add_(self._tensor(values))

    def standardize(self, X: Any, center: np.ndarray, gain: np.ndarray, limit: float) -> Array:
        Z = self._tensor(X).to(torch.float64, copy=True)
        Z.sub_(self._constant(center)).mul_(self._constant(gain))
        return self.clip(Z, -limit, limit).to(self._dtype)

    @cached_property
    def _has_true_float32(self) -> bool:
        """Whether float32 products are exact, which they are not under TF32 or autocast."""
        fine, identity = self.zeros(512, 512).fill_(1 + 2**-22), self.zeros(512, 512)
        identity.diagonal().fill_(1)
        return bool(((fine @ identity).float() == fine).all())

    def _exact(self, n_multiplications: int, *operands: Array) -> list[Array]:
        """Convert the operands to float64, unless float32 is worthwhile and known to be exact."""
        is_large = self.dtype == np.float32 and n_multiplications > SMALL_PRODUCT
        if is_large and self._has_true_float32:
            return list(operands)
        return [operand.double() for operand in operands]

    def project(self, X: Array, weights: Array, bias: Array) -> Array:
        X, weights = self.asarray(X), self.asarray(weights)
        operands = self._exact(len(X) * weights.numel(), bias, X, weights)
        return torch.addmm(*operands).to(self._dtype)

    def matmul(self, left: Array, right: Array) -> Array:
        work = left.numel() * right.numel() // max(left.shape[-1], 1)
        return torch.matmul(*self._exact(work, left, right)).to(self._dtype)

    def subtract_product(self, out: Array, left: Array, right: Array) -> None:
        left, right = self._exact(out.numel() * len(right), left, right)
        _add_product(out, left, right, factor=-1)

    def add_gram(self, gram: Array, H: Array) -> None:
        [H] = self._exact(gram.numel() * len(H), H)
        for start in range(0, len(gram), GRAM_STRIP):
            stop = start + GRAM_STRIP
            _add_product(gram[start:stop, :stop], H[:, start:stop].T, H[:, :stop], factor=1)

    def add_quantized_gram(self, gram: Array, H: Array) -> None:
        add = tensor_cores.add_quantized_gram if tensor_cores.suits(H) else self.add_gram
        add(gram, H)

    def take(self, X: Array, columns: np.ndarray) -> Array:
        return X[:, self._constant(columns).long()]

    def convolve(self, images: Array, convolution: Convolution) -> Array:
        # Not `conv2d`, which rounds float32 to ten bits by default, nor `functional.unfold`,
        # which launches a kernel for each image.
        rows, columns, weights = convolution.rows, convolution.columns, convolution.weights
        (height, width), pooled = convolution.patch, []
        size = max(1, self.values_at_a_time // (images[0, 0].numel() * sum(weights.shape)))
        for part in images.split(size):
            windows = part.unfold(2, height, 1).unfold(3, width, 1)
            patches = windows.permute(0, 2, 3, 1, 4, 5).flatten(3)
            if (floor := convolution.contrast_floor) is not None:
                patches = patches * (patches.var(3, correction=0, keepdim=True) + floor).rsqrt()
            responses = self.matmul(patches, weights).add_(convolution.bias)
            responses = responses.square_() if convolution.squared else responses.relu_()
            pooled.append(self.matmul(rows, self.matmul(columns, responses).flatten(2)).flatten(1))
        return torch.cat(pooled)

    def apply(self, function: str, values: Array) -> Array:
        return getattr(values, f"{function}_")()

    def clip(self, values: Array, low: float | None, high: float | None) -> Array:
        return values.clamp_(low, high)

    def _cholesky(self, matrix: Array, jitter: float, dtype: np.dtype[Any]) -> Array | None:
        shifted = matrix.to(getattr(torch, dtype.name), copy=True)
        shifted.diagonal().add_(jitter)
        factor, info = torch.linalg.cholesky_ex(shifted)
        # The status alone does not always tell of a NaN.
        return factor if (info == 0) & (factor.diagonal() > 0).all() else None

    def solve_lower(self, factor: Array, rhs: Array, *, transposed: bool = False) -> Array:
        triangle = factor.T if transposed else factor
        operands = self._exact(len(factor) * rhs.numel(), triangle, rhs)
        return torch.linalg.solve_triangular(*operands, upper=transposed).to(self._dtype)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        values, vectors = torch.linalg.eigh(matrix.double())
        return values.to(self._dtype), vectors.to(self._dtype)

    def squared_norms(self, rows: Array) -> Array:
        return rows.square().sum(1)

    def max_abs(self, rows: Array) -> Array:
        return rows.abs().amax(1, keepdim=True)


def _add_product(out: Array, left: Array, right: Array, factor: int) -> None:
    if left.dtype == out.dtype:
        out.addmm_(left, right, alpha=factor)
    else:
        out.add_(left @ right, alpha=factor)
