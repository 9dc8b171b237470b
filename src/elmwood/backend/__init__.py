"""The hot operations, once for each array library."""

import numpy as np
from numpy.typing import DTypeLike

from elmwood.backend.base import Array, Backend, float_type
from elmwood.backend.numpy_backend import NumpyBackend

__all__ = ["HOST", "Array", "Backend", "NumpyBackend", "float_type", "select"]

# Small work that must not depend on the device, such as drawing nodes, runs here.
HOST = NumpyBackend(np.float64)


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
