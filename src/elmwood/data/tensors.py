"""PyTorch tensors as input. PyTorch is not imported: whoever passes a tensor has done that."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.backend import select
from elmwood.backend.device_matrix import DeviceMatrix

# Other types are converted: NumPy lacks some of them, and a GPU can do little with the rest.
INTEGER_TYPES = {"bool", "uint8", "int8", "int16", "int32", "int64"}
NUMPY_FLOAT_TYPES = {"float16", "float32", "float64"}


def is_tensor(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(values: Any) -> Any:
    """Convert a tensor to a NumPy or SciPy array, without a copy if possible. Pass others on."""
    if not is_tensor(values):
        return values
    tensor = values.detach().cpu()
    if _is_dense(tensor):
        return _as_numpy(tensor.dequantize() if tensor.is_quantized else tensor)
    entries = tensor.to_sparse_coo().coalesce()
    if entries.ndim != 2 or entries.dense_dim():
        return _as_numpy(tensor.to_dense())
    numbers = _as_numpy(entries.values())
    numbers = numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers
    return sparse.csr_array((numbers, tuple(entries.indices().numpy())), tuple(entries.shape))


def on_device(tensor: Any, device: str) -> DeviceMatrix | None:
    """Wrap a dense, real CUDA matrix that holds no infinity. Returns None for other tensors."""
    is_real = not tensor.is_complex() and not tensor.is_quantized
    if not (tensor.is_cuda and _is_dense(tensor) and is_real and tensor.ndim == 2):
        return None
    tensor = tensor.detach()
    if _type_name(tensor) not in {*INTEGER_TYPES, *NUMPY_FLOAT_TYPES, "bfloat16"}:
        tensor = tensor.float() if tensor.is_floating_point() else tensor.double()
    matrix = select(device, np.float64).upload_if_fits(tensor) if tensor.numel() else None
    return matrix if isinstance(matrix, DeviceMatrix) else None


def _is_dense(tensor: Any) -> bool:
    return str(tensor.layout) == "torch.strided"


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _as_numpy(tensor: Any) -> np.ndarray:
    if tensor.is_floating_point() and _type_name(tensor) not in NUMPY_FLOAT_TYPES:
        tensor = tensor.float()
    return tensor.numpy(force=True)
