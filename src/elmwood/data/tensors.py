"""PyTorch tensors as input. PyTorch is not imported: whoever passes a tensor has done that."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.backend import select
from elmwood.backend.device_matrix import DeviceMatrix

# NumPy lacks some of the other types, and a GPU can do little with the rest.
USUAL_TYPES = {
    f"torch.{name}"
    for name in [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
}


def is_tensor(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(values: Any) -> Any:
    """A tensor as a NumPy or SciPy array, without a copy if it can be; anything else as it is."""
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
    """A dense matrix of numbers and gaps that is on a GPU already. None for any other tensor."""
    is_real = not tensor.is_complex() and not tensor.is_quantized
    if not (tensor.is_cuda and _is_dense(tensor) and is_real and tensor.ndim == 2):
        return None
    tensor = tensor.detach()
    if str(tensor.dtype) not in USUAL_TYPES:
        tensor = tensor.float() if tensor.is_floating_point() else tensor.double()
    matrix = select(device, np.float64).resident(tensor) if tensor.numel() else None
    return matrix if isinstance(matrix, DeviceMatrix) else None


def _is_dense(tensor: Any) -> bool:
    return str(tensor.layout) == "torch.strided"


def _as_numpy(tensor: Any) -> np.ndarray:
    name = str(tensor.dtype).removeprefix("torch.")
    is_foreign = tensor.is_floating_point() and name not in {"float16", "float32", "float64"}
    return (tensor.float() if is_foreign else tensor).numpy(force=True)
