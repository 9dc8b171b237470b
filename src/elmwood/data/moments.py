"""The statistics that a linear readout needs, summed block by block and merged."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from elmwood.backend import Array, Backend, backend_holding

# Float32 sums move to float64 after this many blocks, so rounding does not grow with the rows.
BLOCKS_PER_SUM = 32


@dataclass(frozen=True)
class Moments:
    """Weighted means and covariances of hidden outputs H and targets T.

    Everything is divided by the total weight, so the size of the weights cannot overflow it.
    """

    weight: float
    mean: np.ndarray  # (width,)
    target_mean: np.ndarray  # (n_targets,)
    covariance: Any  # (width, width), lower triangle only; may be a `DeviceMatrix`
    cross: np.ndarray  # (width, n_targets)
    target_variance: np.ndarray  # (n_targets,)
    noise: Any = 0.0  # for each node, the variance that int8 quantisation added

    def merge(self, other: "Moments", overwrite: bool = False) -> "Moments":
        """The moments of both sets of rows: with shares p and q, C = p C₁ + q C₂ + p q δ δᵀ.

        δ is the difference of the means. C is a new float64 matrix, unless `overwrite` allows it
        to reuse the memory and the type of C₁ or C₂.
        """
        n_targets = max(len(self.target_mean), len(other.target_mean))
        a, b = (part.widened(n_targets) for part in sorted([self, other], key=lambda m: m.weight))
        weight = a.weight + b.weight
        p, q = a.weight / weight, b.weight / weight
        delta, target_delta = b.mean - a.mean, b.target_mean - a.target_mean
        backend = backend_holding(a.covariance, b.covariance)
        if overwrite:
            backend, covariance = backend.with_dtype(a.covariance.dtype), a.covariance
            covariance *= p / q
        else:
            covariance = backend.scaled(a.covariance, p / q)
        backend.add(covariance, b.covariance)
        covariance *= q
        backend.add_gram(covariance, backend.asarray(np.sqrt(p * q) * delta[None]))
        return Moments(
            weight,
            a.mean + q * delta,
            a.target_mean + q * target_delta,
            backend.as_storable(covariance),
            p * a.cross + q * b.cross + p * q * np.outer(delta, target_delta),
            p * a.target_variance + q * b.target_variance + p * q * target_delta**2,
            p * a.noise + q * b.noise,
        )

    def on_host(self) -> "Moments":
        return replace(self, covariance=np.asarray(self.covariance))

    def widened(self, n_targets: int) -> "Moments":
        """Add targets that were zero in all these rows, as classes that appear later were."""
        extra = (0, n_targets - len(self.target_mean))
        if not extra[1]:
            return self
        return replace(
            self,
            target_mean=np.pad(self.target_mean, extra),
            cross=np.pad(self.cross, ((0, 0), extra)),
            target_variance=np.pad(self.target_variance, extra),
        )

    def scaled(self, gain: np.ndarray) -> "Moments":
        """The moments after each column of H is multiplied by its gain."""
        covariance = self.covariance * gain.astype(self.covariance.dtype)
        covariance *= gain[:, None]
        mean, cross, noise = self.mean * gain, self.cross * gain[:, None], self.noise * gain**2
        return replace(self, mean=mean, covariance=covariance, cross=cross, noise=noise)

    def about_origin(self) -> "Moments":
        """Uncentred second moments, for a model without an intercept."""
        backend = backend_holding(self.covariance)
        covariance = backend.scaled(self.covariance, 1)
        backend.add_gram(covariance, backend.asarray(self.mean[None]))
        return Moments(
            self.weight,
            np.zeros_like(self.mean),
            np.zeros_like(self.target_mean),
            backend.as_storable(covariance),
            self.cross + np.outer(self.mean, self.target_mean),
            self.target_variance + self.target_mean**2,
            self.noise,
        )


class MomentAccumulator:
    """Computes `Moments` on a backend, one block of rows at a time.

    Each block is centred on its own mean before any product, so that float32 spends its digits
    on the variation. The spread of those means is added at the end.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._finished: Moments | None = None
        self._weights: list[float] = []
        self._means: list[Array] = []
        self._target_means: list[Array] = []

    def add(self, H: Array, T: Any, weight: np.ndarray) -> None:
        """Add one block, overwriting H. T may be on the host or on the backend."""
        backend, total = self._backend, float(weight.sum())
        if not self._weights:
            self._start(H, T, total)
        T = backend.asarray((T - self._target_origin) / self._target_unit)
        shares = backend.asarray(weight[None] / total)
        for block, means in (H, self._means), (T, self._target_means):
            means.append(backend.matmul(shares, block))
            block -= means[-1]
        self._weights.append(total)
        # Rows of the usual weight, which are all rows by default, need no scaling pass.
        if weight.min() != self._weight_unit or weight.max() != self._weight_unit:
            roots = backend.asarray(np.sqrt(weight / self._weight_unit)[:, None])
            H *= roots
            T *= roots
        self._add_products(H, T)
        if len(self._weights) == BLOCKS_PER_SUM:
            self._finish()

    @property
    def is_empty(self) -> bool:
        return self._finished is None and not self._weights

    def result(self) -> Moments:
        """The moments of all rows so far, on the host."""
        return self.result_on_backend().on_host()

    def result_on_backend(self) -> Moments:
        """Like `result`, but the covariance stays on the backend, for a solve there."""
        if self._weights:
            self._finish()
        if self._finished is None:
            raise ValueError("No rows were added.")
        return self._finished

    def _start(self, H: Array, T: Any, total: float) -> None:
        # Origin and units bring any offset or size within float32's reach.
        self._weight_unit = total / len(H)
        self._target_origin = T.mean(0)
        self._target_unit = abs(T - self._target_origin).mean(0)
        self._target_unit += self._target_unit == 0  # Unlike a masked write, a GPU need not wait.
        self._gram = self._backend.zeros(H.shape[1], H.shape[1])
        self._cross = self._backend.zeros(T.shape[1], H.shape[1])
        self._squares = self._backend.zeros(1, T.shape[1])[0]

    def _add_products(self, H: Array, T: Array) -> None:
        self._backend.add_quantized_gram(self._gram, H)
        self._cross += self._backend.matmul(T.T, H)
        self._squares += self._backend.squared_norms(T.T)

    def _finish(self) -> None:
        """Add the spread of the blocks' means, and merge the sums into `_finished`."""
        backend, weights = self._backend, np.array(self._weights)
        centers, deviations = [], []
        for block_means in self._means, self._target_means:
            joined = reduce(backend.hstack, block_means)
            means = backend.to_float64(joined).reshape(len(weights), -1)
            centers.append(np.average(means, axis=0, weights=weights))
            deviations.append((means - centers[-1]) * np.sqrt(weights / self._weight_unit)[:, None])
        if len(weights) > 1:
            self._add_products(*map(backend.asarray, deviations))
        count = float(weights.sum()) / self._weight_unit
        unit = backend.to_float64(self._target_unit)
        self._gram /= count
        moments = Moments(
            float(weights.sum()),
            centers[0],
            backend.to_float64(self._target_origin) + centers[1] * unit,
            backend.as_storable(self._gram),
            backend.to_float64(self._cross).T * (unit / count),
            backend.to_float64(self._squares) * (unit**2 / count),
        )
        self._finished = moments if self._finished is None else self._finished.merge(moments)
        self._weights, self._means, self._target_means = [], [], []
