"""The operations in which a fit spends its time, implemented for NumPy and for PyTorch."""

import numpy as np
from numpy.typing import DTypeLike

from elmwood.backend.base import Array, Backend, float_type
from elmwood.backend.device_matrix import DeviceMatrix
from elmwood.backend.numpy_backend import NumpyBackend

__all__ = [
    "HOST",
    "Array",
    "Backend",
    "DeviceMatrix",
    "NumpyBackend",
    "backend_holding",
    "float_type",
    "is_available",
    "select",
]

# Small work that must not depend on the device, such as drawing nodes, runs here.
HOST = NumpyBackend(np.float64)


def backend_holding(*matrices: Array) -> Backend:
    """The float64 backend of the GPU that holds any of these matrices, or else `HOST`."""
    return next((each.backend for each in matrices if isinstance(each, DeviceMatrix)), HOST)


def is_available(device: str) -> bool:
    """Whether this machine can compute on `device`."""
    try:
        select(device, np.float64)
    except (ImportError, RuntimeError):
        return False
    return True


def select(device: str, dtype: DTypeLike) -> Backend:
    """The backend that computes in `dtype` on `device`."""
    if device == "cpu":
        return NumpyBackend(dtype)
    try:
        from elmwood.backend import torch_backend
    except ModuleNotFoundError as error:
        raise ImportError(
            f"device={device!r} needs PyTorch. Install elmwood's `gpu` extra, or use device='cpu'."
        ) from error
    return torch_backend.TorchBackend(dtype, torch_backend.cuda_device(device))
