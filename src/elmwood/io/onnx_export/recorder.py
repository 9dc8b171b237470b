"""A backend that records its operations in a graph, so that a step's own code exports it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from elmwood.backend import float_type
from elmwood.backend.convolution import Convolution
from elmwood.io.onnx_export.graph import Value, concatenate


class Recorder:
    """The part of `Backend` that prediction uses. A model's own arrays stay NumPy's."""

    def __init__(self, precision: DTypeLike) -> None:
        self.dtype = float_type(precision)

    def asarray(self, values: Any) -> Any:
        return values.astype(self.dtype)

    def to_numpy(self, values: Value) -> Value:
        """What follows on the host is in float64."""
        return values.astype(np.float64)

    def zeros(self, rows: int, columns: int) -> np.ndarray:
        return np.zeros((rows, columns), self.dtype)

    def hstack(self, left: Value, right: Value) -> Value:
        return concatenate([left, right])

    def standardize(self, X: Value, center: np.ndarray, gain: np.ndarray, limit: float) -> Value:
        return ((X.astype(np.float64) - center) * gain).clip(-limit, limit).astype(self.dtype)

    def project(self, X: Value, weights: Any, bias: Any) -> Value:
        return X @ weights + bias

    def matmul(self, left: Value, right: Any) -> Value:
        return left @ right

    def int8_product(self, X: Value, codes: np.ndarray, factors: np.ndarray) -> Value:
        """In floating point, since 8-bit products saturate on some CPUs."""
        return (X @ X.graph.constant(codes)) * factors

    def max_abs(self, rows: Value) -> Value:
        return abs(rows).apply("ReduceMax", [1])

    def subtract_product(self, target: Value, left: Value, right: Any) -> None:
        target -= left @ right

    def squared_norms(self, rows: Value) -> Value:
        return rows.apply("ReduceSumSquare", [1], keepdims=0)

    def apply(self, function: str, values: Value) -> Value:
        return values.become(values.apply(function.capitalize()))

    def clip(self, values: Value, low: float | None, high: float | None) -> Value:
        return values.become(values.clip(low, high))

    def take(self, X: Value, columns: np.ndarray) -> Value:
        return X[:, columns]

    def convolve(self, images: Value, convolution: Convolution) -> Value:
        """One image at a time: the responses to a whole batch could take gigabytes."""
        graph = images.graph
        body = graph.subgraph(lambda image: _pooled(image, convolution), graph.variable(self.dtype))
        return graph.node("Scan", images, body=body, num_scan_inputs=1)


def _pooled(image: Value, convolution: Convolution) -> Value:
    """Patches and a product, not Conv, which onnxruntime lacks in float64."""
    (height, width), weights = convolution.patch, convolution.weights
    down, across = convolution.rows.shape[1], convolution.columns.shape[1]
    lines = image.apply("Gather", np.add.outer(np.arange(height), np.arange(down)), axis=1)
    shifted = [lines.apply("Slice", [j], [j + across], [3]) for j in range(width)]
    patches = concatenate(shifted, axis=2).reshape(len(weights), -1)
    if convolution.contrast_floor is not None:
        deviations = patches - patches.apply("ReduceMean", [0])
        variance = (deviations * deviations).apply("ReduceMean", [0])
        patches = patches / (variance + convolution.contrast_floor).apply("Sqrt")
    operands = patches, patches.like(weights), patches.like(convolution.bias)
    responses = image.graph.node("Gemm", *operands, transA=1)
    responses = responses * responses if convolution.squared else responses.apply("Relu")
    halfway = convolution.rows @ responses.reshape(down, -1)
    return (convolution.columns @ halfway.reshape(0, across, -1)).reshape(-1)
