"""An ONNX graph under construction, and values in it that behave like arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper
from scipy import sparse

OPSET = 18
# Protocol buffers end at 2 GiB. The margin is for the nodes.
MAX_BYTES = 2**31 - 2**24

Shape = Sequence[int | str]


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._n_bytes = 0
        self._numbers = count()

    def variable(self, dtype: DTypeLike, name: str | None = None) -> "Value":
        return Value(self, name or f"v{next(self._numbers)}", np.dtype(dtype))

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> "Value":
        """Equal constants are stored once."""
        if sparse.issparse(values):
            self._require_room(prod(values.shape) * values.dtype.itemsize)
            values = values.toarray()
        array = np.asarray(values, dtype, order="C")
        digest = sha256(repr(array.tolist()).encode() if array.dtype == object else array.data)
        digest.update(f"{array.dtype}{array.shape}".encode())
        if (name := f"c{digest.hexdigest()[:24]}") not in self._constants:
            self._require_room(array.nbytes)
            self._constants[name], self._n_bytes = array, self._n_bytes + array.nbytes
        return Value(self, name, array.dtype)

    def _require_room(self, n_bytes: int) -> None:
        if self._n_bytes + n_bytes > MAX_BYTES:
            raise ValueError(
                f"Cannot export this model: its weights take {(self._n_bytes + n_bytes) / 1e9:.1f} "
                "GB or more, and an ONNX file holds 2 GB. Fit with fewer nodes or n_centers, or "
                "with precision='float32'."
            )

    def node(
        self, operator: str, *inputs: "Value | None", dtype: Any = None, **options: Any
    ) -> Any:
        """The output of a new node. Its type is that of the last input, unless given."""
        output = self.variable(dtype or [value.dtype for value in inputs if value is not None][-1])
        names = ["" if value is None else value.name for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [output.name], **options))
        return output

    def subgraph(self, build: Callable[..., "Value"], *inputs: "Value") -> onnx.GraphProto:
        """The body of a branch or a loop. It can read every value made so far."""
        outer, self._nodes = self._nodes, []
        output = self.node("Identity", build(*inputs))
        nodes, self._nodes = self._nodes, outer
        return helper.make_graph(
            nodes, output.name, [value.value_info() for value in inputs], [output.value_info()]
        )

    def to_model(
        self, name: str, X: "Value", shape: Shape, outputs: dict[str, tuple["Value", Shape]]
    ) -> onnx.ModelProto:
        output_infos = []
        for output, (value, output_shape) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [value.name], [output]))
            output_infos.append(self.variable(value.dtype, output).value_info(output_shape))
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, name, [X.value_info(shape)], output_infos),
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        for key, array in self._constants.items():  # One at a time, since each is copied.
            model.graph.initializer.append(numpy_helper.from_array(array, key))
        return model


def _operator(name: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = self, self.like(other)
        return self.graph.node(name, *(operands[::-1] if reflected else operands))

    return apply


def _in_place(name: str) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: self.become(_operator(name)(self, other))


@dataclass(eq=False)
class Value:
    """Each operation on it adds a node. Like an array, it can be changed in place."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    __array_ufunc__ = None  # So that `array * value` comes here.
    __add__, __radd__, __iadd__ = _operator("Add"), _operator("Add", True), _in_place("Add")
    __sub__, __rsub__, __isub__ = _operator("Sub"), _operator("Sub", True), _in_place("Sub")
    __mul__, __rmul__, __imul__ = _operator("Mul"), _operator("Mul", True), _in_place("Mul")
    __truediv__, __itruediv__ = _operator("Div"), _in_place("Div")
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", True)

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __bool__(self) -> bool:
        raise TypeError("The values of a graph are not known until it runs.")

    def __getitem__(self, index: tuple[slice, Any]) -> "Value":
        """`[:, None]`, `[:, start:stop]`, `[:, column]` or `[:, columns]`."""
        rows, columns = index
        assert rows == slice(None)
        if columns is None:
            return self.apply("Unsqueeze", [1])
        if isinstance(columns, slice):
            return self.apply("Slice", *([end] for end in columns.indices(2**62)[:2]), [1])
        return self.apply("Gather", columns, axis=1)

    def like(self, other: Any) -> "Value":
        """`other` in this graph and of this type."""
        if isinstance(other, Value):
            return other.astype(self.dtype)
        return self.graph.constant(other, self.dtype)

    def become(self, other: "Value") -> "Value":
        self.name = other.name
        return self

    def apply(self, operator: str, *integers: Any, **options: Any) -> "Value":
        """An operator that keeps the type. Its further inputs are axes, shapes or indices."""
        more = (self.graph.constant(values, np.int64) for values in integers)
        return self.graph.node(operator, self, *more, dtype=self.dtype, **options)

    def astype(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.graph.node("Cast", self, dtype=dtype, to=to)

    def clip(self, low: float | None, high: float | None) -> "Value":
        bounds = (None if x is None or np.isinf(x) else self.like(x) for x in (low, high))
        return self.graph.node("Clip", self, *bounds)

    def sum(self, axis: int) -> "Value":
        return self.apply("ReduceSum", [axis], keepdims=0)

    def reshape(self, *shape: int) -> "Value":
        """A size of 0 keeps that of the same axis."""
        return self.apply("Reshape", shape)

    def transpose(self, *axes: int) -> "Value":
        return self.apply("Transpose", perm=axes)

    def is_nan(self) -> "Value":
        return self.graph.node("IsNaN", self, dtype=bool)

    def replaced(self, where: "Value", other: Any) -> "Value":
        return self.graph.node("Where", where, self.like(other), self)

    def value_info(self, shape: Shape | None = None) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape)


def concatenate(values: Sequence[Value], axis: int = 1) -> Value:
    return values[0].graph.node("Concat", *values, axis=axis)
