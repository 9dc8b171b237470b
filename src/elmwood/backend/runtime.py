"""Matrix products from ONNX Runtime, which has the int8 kernels that BLAS lacks.

Each product runs on the calling thread and releases the GIL. The runtime starts no thread pool.
It has no wheel for some platforms, where `is_installed` is false and the backend uses BLAS alone.
"""

import os
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

# Quantised values lie within ± this.
MAX_INT8 = 127
# An int32 holds the sum of this many products of two int8 values.
MAX_INT8_TERMS = 2**31 // 128**2 - 1


@cache
def _import_runtime() -> Any:
    """The module `onnxruntime`, or None if it cannot be imported."""
    # By default the runtime reports its use to Microsoft, beginning when it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        return None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def is_installed() -> bool:
    return _import_runtime() is not None


@cache
def _session(name: str, process_id: int) -> Any:
    """Each process makes its own sessions, since a fork may copy one while it is locked."""
    onnxruntime = _import_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = resources.files("elmwood.backend.graphs").joinpath(f"{name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _run(name: str, *operands: np.ndarray) -> np.ndarray:
    inputs = dict(zip("abc", operands, strict=False))
    return _session(name, os.getpid()).run(["out"], inputs)[0]


def affine(left: np.ndarray, right: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """left right + bias, in float32 or float64."""
    graph = f"affine_{left.dtype.name}"
    if right.flags.c_contiguous:
        return _run(graph, left, right, bias[None])
    return _run(graph, right.T, left.T, bias[:, None]).T  # Only the smaller `left` is copied.


def unsigned(codes: np.ndarray) -> np.ndarray:
    """Add 128 to int8 values, since the fast instructions take their left operand as uint8."""
    return codes.view(np.uint8) ^ np.uint8(128)


def int8_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The int32 product of an `unsigned` and an int8 matrix."""
    return _run("int8_product", left, right)


def scaled_int8_product(left: np.ndarray, right: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`int8_product` in float32, with a factor on each column."""
    return _run("scaled_int8_product", left, right, factors)


def transposed(matrix: np.ndarray) -> np.ndarray:
    """A contiguous transpose of uint8 values, six times as fast as NumPy's."""
    return _run("uint8_transpose", matrix)


@cache
def has_int8_products() -> bool:
    """Whether the runtime is installed, and its int8 products are exact on this CPU.

    An x86 CPU without VNNI adds pairs of products in 16 bits, which large values saturate. Its
    exact kernels are no faster than float32.
    """
    if not is_installed():
        return False
    codes = np.full((64, 64), MAX_INT8, np.int8)
    return bool((int8_product(unsigned(codes), codes) == len(codes) * MAX_INT8**2).all())
