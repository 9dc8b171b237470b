"""Asynchronous copies from the host to a GPU.

A copy from ordinary memory makes the host wait for all queued work. A copy from pinned memory does
not. So the host runs ahead, and each block is copied on a separate CUDA stream while the GPU
multiplies the previous one.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import sparse

# Arrays of these types are copied as they are, and converted to floats on the device.
COMPACT_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32")
# Pinned memory is filled this much at a time, while the piece before is on its way.
PIECE_BYTES = 2**24
# A smaller copy is too quick to repay a change of stream.
MIN_STREAMED_BYTES = 2**20


def transfer_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    name = "int32" if dtype.name == "uint16" else dtype.name  # PyTorch can do little with uint16.
    return np.dtype(name if name in COMPACT_TYPES else "float64")


def upload(values: Any, device: Any) -> Any:
    """Copy to a tensor that the current stream can use. `values` may be overwritten at once."""
    if sparse.issparse(values):
        return _upload_sparse(values.tocoo(), device)
    values = np.asarray(values)
    if values.ndim == 0:
        return _copy(values[None], device)[0]
    if values.nbytes < MIN_STREAMED_BYTES:
        return _copy(values, device)
    working, copying = torch.cuda.current_stream(device), _copy_stream(device)
    # Allocate there too: the working stream's free memory may be in use by queued work.
    with torch.cuda.stream(copying):
        tensor = _copy(values, device)
    working.wait_stream(copying)
    tensor.record_stream(working)  # Else a later copy could reuse its memory too early.
    return tensor


def _upload_sparse(entries: Any, device: Any) -> Any:
    """Upload the stored values of a COO matrix, and build the dense matrix on the device."""
    numbers = upload(entries.data, device)
    places = upload(np.ravel_multi_index((entries.row, entries.col), entries.shape), device)
    dense = torch.zeros(entries.shape, dtype=numbers.dtype, device=device)
    dense.view(-1).index_add_(0, places, numbers)
    return dense


@cache
def _copy_stream(device: Any) -> Any:
    return torch.cuda.Stream(device)


def _copy(values: np.ndarray, device: Any) -> Any:
    dtype = getattr(torch, transfer_dtype(values.dtype).name)
    tensor = torch.empty(values.shape, dtype=dtype, device=device)
    if not values.size:
        return tensor
    step = max(1, PIECE_BYTES // values[:1].nbytes)
    for start in range(0, len(values), step):
        piece = values[start : start + step]
        # PyTorch keeps these buffers, and hands one out again only when its copy is done.
        pinned = torch.empty(piece.shape, dtype=dtype, device="cpu", pin_memory=True)
        pinned.numpy()[...] = piece
        tensor[start : start + step].copy_(pinned, non_blocking=True)
    return tensor
