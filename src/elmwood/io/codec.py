"""Split a value into JSON and numeric arrays, and join it again.

JSON's own scalars and lists stand for themselves. Anything else is an object whose "type" is
one of the kinds below or the tag of a record.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.backend.device_matrix import DeviceMatrix
from elmwood.io.records import from_record, to_record

# Text is padded to the width of its type, so a few bytes of a file could ask for gigabytes.
MAX_INLINE_BYTES = 2**28
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Encoder:
    def __init__(self, **options: bool) -> None:
        """`options` say how much of an estimator to keep, as in `save`."""
        self._options = options
        self.arrays: dict[str, np.ndarray] = {}
        # An array that is held in two places is written once. Keeping it keeps its id unique.
        self._written: dict[int, tuple[str, np.ndarray]] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return {"type": "scalar", "array": self._array(np.asarray(value), inline=True)}
            case float() if not math.isfinite(value):
                return {"type": "float", "text": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple() | range():
                return {"type": "tuple", "items": self.encode(list(value))}
            case dict():
                return {"type": "dict", "items": self.encode(list(map(list, value.items())))}
            case np.ndarray():
                return self._array(value)
            case DeviceMatrix():
                return self._array(np.asarray(value))
            case sparse.csr_array():
                parts = [value.data, value.indices, value.indptr]
                return {"type": "csr", "parts": self.encode(parts), "shape": list(value.shape)}
            case np.random.RandomState():
                return {"type": "RandomState", "state": self.encode(value.get_state(legacy=False))}
            case np.random.Generator():
                return {"type": "Generator", "state": self.encode(value.bit_generator.state)}
        tag, fields = to_record(value, **self._options)
        return {"type": tag, "state": {name: self.encode(item) for name, item in fields.items()}}

    def _array(self, array: np.ndarray, inline: bool = False) -> dict[str, Any]:
        if array.dtype.type is np.longdouble:  # Its bytes differ between CPUs, so it goes as text.
            texts = [np.format_float_scientific(item) for item in array.ravel()]
            return {"type": "array", "dtype": "g", "shape": list(array.shape), "items": texts}
        if array.dtype.kind in "biuf" and not inline:
            key, _ = self._written.setdefault(id(array), (str(len(self._written)), array))
            # safetensors writes the buffer as it lies, so any other order would be scrambled.
            self.arrays[key] = np.require(array, array.dtype.newbyteorder("="), "C")
            return {"type": "tensor", "key": key}
        items = (array.view(np.int64) if array.dtype.kind in "mM" else array).ravel().tolist()
        return {
            "type": "array",
            "dtype": array.dtype.str,
            "shape": list(array.shape),
            "items": self.encode(items),
        }


def decode(
    description: Any,
    arrays: dict[str, np.ndarray],
    build: Callable[[str, dict[str, Any]], Any] = from_record,
) -> Any:
    """The value that was described. `build` makes each record from its tag and its fields."""
    inline_bytes = 0

    def value_of(node: Any) -> Any:
        nonlocal inline_bytes
        if isinstance(node, list):
            return [value_of(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "scalar":
                return value_of(node["array"])[()]
            case "float":
                return float(node["text"])
            case "tuple":
                return tuple(value_of(node["items"]))
            case "dict":
                return dict(value_of(node["items"]))
            case "tensor":
                return arrays[node["key"]]
            case "array":
                items, dtype = value_of(node["items"]), np.dtype(node["dtype"])
                inline_bytes += dtype.itemsize * np.array(items, object).size
                if inline_bytes > MAX_INLINE_BYTES:
                    raise ValueError(f"The arrays of type {dtype} are too large.")
                return np.array(items, dtype).reshape(node["shape"])
            case "csr":
                matrix = sparse.csr_array(tuple(value_of(node["parts"])), tuple(node["shape"]))
                matrix.check_format()  # SciPy's products trust the indices.
                return matrix
            case "RandomState":
                return np.random.RandomState(_bit_generator(value_of(node["state"])))
            case "Generator":
                return np.random.Generator(_bit_generator(value_of(node["state"])))
        return build(node["type"], {name: value_of(item) for name, item in node["state"].items()})

    return value_of(description)


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if (name := state["bit_generator"]) not in BIT_GENERATORS:
        raise ValueError(f"Unknown bit generator {name!r}.")
    generator: np.random.BitGenerator = getattr(np.random, name)()
    generator.state = state
    return generator
