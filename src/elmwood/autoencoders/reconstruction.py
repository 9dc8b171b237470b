"""The problem that every autoencoder solves: B such that H B ≈ X, where H = g(X W + b)."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.autoencoders.spectrum import Spectrum, eigh
from elmwood.backend import HOST, Array, Backend, NumpyBackend
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.rows import Result, Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import DirectLinks, FeatureMap, Layer, Step
from elmwood.features.subspace import Subspace, orthonormal_basis
from elmwood.quantization.layers import QUANTIZATION_CHECK_ROWS, quantize
from elmwood.ridge.accumulate import sum_moments
from elmwood.ridge.systems import rounding_jitter
from elmwood.selection.precision import MIN_BYTE_NODES

# On fewer rows the pass is too small a part of a fit for 8 bits to matter.
MIN_ROWS_FOR_BYTES = 2**14


@dataclass(frozen=True)
class Block:
    X: Array  # may be sparse on the host
    H: Array
    rows: Rows


@dataclass(frozen=True)
class Reconstruction:
    rows: Rows
    targets: Targets
    inputs: FeatureMap  # from raw rows to X
    hidden: Step  # from X to H
    intercept: bool
    backend: Backend
    progress: str | None
    seed: int  # for what else is random
    # What the hidden layer is shown in place of X, given X and its rows.
    corrupt: Callable[[Array, Rows, Backend], Array] | None = None
    # Whether the penalty leaves the solution in the span of the rows of H.
    in_span: bool = True
    # If set, blocks give X in these coordinates, and so B is found in them.
    coordinates: Subspace | None = None
    # From raw rows to [X, H], if their sums may be rounded to 8 bits.
    joined: FeatureMap | None = None

    @cached_property
    def hidden_basis(self) -> np.ndarray | None:
        """With fewer rows than nodes, a basis of their span. H is then given in its coordinates.

        This is the dual form, for any penalty that is built from the rows of H or from X.
        """
        if len(self.rows) >= self.hidden.width or not self.in_span:
            return None
        on_host = replace(self, backend=HOST, progress=None, in_span=False, coordinates=None)
        H = on_host.map_reduce(lambda blocks: [block.H for block in blocks], operator.add)
        return orthonormal_basis(np.concatenate(H))

    @cached_property
    def block(self) -> Callable[[Rows], Block]:
        """A function that holds no rows, and so can be sent to where they are."""
        backend, basis, corrupt = self.backend, self.hidden_basis, self.corrupt
        inputs, hidden = self.inputs.to_backend(backend), self.hidden.to_backend(backend)
        coordinates = self.coordinates and self.coordinates.to_backend(backend)

        def block(rows: Rows) -> Block:
            X = inputs.apply_keeping_sparse(rows.X, backend)
            H = hidden(corrupt(backend.asarray(X), rows, backend) if corrupt else X, backend)
            X = coordinates(X, backend) if coordinates else X
            return Block(X, H if basis is None else backend.matmul(H, backend.asarray(basis)), rows)

        return block

    @property
    def _block_rows(self) -> int:
        return self.inputs.then(self.hidden).block_rows(self.backend)

    def blocks(self) -> Iterator[Block]:
        """Of rows in memory."""
        return map(self.block, self.rows.blocks(self._block_rows, self.progress))

    def map_reduce(
        self,
        function: Callable[[Iterator[Block]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """As `Rows.map_reduce`, for a function of a chunk's blocks."""
        block, size = self.block, self._block_rows

        def of_chunk(chunk: Rows, progress: str | None) -> Result:
            return function(map(block, chunk.blocks(size, progress)))

        return self.rows.map_reduce(of_chunk, merge, self.progress)

    def on_subsample(self, subsample: Rows) -> "Reconstruction":
        """Weighing as much as all rows, the anchors give a strength its full-size meaning."""
        weight = subsample.weight * (self.rows.weight.sum() / subsample.weight.sum())
        rows, host = replace(subsample, weight=weight), NumpyBackend(self.backend.dtype)
        return replace(self, rows=rows, backend=host, progress=None, joined=None)

    def in_bytes(self, subsample: Rows) -> "Reconstruction":
        """With sums in 8 bits if that is quicker. They include XᵀX, so X must not be far wider."""
        hidden, rows = self.hidden, self.rows
        is_long = len(rows) >= max(MIN_ROWS_FOR_BYTES, hidden.width) and not rows.is_sparse
        is_wide = hidden.width >= max(MIN_BYTE_NODES, self.inputs.width / 3)
        if not (is_long and is_wide and isinstance(hidden, Layer)):
            return self
        features = self.inputs.then(DirectLinks(hidden)).to_backend(NumpyBackend(np.float32))
        return replace(self, joined=quantize(features, subsample.X[:QUANTIZATION_CHECK_ROWS]))

    def sums(self) -> Moments:
        """One pass over (H, X)."""
        if self.joined and not self.corrupt:
            return self.rounded_sums()[0]
        backend = self.backend

        def summed(blocks: Iterator[Block]) -> Moments:
            total = BlockSum(backend)
            for block in blocks:
                total.add(block)
            return total.result()

        return self.map_reduce(summed, Moments.merge)

    def rounded_sums(self) -> tuple[Moments, Moments, Moments]:
        """The moments of (H, X), (X, T) and (H, T), from one pass in 8 bits."""
        assert self.joined is not None
        backend, x = self.backend.with_dtype("int8"), slice(self.inputs.width)
        whole = sum_moments(self.rows, self.joined, self.targets, backend, self.progress).on_host()
        X, H = (
            replace(
                whole,
                mean=whole.mean[part],
                covariance=whole.covariance[part, part].copy(),
                cross=whole.cross[part],
                noise=0.0,
            )
            for part in (x, slice(x.stop, None))
        )
        cross, variance = HOST.asarray(whole.covariance[x.stop :, x]), X.covariance.diagonal()
        return replace(H, target_mean=X.mean, cross=cross, target_variance=variance), X, H

    def moments(self, sums: Moments) -> Moments:
        return sums if self.intercept else sums.about_origin()

    def spectrum(self, sums: Moments) -> Spectrum:
        """Diagonalise the sums of (H, X) over `blocks`."""
        moments = self.moments(sums)
        values, vectors = eigh(moments.covariance, self.backend)
        floor = rounding_jitter(float(values.sum()), len(values), self.backend.dtype)
        cross = HOST.matmul(vectors.T, moments.cross)
        cross[values < floor] = 0  # Only rounding lies there, and a small penalty would magnify it.
        nodes = vectors if self.hidden_basis is None else HOST.matmul(self.hidden_basis, vectors)
        return Spectrum(moments, values, vectors, nodes, cross, floor)


class BlockSum:
    """The moments of (H, X). Centring would fill a sparse X, so its products are summed apart."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._total = backend, MomentAccumulator(backend)
        self._is_sparse: bool | None = None  # The first block decides.
        self._products: Any = 0  # Σ w xᵀ [h, 1]

    def add(self, block: Block) -> None:
        """Overwrites H."""
        X, weight = block.X, block.rows.weight
        if self._is_sparse is None:
            self._is_sparse = sparse.issparse(X)
        if self._is_sparse:
            weighted = np.column_stack([block.H * weight[:, None], weight])
            self._products += sparse.csr_array(X.T) @ weighted
            X = np.zeros((len(weight), 1))
        self._total.add(block.H, self._backend.asarray(X), weight)

    def result(self) -> Moments:
        """A sparse X is given no variances, since no decoder reads them."""
        moments = self._total.result()
        if not self._is_sparse:
            return moments
        mean = self._products[:, -1] / moments.weight
        cross = self._products[:, :-1] / moments.weight
        HOST.subtract_product(cross, mean[:, None], moments.mean[None])
        return replace(moments, target_mean=mean, cross=cross.T, target_variance=0 * mean)
