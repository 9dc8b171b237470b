"""A GPU made of CPU tensors, so that the code for CUDA runs unchanged and its faults show.

It refuses NumPy, operands on the host, and a copy that no stream has waited for. It counts the
bytes that cross, the operations, and the times that the host would wait.
"""

from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from elmwood.backend import tensor_cores, torch_backend, transfer

DEVICE = torch.device("cuda", 0)
WAITING = {"item", "tolist", "nonzero", "linalg_eigh"}
WAITING |= {"__bool__", "__float__", "__int__", "__index__"}
PRODUCTS = {"matmul", "__matmul__", "mm", "addmm", "addmm_", "linalg_solve_triangular"}


@dataclass
class Gpu:
    free_bytes: int = 2**36
    has_tf32: bool = False
    uploaded: int = 0
    downloaded: int = 0
    streamed: int = 0  # the part of `uploaded` that went beside the work
    waits: int = 0
    int8_products: int = 0
    operations: int = 0  # Each costs the host a launch, however small it is.
    largest: int = 0  # the bytes of the largest new result
    stream: object = None  # None is the working stream.
    # By address, the memory of other streams, and what it lacks before the working one may use it.
    unready: dict = field(default_factory=dict)

    def reset_counts(self):
        self.uploaded = self.downloaded = self.streamed = self.waits = self.int8_products = 0
        self.operations = self.largest = 0


gpu = Gpu()


class Pinned(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class OnGpu(torch.Tensor):
    device, is_cuda, is_cpu = DEVICE, True, False

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def numpy(self, *, force=False):
        return self.cpu().numpy(force=True) if force else self.__array__()

    def __reduce_ex__(self, protocol):
        raise TypeError("A machine without a GPU could not load this tensor.")

    def record_stream(self, stream):
        gpu.unready.get(_address(self), set()).discard("record_stream")

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        with torch._C.DisableTorchFunctionSubclass():
            return _run(function, getattr(function, "__name__", ""), arguments, options or {})


def _address(tensor):
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.untyped_storage().data_ptr()


def _is_on_host(value):
    is_array = isinstance(value, torch.Tensor | np.ndarray) and not isinstance(value, OnGpu)
    return is_array and value.ndim > 0


def _is_waited_for(index):
    """CUDA waits for an index to come from the host, and for a mask to be counted."""
    return _is_on_host(index) or getattr(index, "dtype", None) == torch.bool


def _run(function, name, arguments, options):
    leaves = checked = tree_leaves((arguments, options))
    for leaf in leaves if gpu.stream is None else ():
        if isinstance(leaf, OnGpu) and (lacking := gpu.unready.get(_address(leaf))):
            raise RuntimeError(f"{name} races with another stream, for lack of {lacking}.")
    if name == "cpu":
        gpu.downloaded, gpu.waits = gpu.downloaded + arguments[0].nbytes, gpu.waits + 1
        return arguments[0].clone()
    if name == "to":
        arguments = [arguments[0].dtype if _is_gpu(each) else each for each in arguments]
    elif name == "copy_" and _is_on_host(source := arguments[1]):
        gpu.uploaded += source.nbytes
        gpu.streamed += source.nbytes * (gpu.stream is not None)
        gpu.waits += not (isinstance(source, Pinned) and options.get("non_blocking"))
        checked = []
    elif name in {"__getitem__", "__setitem__"}:
        gpu.waits += any(map(_is_waited_for, tree_leaves(arguments[1])))
        checked = [arguments[0], *arguments[2:]]
    elif name == "_int_mm":
        left, right = arguments
        assert len(left) > 16, "self.size(0) needs to be greater than 16"
        assert right.shape[0] % 8 == right.shape[1] % 8 == 0, "sizes need to be multiples of 8"
        assert left.is_contiguous(), "cuBLAS takes rows times rows"
        assert right.T.is_contiguous(), "cuBLAS takes rows times rows"
        assert left.dtype == right.dtype == torch.int8
        gpu.int8_products += 1
        return (left.double() @ right.double()).int().as_subclass(OnGpu)
    elif name in PRODUCTS:
        assert arguments[-1].is_floating_point(), "CUDA has no product of integers"
        if gpu.has_tf32:
            arguments = [*arguments[:-2], *map(_in_tf32, arguments[-2:])]
    if any(map(_is_on_host, checked)):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")
    gpu.waits += name in WAITING
    result = function(*arguments, **options)
    if isinstance(result, torch.Tensor):
        gpu.operations += 1
        if _address(result) not in [_address(each) for each in leaves if torch.is_tensor(each)]:
            gpu.largest = max(gpu.largest, result.nbytes)
    return tree_map(_placed, result)


def _in_tf32(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    return (tensor.view(torch.int32) & -(2**13)).view(torch.float32)


def _placed(value):
    return value.as_subclass(OnGpu) if type(value) is torch.Tensor else value


def _is_gpu(device):
    return isinstance(device, torch.device | str) and str(device).startswith("cuda")


def _factory(make):
    def made(*arguments, device=None, pin_memory=False, **options):
        if not _is_gpu(device):
            tensor = make(*arguments, device=device, **options)
            return tensor.as_subclass(Pinned) if pin_memory else tensor
        tensor = make(*arguments, **options)
        if gpu.stream is not None:
            gpu.unready[_address(tensor)] = {"wait_stream", "record_stream"}
        return tensor.as_subclass(OnGpu)

    return made


class Stream:
    def __init__(self, device):
        assert device == DEVICE

    def wait_stream(self, other):
        for lacking in gpu.unready.values():
            lacking.discard("wait_stream")


@contextmanager
def _on_stream(stream):
    before, gpu.stream = gpu.stream, stream
    try:
        yield
    finally:
        gpu.stream = before


def installed(monkeypatch):
    """Yields the counts, while "cuda" means this GPU."""
    vars(gpu).update(vars(Gpu()))
    for name in "empty", "zeros", "ones", "tensor":
        monkeypatch.setattr(torch, name, _factory(getattr(torch, name)))
    for name, function in {
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "mem_get_info": lambda device: (gpu.free_bytes, 2**36),
        "memory_reserved": lambda device: 0,
        "memory_allocated": lambda device: 0,
        "Stream": Stream,
        "current_stream": Stream,
        "stream": _on_stream,
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    _forget_devices()
    yield gpu
    _forget_devices()


def _forget_devices():
    """On a machine with a GPU, its streams and tensors must not meet these."""
    transfer._copy_stream.cache_clear()
    tensor_cores._has_exact_products.cache_clear()
    for copies in list(torch_backend._DEVICE_COPIES.values()):
        copies.clear()
