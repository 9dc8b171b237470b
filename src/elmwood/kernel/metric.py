"""Learn which directions of the input matter, from a fitted model's gradients.

The metric is a power of M = mean ∇f(x) ∇f(x)ᵀ. Refitting in it and measuring M again sharpens
it (Radhakrishnan et al., recursive feature machines). It is fitted to the targets, so validation
rows, not leave-one-out, decide when to stop.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.backend import HOST, NumpyBackend
from elmwood.backend.linalg import symmetric
from elmwood.features.kernels import KernelLayer
from elmwood.features.layers import FeatureMap, Layer, Step
from elmwood.kernel.exact import ExactFit, PooledRows
from elmwood.kernel.search import KernelSearch, SearchFold, Trial, some_distances
from elmwood.preprocessing.scaling import Scaler, positive_median

# Inputs are mapped by M to one of these powers. The smaller is tried first.
POWERS = (0.25, 0.5)
MAX_ROUNDS = 5
# A round must lower the validation error by this share to be followed by another.
MIN_ROUND_GAIN = 0.01
# Below this many distinct rows, validation errors cannot tell a metric from noise.
MIN_METRIC_ROWS = 40
GRADIENT_ROWS = 1024
# More targets than this are randomly projected to this many, which leaves M the same on average.
MAX_TARGETS = 32
# Beyond this many columns a full metric is too slow, and only the diagonal is learnt.
MAX_FULL_COLUMNS = 2048


@dataclass(frozen=True)
class Metric:
    """x ↦ x W, or x · w for a diagonal metric."""

    root: np.ndarray

    @staticmethod
    def from_gradients(M: np.ndarray, power: float, rows: PooledRows) -> "Metric":
        """M to this power, scaled to keep the median distance between rows, so γ still suits."""
        if M.ndim == 1:
            root = M**power
        else:
            values, vectors = HOST.eigh(M)
            kept = values > 1e-12 * values[-1]
            root = vectors[:, kept] * values[kept] ** power
        few = rows[:256]
        mapped = replace(few, Z=Metric(root)(few.Z))
        before, after = (positive_median(some_distances(part)) for part in (few, mapped))
        return Metric(root * (before / after) ** 0.5)

    def __call__(self, Z: Any) -> Any:
        root = self.root.astype(Z.dtype)
        if sparse.issparse(Z):
            return Z @ sparse.diags_array(root)
        return Z * root if root.ndim == 1 else NumpyBackend(Z.dtype).matmul(Z, root)

    @property
    def step(self) -> Step:
        if self.root.ndim == 1:
            return Scaler(np.zeros(len(self.root)), self.root)
        return Layer(np.ascontiguousarray(self.root), np.zeros(self.root.shape[1]), "linear")


def metric_inputs(inputs: FeatureMap, X: Any) -> Any:
    """Apply `inputs` to X. Sparse rows stay sparse if they are too wide for a full metric."""
    Z = inputs.to_backend(HOST).apply_keeping_sparse(X, HOST)
    return Z if inputs.width > MAX_FULL_COLUMNS else HOST.asarray(Z)


def learn_metric(
    search: KernelSearch,
    folds: Sequence[SearchFold],
    start: Trial,
    diagonal: bool,
    max_rounds: int = MAX_ROUNDS,
) -> tuple[Metric | None, Trial]:
    """Return the metric with the least validation error and its trial, or None and `start`.

    Each split learns a metric of its own, and the result is made from the mean of their M.
    """
    diagonal |= folds[0].train.Z.shape[1] > MAX_FULL_COLUMNS
    # A Laplace kernel's width hardly matters once distances keep their size.
    search = replace(search, free_gamma=search.free_gamma and start.kernel.form != "laplace")
    best, best_M, best_power = start, None, POWERS[0]
    metrics: Sequence[Metric | None] = [None] * len(folds)
    for _ in range(max_rounds if start.fits else 0):
        before = best.error
        products = [
            _gradient_product(fit, metric, diagonal)
            for fit, metric in zip(best.fits, metrics, strict=True)
        ]
        if not all(M.any() for M in products):
            break
        for power in POWERS:
            tried = [Metric.from_gradients(M, power, folds[0].train) for M in products]
            mapped = list(map(SearchFold.mapped, folds, tried))
            trial = search.trial(mapped, best.kernel, best.alpha)
            if not trial.error < best.error:
                break
            best, metrics, best_M, best_power = trial, tried, np.asarray(sum(products)), power
        if not best.error < before * (1 - MIN_ROUND_GAIN):
            break
        best = search.refine(best.folds, best)
    if best_M is None:
        return None, start
    return Metric.from_gradients(best_M, best_power, folds[0].train), best


def _gradient_product(fit: ExactFit, metric: Metric | None, diagonal: bool) -> np.ndarray:
    """M, or its diagonal, with trace one and in the coordinates before `metric`."""
    backend, rows = fit.backend, fit.system.points
    layer, A = fit.system.layer.to_backend(backend), fit.readout.weights
    if A.shape[1] > MAX_TARGETS:
        mixing = np.random.default_rng(0).standard_normal((A.shape[1], MAX_TARGETS))
        A = backend.matmul(A, backend.asarray(mixing))
    Z = layer.centers[:GRADIENT_ROWS]
    slopes = _slopes(layer, Z, fit)
    slopes *= np.sqrt(rows.weight[: len(slopes), None] / rows.weight.max())
    product = np.zeros(Z.shape[1] if diagonal else (Z.shape[1],) * 2)
    # Only a radial kernel's gradient, Σ aⱼ slopeⱼ (zⱼ − x), has a term in x.
    totals = backend.matmul(slopes, A) if layer.kernel.radial else np.zeros_like(A[: len(slopes)])
    for weights, total in zip(A.T, totals.T, strict=True):
        if sparse.issparse(Z):  # Z are the first centres, so one sparse product has both terms.
            mixing = slopes * weights - total[:, None] * np.eye(*slopes.shape, dtype=Z.dtype)
            product += backend.squared_norms(layer.centers.T @ mixing.T)
            continue
        gradients = backend.matmul(slopes, weights[:, None] * layer.centers) - total[:, None] * Z
        gradients = gradients.astype(np.float64)
        product += HOST.squared_norms(gradients.T) if diagonal else HOST.gram(gradients)
    if diagonal:
        product *= 1 if metric is None else metric.root**2
        return product / (product.sum() or 1)
    product = symmetric(product)
    if metric is not None:
        product = HOST.matmul(metric.root, HOST.matmul(product, metric.root.T))
    return product / (product.trace() or 1)


def _slopes(layer: KernelLayer, Z: Any, fit: ExactFit) -> np.ndarray:
    """The scalar factor of each node's gradient at each row, up to a constant."""
    kernel = layer.kernel
    if kernel.form == "linear" or (kernel.form == "polynomial" and kernel.degree == 1):
        return np.ones((Z.shape[0], layer.width), Z.dtype)
    if kernel.form == "polynomial":
        layer = replace(layer, kernel=replace(kernel, degree=kernel.degree - 1))
    values = layer(Z, fit.backend)
    if kernel.form == "laplace":
        # The kernel has no gradient at its own centre, and a huge one just beside it.
        distances = -np.log(values)
        near = distances <= 5e-3 * positive_median(distances[:64, :256])
        np.fill_diagonal(near, True)
        distances[near] = np.inf
        values /= distances
    return values
