"""Hidden layers, and the chain that joins them into a feature map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.data.rows import block_slices, has_missing
from elmwood.features.activations import ACTIVATIONS

# When rows are imputed ahead of the other steps, this many values are held at a time.
IMPUTED_VALUES_AT_A_TIME = 2**21


class Step(Protocol):
    """One stage of a feature map. It never modifies its input."""

    @property
    def width(self) -> int: ...

    def to_backend(self, backend: Backend) -> Self:
        """The same step with its arrays moved to `backend`, ready to run on many blocks."""

    def __call__(self, X: Any, backend: Backend) -> Array: ...


@dataclass(frozen=True)
class Layer:
    """h(x) = g(x W + b − c ‖x‖²).

    Additive nodes have no c. For RBF nodes, the argument of g equals −c ‖x − centre‖².
    """

    weights: Array  # (n_inputs, width)
    bias: Array  # (width,)
    activation: str
    curvature: Array | None = None  # c, (width,)

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def n_inputs(self) -> int:
        return len(self.weights)

    def _map(self, change: Any) -> Self:
        curvature = None if self.curvature is None else change(self.curvature)
        return replace(
            self, weights=change(self.weights), bias=change(self.bias), curvature=curvature
        )

    def to_backend(self, backend: Backend) -> Self:
        return self._map(backend.asarray)

    def scaled(self, factor: float) -> Self:
        """The layer with its pre-activation multiplied by `factor`."""
        return self if factor == 1 else self._map(lambda values: values * factor)

    def first(self, count: int) -> Self:
        """The layer with only its first `count` nodes."""
        return self._map(lambda values: values[..., :count])

    def argument(self, X: Any, backend: Backend) -> Array:
        """The pre-activation x W + b − c ‖x‖²."""
        Z = backend.project(X, self.weights, self.bias)
        if self.curvature is not None:
            backend.subtract_product(Z, backend.squared_norms(X)[:, None], self.curvature[None])
        return Z

    def __call__(self, X: Any, backend: Backend) -> Array:
        return ACTIVATIONS[self.activation].apply(self.argument(X, backend), backend)


@dataclass(frozen=True)
class DirectLinks:
    """[x, h(x)]: the readout sees the layer's input too, as in an RVFL network."""

    layer: Layer

    @property
    def width(self) -> int:
        return self.layer.n_inputs + self.layer.width

    def to_backend(self, backend: Backend) -> Self:
        return replace(self, layer=self.layer.to_backend(backend))

    def __call__(self, X: Any, backend: Backend) -> Array:
        return backend.hstack(backend.asarray(X), self.layer(X, backend))


@dataclass(frozen=True)
class FeatureMap:
    """A chain of steps from raw rows to the features that a readout sees."""

    steps: tuple[Step, ...]

    @property
    def width(self) -> int:
        return self.steps[-1].width

    @property
    def n_inputs(self) -> int:
        first_step: Any = self.steps[0]
        return int(first_step.n_inputs)

    def then(self, step: Step) -> "FeatureMap":
        return FeatureMap((*self.steps, step))

    def to_backend(self, backend: Backend) -> "FeatureMap":
        return FeatureMap(tuple(map(backend.transfer_once, self.steps)))

    @property
    def max_width(self) -> int:
        return max(step.width for step in self.steps)

    def block_rows(self, backend: Backend) -> int:
        return backend.block_rows(self.max_width)

    def __call__(self, X: Any, backend: Backend) -> Array:
        """The dense features of one block, as a new array. Call `to_backend` first."""
        return backend.asarray(self.apply_keeping_sparse(X, backend))

    def apply_keeping_sparse(self, X: Any, backend: Backend) -> Any:
        """Like calling the map, but the result stays sparse if no step makes it dense."""
        for step in self.steps:
            X = step(X, backend)
        return X

    def transform_on_backend(self, X: Any, backend: Backend) -> Array:
        """The features of all rows, on the backend."""
        return self.transform_into(
            backend.zeros(X.shape[0], self.width), X, backend, lambda H, _: H
        )

    def transform(self, X: Any, backend: Backend) -> np.ndarray:
        """The features of all rows, on the host."""
        features = np.empty((X.shape[0], self.width), backend.dtype)
        return self.transform_into(features, X, backend, lambda H, backend: backend.to_numpy(H))

    def transform_into(
        self, out: Array, X: Any, backend: Backend, finish: Callable[[Array, Backend], Array]
    ) -> Array:
        """Write `finish(features, backend)` into `out` for each tile of rows, and return `out`."""
        if self._should_impute_first(X, backend):
            first, rest = FeatureMap(self.steps[:1]), FeatureMap(self.steps[1:]).to_backend(backend)
            for part in block_slices(X.shape[0], IMPUTED_VALUES_AT_A_TIME // first.width):
                rest.transform_into(
                    out[part], first.transform_on_backend(X[part], backend), backend, finish
                )
            return out
        features = self.to_backend(backend)

        def work(part: slice, backend: Backend) -> None:
            out[part] = finish(features(X[part], backend), backend)

        if getattr(self.steps[-1], "outgrows_cache", False):  # Then BLAS's threads do better.
            for part in block_slices(X.shape[0], self.block_rows(backend)):
                work(part, backend)
        else:
            backend.for_each_tile(work, X.shape[0], self.max_width)
        return out

    def _should_impute_first(self, X: Any, backend: Backend) -> bool:
        """Imputing makes many NumPy calls. On small, narrow tiles they would queue for the GIL."""
        is_narrow = 4 * self.steps[0].width < self.max_width
        is_long = X.shape[0] > self.block_rows(backend)
        return backend.is_host and is_narrow and is_long and has_missing(X)
