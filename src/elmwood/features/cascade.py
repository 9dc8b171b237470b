"""Layers that each see the input again, as in a deep RVFL network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from elmwood.backend import Array, Backend
from elmwood.features.layers import Layer


@dataclass(frozen=True)
class Cascade:
    """From [x, h₁] to [x, h₁, h₂, …], where hₗ₊₁ = g([x, hₗ] W + b)."""

    layers: tuple[Layer, ...]  # from the second on
    n_inputs: int
    first_width: int

    @property
    def widths(self) -> list[int]:
        return [self.first_width, *(layer.width for layer in self.layers)]

    @property
    def width(self) -> int:
        return self.n_inputs + sum(self.widths)

    def to_backend(self, backend: Backend) -> Self:
        return replace(self, layers=tuple(layer.to_backend(backend) for layer in self.layers))

    def stages(self, stage: Array, backend: Backend) -> Iterator[Array]:
        """Yield [x, hₗ] for every layer, beginning with `stage`, which is [x, h₁]."""
        yield stage
        for layer in self.layers:
            stage = backend.hstack(stage[:, : self.n_inputs], layer(stage, backend))
            yield stage

    def __call__(self, X: Array, backend: Backend) -> Array:
        features, start = backend.zeros(len(X), self.width), self.n_inputs
        features[:, :start] = X[:, :start]
        for stage, width in zip(self.stages(X, backend), self.widths, strict=True):
            features[:, start : start + width] = stage[:, self.n_inputs :]
            start += width
        return features
