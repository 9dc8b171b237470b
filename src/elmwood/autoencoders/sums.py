"""The one pass over the rows that gives an autoencoder the moments of H and X."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from elmwood.autoencoders.reconstruction import Block, Reconstruction
from elmwood.backend import HOST, Backend, NumpyBackend
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.targets import Targets
from elmwood.features.layers import DirectLinks, Layer
from elmwood.features.subspace import Subspace
from elmwood.quantization.layers import QUANTIZATION_CHECK_ROWS, quantize
from elmwood.ridge.accumulate import sum_moments
from elmwood.selection.precision import MIN_BYTE_NODES

# With fewer rows, this pass is too small a part of the fit for int8 to matter.
MIN_ROWS_FOR_INT8 = 2**14


def sum_rows(
    problem: Reconstruction, by_class: Literal["H", "X"] | None = None, span: Subspace | None = None
) -> list[Moments]:
    """The moments of H with X as its targets, followed by those that `by_class` asks for.

    The latter are the moments of H or of X, with the one-hot labels as targets. If `span` is
    given, they are taken of the coordinates of X within it.
    """
    if span is None and _suits_int8(problem):
        return _sum_in_int8(problem, by_class)
    sum_blocks = partial(_sum_blocks, problem.backend, problem.targets, by_class, span)
    return problem.map_reduce(sum_blocks, lambda a, b: list(map(Moments.merge, a, b)))


def _sum_blocks(
    backend: Backend,
    targets: Targets,
    by_class: str | None,
    span: Subspace | None,
    blocks: Iterator[Block],
) -> list[Moments]:
    span = span.to_backend(backend) if span else None
    reconstruction, classes = _ReconstructionAccumulator(backend), MomentAccumulator(backend)
    for X, H, rows in blocks:
        if by_class == "H":  # An accumulator overwrites its first argument, so it gets a copy.
            classes.add(1 * H, targets.expand(rows.y), rows.weight)
        reconstruction.add(H, X, rows.weight)
        if by_class == "X":
            X = span(X, backend) if span else backend.asarray(X)
            classes.add(X, targets.expand(rows.y), rows.weight)
    return [reconstruction.result(), classes.result()] if by_class else [reconstruction.result()]


class _ReconstructionAccumulator:
    """A `MomentAccumulator` whose targets X may be sparse. It never centres or fills those."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._total = backend, MomentAccumulator(backend)
        self._is_sparse: bool | None = None  # The first block decides.
        self._products: Any = 0  # Σ w xᵀ [h, 1]

    def add(self, H: Any, X: Any, weight: np.ndarray) -> None:
        if self._is_sparse is None:
            self._is_sparse = sparse.issparse(X)
        if self._is_sparse:
            self._products += sparse.csr_array(X.T) @ np.column_stack([H * weight[:, None], weight])
            X = np.zeros((len(weight), 1))
        self._total.add(H, self._backend.asarray(X), weight)

    def result(self) -> Moments:
        """The variances of a sparse X are left at zero, since no solver reads them."""
        moments = self._total.result()
        if not self._is_sparse:
            return moments
        mean = self._products[:, -1] / moments.weight
        cross = self._products[:, :-1] / moments.weight
        HOST.subtract_product(cross, mean[:, None], moments.mean[None])
        return replace(moments, target_mean=mean, cross=cross.T, target_variance=0 * mean)


def _suits_int8(problem: Reconstruction) -> bool:
    """Whether int8 is allowed and quicker. It also sums XᵀX, so X must not be far wider than H."""
    rows, width = problem.rows, problem.hidden.width
    return (
        problem.allow_int8
        and problem.corrupt is None
        and isinstance(problem.hidden, Layer)
        and not rows.is_sparse
        and len(rows) >= max(MIN_ROWS_FOR_INT8, width)
        and width >= max(MIN_BYTE_NODES, problem.inputs.width / 3)
    )


def _sum_in_int8(problem: Reconstruction, by_class: str | None) -> list[Moments]:
    """Sum [X, H] as the features of a readout, and cut the result into its parts."""
    assert isinstance(problem.hidden, Layer)
    features = problem.inputs.then(DirectLinks(problem.hidden)).to_backend(NumpyBackend(np.float32))
    features = quantize(features, problem.subsample.X[:QUANTIZATION_CHECK_ROWS])
    backend = problem.backend.with_dtype("int8")
    joint = sum_moments(problem.rows, features, problem.targets, backend, problem.progress)

    def moments_of(columns: slice) -> Moments:
        mean, covariance = joint.mean[columns], joint.covariance[columns, columns].copy()
        cross = joint.cross[columns]
        return replace(joint, mean=mean, covariance=covariance, cross=cross, noise=0.0)

    x, h = slice(problem.inputs.width), slice(problem.inputs.width, None)
    X, H = moments_of(x), moments_of(h)
    cross, variance = HOST.asarray(joint.covariance[h, x]), X.covariance.diagonal()
    reconstruction = replace(H, target_mean=X.mean, cross=cross, target_variance=variance)
    return [reconstruction, H if by_class == "H" else X]
