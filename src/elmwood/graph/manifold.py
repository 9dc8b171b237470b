"""The readout of SS-ELM: a ridge whose penalty follows a graph of all rows.

With K = HᵀΛH and G = HᵀH over all rows, and M = α I + λ K, the penalty is tr BᵀPB, where

    P = M          for power 1, as in the paper
    P = M G⁻¹ M    for power 2

For any W with W Wᵀ = P⁻¹, that is a plain ridge on H W. So the engine finds the size of P by
leave-one-out, and only its shape is searched here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.backend import HOST, Array, Backend
from elmwood.backend.linalg import jittered_cholesky, symmetric
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.features.subspace import Subspace, row_space
from elmwood.graph.neighbours import Cell, roughness
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.readout import solve_readout
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.ridge.systems import rounding_jitter
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import is_significantly_lower

# For each power, the sizes of α that are tried, as a share of the mean diagonal of λ K. Few
# labels cannot tell shapes apart, so the first is the one that leans most on the graph.
RIDGE_SHARES = {2: (1e-4, 0.01), 1: (1e-3, 0.03, np.inf)}
# Rounding forces a least α. Beyond this share, that costs accuracy.
NOTICEABLE_FLOOR = 0.003


@dataclass(frozen=True)
class Geometry:
    """What all rows, with a label or without, say about the hidden layer."""

    weight: float  # N
    roughness: np.ndarray  # K / N
    spread: np.ndarray  # G / N, lower triangle only
    floor: float  # the least shift that outweighs the rounding in both
    diagonal: float  # the mean of K / N's, over the nodes
    # With few rows, B lies in the span of their H, and both matrices are in its coordinates.
    span: Subspace | None

    @staticmethod
    def of(
        graph: list[Cell], features: FeatureMap, context: FitContext, intercept: bool
    ) -> "Geometry":
        backend, rows = context.backend, context.rows
        is_few = 2 * len(rows) <= features.width
        span = row_space(features.transform(rows.X, HOST)) if is_few else None
        placed, total = (
            (features.then(span) if span else features).to_backend(backend),
            MomentAccumulator(backend),
        )

        def hidden(block: Rows) -> Array:
            return placed(block.X, backend)

        penalty = roughness(graph, rows, hidden, backend, context.progress("graph"), total)
        moments = total.result() if intercept else total.result().about_origin()
        floor = rounding_jitter(float(moments.covariance.trace()), features.width, backend.dtype)
        diagonal = float(penalty.trace()) / features.width
        return Geometry(
            float(rows.weight.sum()), penalty, moments.covariance, floor, diagonal, span
        )

    @property
    def rounding_limited(self) -> bool:
        """Whether neighbours are so alike that rounding hides the smoothest directions."""
        return self.floor > NOTICEABLE_FLOOR * self.diagonal


@dataclass(frozen=True)
class _Shape:
    """λ = size · graph and α = size · ridge · N. A size of None is left to leave-one-out."""

    power: int
    graph: float
    ridge: float
    size: float | None


@dataclass(frozen=True)
class _Whitening:
    """The step from H to H W. With M = F Fᵀ and G = R Rᵀ, W is F⁻ᵀ, or M⁻¹ R for power 2."""

    factor: Array  # F
    root: Array | None  # R

    @property
    def width(self) -> int:
        return len(self.factor)

    def to_backend(self, backend: Backend) -> Self:
        root = None if self.root is None else backend.asarray(self.root)
        return replace(self, factor=backend.asarray(self.factor), root=root)

    def __call__(self, X: Array, backend: Backend) -> Array:
        half = backend.solve_lower(self.factor, X.T)
        if self.root is None:
            return half.T
        return backend.matmul(backend.solve_lower(self.factor, half, transposed=True).T, self.root)

    def moments(self, moments: Moments) -> Moments:
        whole = symmetric(moments.covariance)
        return replace(
            moments,
            mean=self(moments.mean[None], HOST)[0],
            covariance=np.ascontiguousarray(self(self(whole, HOST).T, HOST)),
            cross=self(moments.cross.T, HOST).T,
        )

    def folded(self, weights: np.ndarray) -> np.ndarray:
        """W times the weights of a readout of H W, which gives those of H."""
        if self.root is not None:
            weights = HOST.solve_lower(self.factor, HOST.matmul(self.root, weights))
        return np.ascontiguousarray(HOST.solve_lower(self.factor, weights, transposed=True))


def solve_manifold(
    labelled: SufficientStatistics,
    features: FeatureMap,
    targets: Targets,
    geometry: Geometry,
    given: dict[str, Any],
    backend: Backend,
    intercept: bool,
) -> tuple[RidgeFit, dict[str, float]]:
    """The fit, and its `graph`, `alpha` and `laplacian_power`, which may be given as "auto"."""
    root = np.tril(jittered_cholesky(geometry.spread, geometry.floor))
    weight, total = labelled.sample.rows.weight, geometry.weight
    features = features.then(span) if (span := geometry.span) else features
    by_heart = _has_lone_classes(labelled.sample.rows)

    def attempt(shape: _Shape) -> tuple[RidgeFit, dict[str, float]]:
        matrix = shape.graph * geometry.roughness
        matrix.flat[:: len(matrix) + 1] += max(shape.ridge, shape.graph * geometry.floor)
        factor = jittered_cholesky(matrix, shape.graph * geometry.floor)
        whitening = _Whitening(factor, root if shape.power == 2 else None)
        moments = labelled.moments[0] and whitening.moments(labelled.moments[0])
        penalty = "auto" if shape.size is None else min(shape.size, 1e50) ** shape.power * total
        fit = solve_readout(
            moments,
            labelled.sample,
            features.then(whitening),
            targets,
            backend,
            penalty,
            intercept,
            not by_heart,
        )
        size = (fit.alpha / total) ** (1 / shape.power)
        found = {"graph": size * shape.graph, "alpha": size * shape.ridge * total}
        weights = whitening.folded(fit.readout.weights)
        readout = replace(
            fit.readout, weights=span.inverse_transform(weights.T).T if span else weights
        )
        return replace(fit, readout=readout), found | {"laplacian_power": shape.power}

    attempts = map(
        attempt, _shapes(geometry, given["graph"], given["alpha"], given["laplacian_power"])
    )
    best = next(attempts)
    for trial in attempts:
        losses, least = (np.square(fit.residuals).sum(axis=1) for fit, _ in (trial, best))
        if is_significantly_lower(losses, least, weight[: len(losses)]):
            best = trial
    return best


def _has_lone_classes(rows: Rows) -> bool:
    """Whether most rows are alone in their class, so that no fit without them could know it."""
    return bool(2 * np.count_nonzero(np.bincount(rows.y[:, 0]) == 1) > len(rows))


def _shapes(geometry: Geometry, graph: Any, alpha: Any, power: Any) -> Iterator[_Shape]:
    ridge = None if alpha == "auto" else alpha / geometry.weight
    if graph == 0:
        yield _Shape(1 if power == "auto" else power, 0.0, 1.0, ridge)
        return
    for order in RIDGE_SHARES if power == "auto" else [power]:
        if graph != "auto" and ridge is not None:
            yield _Shape(order, 1.0, ridge / graph, graph)
        elif ridge == 0:
            yield _Shape(order, 1.0, 0.0, None)
        else:
            for share in RIDGE_SHARES[order]:
                if share < np.inf:
                    shift = max(share * geometry.diagonal, geometry.floor)
                    size = ridge / shift if ridge else None if graph == "auto" else graph
                    yield _Shape(order, 1.0, shift, size)
                elif graph == "auto":
                    yield _Shape(order, 0.0, 1.0, ridge)
