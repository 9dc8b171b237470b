"""The exact kernel ELM: kernel ridge regression with a centre at every row.

With weights w, the scores k(x, X) A + c come from

    (K + α diag(1 / w)) A = T − 1 c,   1ᵀA = 0.

Leaving a row out gives it the residual Aᵢ / Mᵢᵢ, where M is the inverse of that system.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from elmwood.backend import HOST, Backend
from elmwood.data.rows import block_slices, stack_rows
from elmwood.features.kernels import Kernel, KernelLayer
from elmwood.kernel.factor import PANEL_ROWS, GrowingFactor
from elmwood.predictor import Readout
from elmwood.preprocessing.scaling import positive_median
from elmwood.ridge.penalty import MAX_FLOAT_ERROR
from elmwood.ridge.systems import target_unit

# A float32 solution is checked in float64 against the equations of this many rows.
CHECKED_ROWS = 64


@dataclass(frozen=True)
class PooledRows:
    """Preprocessed rows, in which duplicates are pooled into one row of their summed weight."""

    Z: Any  # on the host; may be CSR
    T: np.ndarray
    weight: np.ndarray
    left_out: np.ndarray  # the share of each weight that leave-one-out takes away

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, index: slice | np.ndarray) -> "PooledRows":
        return PooledRows(self.Z[index], self.T[index], self.weight[index], self.left_out[index])

    def then(self, later: "PooledRows") -> "PooledRows":
        n_new_classes = later.T.shape[1] - self.T.shape[1]
        T = np.pad(self.T, ((0, 0), (0, n_new_classes)))
        return PooledRows(
            stack_rows([self.Z, later.Z]),
            np.concatenate([T, later.T]),
            np.concatenate([self.weight, later.weight]),
            np.concatenate([self.left_out, later.left_out]),
        )

    def self_similarity(self, kernel: Kernel) -> float:
        """The median of k(x, x)."""
        if kernel.radial:
            return 1.0
        return positive_median(kernel.at(self.Z[:64]).to_backend(HOST).gram(HOST).diagonal())


def min_jitter(points: PooledRows, kernel: Kernel, dtype: np.dtype[Any]) -> float:
    """The smallest addition to the diagonal of K that outweighs its rounding errors."""
    return 4 * float(np.finfo(dtype).eps) * len(points) ** 0.5 * points.self_similarity(kernel)


@dataclass(frozen=True)
class ExactSystem:
    """The matrix K + α diag(1 / w), and as much of its Cholesky factor as has been computed."""

    kernel: Kernel
    points: PooledRows
    alpha: float
    jitter: float  # the least that is added to each diagonal entry
    factor: GrowingFactor = field(default_factory=GrowingFactor)  # may not cover all points yet

    @cached_property
    def layer(self) -> KernelLayer:
        return self.kernel.at(self.points.Z)

    @property
    def penalties(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (self.alpha / self.points.weight).clip(self.jitter, 1e30)

    def factorized(self, backend: Backend, progress: str | None = None) -> "ExactSystem | None":
        """Extend the factor over all rows, or return None if rounding makes that impossible."""
        layer, penalties = self.layer.to_backend(backend), backend.asarray(self.penalties)
        factor, done = self.factor.moved(backend.asarray), self.factor.size
        # The short panel comes first, since only the rows of the last are scored.
        offset = done - (done - layer.width) % PANEL_ROWS
        for part in block_slices(layer.width - offset, PANEL_ROWS, progress):
            rows = slice(max(offset + part.start, done), offset + part.stop)
            new = layer[rows]
            corner, diagonal = new.gram(backend), np.arange(new.width)
            corner[diagonal, diagonal] += penalties[rows]
            if rows.start:
                above = new(layer[: rows.start].centers, backend)
            else:
                above = backend.zeros(0, new.width)
            if (extended := factor.extended(above, corner, backend)) is None:
                return None
            factor = extended
        return replace(self, factor=factor)

    def including(self, later: PooledRows) -> "ExactSystem":
        """Append rows, without extending the factor over them yet."""
        return replace(self, points=self.points.then(later))

    def stored(self, backend: Backend) -> "ExactSystem":
        """Compact the factor and move it to where a fitted model keeps its arrays."""
        return replace(self, factor=self.factor.compacted(backend).moved(backend.as_storable))

    def solve(self, backend: Backend, intercept: bool, is_classification: bool) -> "ExactFit":
        T, weight = self.points.T, self.points.weight
        origin = np.zeros(T.shape[1])
        if intercept:  # Measured from a row, so that a constant target leaves exact zeros.
            origin = T[0] + np.average(T - T[0], 0, weight)
        unit = target_unit(np.average(np.square(T - origin), 0, weight), is_classification)
        rhs = backend.asarray(np.column_stack([(T - origin) / unit, np.ones(len(T))]))
        solution = backend.to_float64(self.factor.solve(rhs, backend))
        A, ones = solution[:, :-1], np.zeros(len(T))
        if intercept:  # With u solving the system for a column of ones, c = 1ᵀA / 1ᵀu.
            ones = solution[:, -1]
            offset = A.sum(axis=0) / ones.sum()
            A, origin = A - ones[:, None] * offset, origin + offset * unit
        return ExactFit(self, Readout(A.astype(backend.dtype), unit, origin), ones, backend)


@dataclass(frozen=True)
class ExactFit:
    """The solution of an `ExactSystem`."""

    system: ExactSystem
    readout: Readout
    ones: np.ndarray  # the system's solution for a column of ones; zero without an intercept
    backend: Backend

    @property
    def scored(self) -> slice:
        """The rows of the last panel, for which leave-one-out costs little."""
        return self.system.factor.panels[-1].rows

    def residuals(self) -> np.ndarray:
        """The leave-one-out residuals of the `scored` rows."""
        system, rows = self.system, self.scored
        diagonal = system.factor.last_inverse_diagonal(self.backend)
        diagonal -= self.ones[rows] ** 2 / (self.ones.sum() or 1)
        weight, penalties = system.points.weight, system.penalties[rows]
        # A row that holds most of the weight cannot be predicted by a fit to the rest.
        left_out = np.where(weight[rows] > weight.sum() / 2, 0, system.points.left_out[rows])
        slack = 1 - left_out + left_out * np.maximum(penalties * diagonal, 1e-100)
        return self.readout.weights[rows] * (penalties / slack)[:, None] * self.readout.unit

    def predict(self, Z: Any) -> np.ndarray:
        backend = self.backend
        rows = self.system.kernel.at(Z).to_backend(backend).centers
        return self.readout(self.system.layer.to_backend(backend)(rows, backend), backend)

    def rounding_limited(self, error: float) -> bool:
        """Whether float32 rounding adds noticeably to the fit's mean squared `error`."""
        if self.backend.dtype == np.float64:
            return False
        system, readout = self.system, self.readout
        checked, A = system.points[-CHECKED_ROWS:], readout.weights.astype(np.float64)
        missed = (checked.T - readout.intercept) / readout.unit
        missed -= A[-CHECKED_ROWS:] * (system.alpha / checked.weight)[:, None]
        layer = system.kernel.at(checked.Z.astype(np.float64))
        for part in block_slices(len(A), HOST.block_rows(64 * checked.Z.shape[1])):
            values = layer(system.points.Z[part].astype(np.float64), HOST)
            missed -= HOST.matmul(values.T, A[part])
        rounding_error = np.average(np.square(missed).mean(axis=1), 0, checked.weight)
        return not rounding_error <= MAX_FLOAT_ERROR * error  # True for NaN as well.


def factorize(
    points: PooledRows, kernel: Kernel, alpha: float, backend: Backend
) -> ExactSystem | None:
    """Factorise a new system, or return None if α is too small for this precision."""
    jitter = min_jitter(points, kernel, backend.dtype)
    return ExactSystem(kernel, points, alpha, jitter, GrowingFactor()).factorized(backend)
