"""The problem that every autoencoder solves: B such that H B ≈ X, where H = g(X W + b)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from elmwood.backend import HOST, Array, Backend
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap, Layer
from elmwood.readout.moments import Moments, MomentSum
from elmwood.readout.systems import rounding_floor


@dataclass(frozen=True)
class Block:
    X: Array
    H: Array
    rows: Rows


@dataclass(frozen=True)
class Reconstruction:
    rows: Rows
    targets: Targets
    inputs: FeatureMap  # from raw rows to X
    hidden: Layer  # from X to H
    intercept: bool
    backend: Backend
    progress: str | None

    @cached_property
    def hidden_basis(self) -> np.ndarray | None:
        """With fewer rows than nodes, a basis of their span. H is then given in its coordinates.

        The solution lies in that span, so this is the dual form, for any quadratic penalty.
        """
        if len(self.rows) >= self.hidden.width:
            return None
        return row_span(self.inputs.then(self.hidden), self.rows)

    def blocks(self) -> Iterator[Block]:
        backend, basis = self.backend, self.hidden_basis
        inputs, hidden = self.inputs.on(backend), self.hidden.on(backend)
        for rows in self.rows.blocks(inputs.then(hidden).block_rows(backend), self.progress):
            X = inputs(rows.X, backend)
            H = hidden(X, backend)
            yield Block(X, H if basis is None else backend.matmul(H, backend.asarray(basis)), rows)

    def spectrum(self, total: MomentSum) -> "Spectrum":
        """Diagonalise the sums of (H, X) over `blocks`."""
        moments = total.result() if self.intercept else total.result().about_origin()
        values, vectors = eigh(moments.covariance, self.backend)
        floor = rounding_floor(float(values.sum()), len(values), self.backend.dtype)
        cross = HOST.matmul(vectors.T, moments.cross)
        cross[values < floor] = 0  # Only rounding lies there, and a small penalty would magnify it.
        nodes = vectors if self.hidden_basis is None else HOST.matmul(self.hidden_basis, vectors)
        return Spectrum(moments, values, vectors, nodes, cross, floor)


@dataclass(frozen=True)
class Spectrum:
    """G / N = U diag(e) Uᵀ, with N the total weight. Decoders are solved for Uᵀ B."""

    moments: Moments
    values: np.ndarray  # e
    vectors: np.ndarray  # U, in the coordinates of the blocks
    nodes: np.ndarray  # U, with a row for each node
    cross: np.ndarray  # Uᵀ HᵀX / N
    floor: float

    @property
    def alpha_unit(self) -> float:
        """The penalty that halves a leading direction."""
        return self.moments.weight * leading(self.values)

    def shifted(self, alpha: float) -> np.ndarray:
        """e + α / N, as a column."""
        return (self.values + max(alpha / self.moments.weight, self.floor))[:, None]

    def unrotate(self, decoder: np.ndarray) -> np.ndarray:
        return HOST.matmul(self.nodes, decoder)


def leading(values: np.ndarray) -> float:
    """Σ e² / Σ e: the size of the eigenvalues that carry the variance."""
    return float(np.square(values).sum() / values.sum()) if values.any() else 1.0


def eigh(covariance: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = map(backend.to_float64, backend.eigh(backend.asarray(covariance)))
    return values.clip(0), vectors


def row_span(features: FeatureMap, rows: Rows) -> np.ndarray:
    """Orthonormal columns that span the features of these rows."""
    return linalg.qr(features.transform(rows.X, HOST).T, mode="economic", check_finite=False)[0]
