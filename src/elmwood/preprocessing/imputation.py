"""Fill the gaps in a row from its other columns.

Standardised rows u are taken as Gaussian, with an inverse covariance proportional to I − F Fᵀ.
Let u be zero in its gaps, and M the diagonal matrix that is one there. The gaps' mean, given the
rest of the row, is then

    M F w,   where   (I − Fᵀ M F) w = Fᵀ u

Every row has a system of its own. A few steps of conjugate gradients solve them all at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from elmwood.backend import HOST, Array, Backend
from elmwood.data.rows import Rows, has_missing
from elmwood.preprocessing.scaling import Scaler

# A row with up to this many gaps is solved exactly, and one with more very nearly.
STEPS = 5
# Keeps a row that is already solved from moving.
SOLVED = 1e-12
# Standardised values are cut off here, so that a wild one cannot spread through its row.
LARGEST_VALUE = 30.0
# F has at most this many columns and is learnt from this many anchors. Complete data gets less,
# since it may never meet a gap.
EFFORT = {"gaps": (64, 2048), "complete": (24, 512)}
# Beyond this width, sparse rows are filled with means alone, so that they can stay sparse.
WIDEST_SPARSE = 4096
# Examples with gaps are filled and measured this many times.
ROUNDS = 5
# The least share of the variance that is taken as noise.
MIN_NOISE = 1e-3
# No example counts as longer than this many usual ones.
LONGEST_ROW = 3.0


@dataclass(frozen=True)
class Imputer:
    """u = (x − mean) · gain, and the factors F. A column without gain is filled with its mean."""

    mean: np.ndarray
    gain: np.ndarray
    factors: np.ndarray  # (n_features, rank)

    def at_means(self, X: Any, backend: Backend) -> Any:
        """A copy of X with each gap at the mean of its column."""
        mean = self.mean.astype(np.result_type(X.dtype, backend.dtype))
        if not sparse.issparse(X):
            return np.where(np.isnan(X), mean, X)
        data = np.where(np.isnan(X.data), mean[X.indices], X.data)
        return sparse.csr_array((data, X.indices, X.indptr), X.shape)

    def deviations(self, X: Array, missing: Array, backend: Backend) -> Array:
        """u in the gaps and zero elsewhere, for dense rows that came from `at_means`."""
        U = backend.standardize(X, self.mean, self.gain, LARGEST_VALUE)
        return _expected(U, backend.asarray(missing), backend.asarray(self.factors), backend)

    @staticmethod
    def fit(rows: Rows, subsample: Rows, scaler: Scaler) -> "Imputer":
        rank, n_examples = EFFORT["gaps" if has_missing(subsample.X) else "complete"]
        if rows.is_sparse and scaler.width > WIDEST_SPARSE:
            return Imputer(scaler.center, scaler.gain, np.zeros((scaler.width, 0), np.float32))
        X = HOST.asarray(subsample.X[:n_examples])
        U = HOST.standardize(X, scaler.center, scaler.gain, LARGEST_VALUE)
        missing = np.isnan(U)
        counts = np.maximum(len(U) - missing.sum(axis=0), 1)
        U[missing] = 0
        mean = U.sum(axis=0) / counts
        U -= mean
        U[missing] = 0
        spread = np.sqrt(HOST.squared_norms(U.T) / counts)
        varies = spread > 1e-9
        factors = np.zeros((scaler.width, min(rank, len(U) - 1, varies.sum())), np.float32)
        if factors.size:
            factors[varies] = _factors(
                U[:, varies] / spread[varies], missing[:, varies], factors.shape[1]
            )
        return Imputer(
            scaler.center + mean / np.where(scaler.gain > 0, scaler.gain, np.inf),
            scaler.gain / np.where(varies, spread, np.inf),
            factors,
        )


def _expected(U: Array, missing: Array, factors: Array, backend: Backend) -> Array:
    """M F w for every row."""

    def in_gaps(w: Array) -> Array:
        values = backend.matmul(w, factors.T)
        values *= missing
        return values

    w = backend.matmul(U, factors)
    direction = residual = backend.matmul(in_gaps(w), factors)
    size = backend.squared_norms(residual)[:, None]
    for _ in range(STEPS):
        product = direction - backend.matmul(in_gaps(direction), factors)
        step = size / (abs((direction * product).sum(1))[:, None] + SOLVED)
        w += step * direction
        residual = residual - step * product
        before, size = size, backend.squared_norms(residual)[:, None]
        direction = residual + size / (before + SOLVED) * direction
    return in_gaps(w)


def _factors(U: np.ndarray, missing: np.ndarray, rank: int) -> np.ndarray:
    """F by expectation–maximisation: measure the covariance, fill the gaps, and measure again."""
    gap_share = missing.mean(axis=0)
    basis = np.random.default_rng(0).standard_normal((U.shape[1], rank))
    factors, basis, doubt = _measure(U, np.zeros(len(basis)), basis)
    for _ in range(ROUNDS - 1 if gap_share.any() else 0):
        filled = U + _expected(U, HOST.asarray(missing), factors, HOST)
        factors, basis, doubt = _measure(filled, gap_share * doubt, basis)
    return factors


def _measure(
    U: np.ndarray, unseen_variance: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Model the covariance as V diag(signal) Vᵀ + noise · I, improving on the guess `basis` of V.

    `unseen_variance` is what filled values lack. Gives F, V, and the variance of each column
    given all the others.
    """
    (n_rows, width), n_left = U.shape, len(basis) - basis.shape[1]
    squares = HOST.squared_norms(U)
    longest = LONGEST_ROW**2 * (np.median(squares) + 1e-3 * width)
    A = U * np.sqrt(longest / np.maximum(squares, longest) / n_rows)[:, None]
    for _ in range(2 if n_left else 0):
        basis = linalg.lu(HOST.matmul(A.T, HOST.matmul(A, basis)), permute_l=True)[0]
    basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
    values, vectors = HOST.eigh(
        HOST.gram(np.vstack([HOST.matmul(A, basis), basis * np.sqrt(unseen_variance)[:, None]]))
    )
    basis = HOST.matmul(basis, vectors)

    # Correlations shrink by the share of their squares that is sampling error (Ledoit and Wolf).
    A *= A
    trace = A.sum() + unseen_variance.sum()
    rest = max(trace - values.sum(), 0) / max(n_left, 1)
    correlations = np.square(values).sum() + n_left * rest**2 - trace**2 / width
    error = (np.square(A.sum(axis=1)) - HOST.squared_norms(A)).sum() - correlations / n_rows
    shrinkage = np.clip(error / max(correlations, SOLVED), 0, 1)
    signal = (1 - shrinkage) * (values - rest).clip(0)
    noise = (1 - shrinkage) * rest + (shrinkage + MIN_NOISE) * trace / width
    factors = basis * np.sqrt(signal / (signal + noise))
    return factors, basis, noise / (1 - HOST.squared_norms(factors)) - noise + rest
