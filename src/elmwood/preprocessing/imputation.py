"""Impute the missing values in a row from its other columns.

Standardised rows u are modelled as Gaussian, with an inverse covariance proportional to I − F Fᵀ,
as in probabilistic PCA. Let u be zero where values are missing, and M the diagonal matrix that is
one there. The mean of the missing values, given the rest of the row, is then

    M F w,   where   (I − Fᵀ M F) w = Fᵀ u

Every row has its own system. A few steps of conjugate gradients solve them all at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from elmwood.backend import HOST, Array, Backend, DeviceMatrix
from elmwood.data.rows import Rows, has_missing
from elmwood.preprocessing.scaling import Scaler

# Conjugate gradients solve a row with up to this many missing values exactly, and others nearly.
N_SOLVER_STEPS = 5
# Added to divisors, which are zero for a row that is already solved.
TINY = 1e-12
# Standardised values are clipped to ± this, so that an outlier cannot spread through its row.
MAX_STANDARD_SCORE = 30.0
# The largest rank of F, and the number of rows that it is learnt from. Complete training data
# gets a cheaper imputer, which may never be needed.
INCOMPLETE_RANK_AND_ROWS = 64, 2048
COMPLETE_RANK_AND_ROWS = 24, 512
# Wider sparse rows are imputed with the columns' medians, so that they can stay sparse.
MAX_SPARSE_WIDTH = 4096
# The iterations of expectation–maximisation.
N_ITERATIONS = 5
# The smallest share of the variance that is modelled as noise.
MIN_NOISE = 1e-3
# Rows are shrunk to at most this multiple of the median norm, so that outliers do not set F.
MAX_ROW_NORM = 3.0


@dataclass(frozen=True)
class Imputer:
    """The Gaussian model: u = (x − mean) · gain, and F. A column of gain 0 gets its mean."""

    mean: np.ndarray
    gain: np.ndarray
    factors: np.ndarray  # (n_features, rank)

    def with_mean_imputation(self, X: Any, backend: Backend) -> Any:
        """A copy of X in which each missing value is replaced by the mean of its column."""
        if isinstance(X, DeviceMatrix):
            return X.imputed(self.mean)
        mean = self.mean.astype(np.result_type(X.dtype, backend.dtype))
        if not sparse.issparse(X):
            return np.where(np.isnan(X), mean, X)
        data = np.where(np.isnan(X.data), mean[X.indices], X.data)
        return sparse.csr_array((data, X.indices, X.indptr), X.shape)

    def deviations(self, X: Array, missing: Array, backend: Backend) -> Array:
        """The imputed u where values are missing, and 0 elsewhere. X is dense, from `at_means`."""
        U = backend.standardize(X, self.mean, self.gain, MAX_STANDARD_SCORE)
        return _conditional_means(
            U, backend.asarray(missing), backend.asarray(self.factors), backend
        )

    @staticmethod
    def fit(rows: Rows, subsample: Rows, scaler: Scaler) -> "Imputer":
        if rows.is_sparse and scaler.width > MAX_SPARSE_WIDTH:
            return Imputer(scaler.center, scaler.gain, np.zeros((scaler.width, 0), np.float32))
        is_incomplete = has_missing(subsample.X)
        rank, n_rows = INCOMPLETE_RANK_AND_ROWS if is_incomplete else COMPLETE_RANK_AND_ROWS
        X = HOST.asarray(subsample.X[:n_rows])
        U = HOST.standardize(X, scaler.center, scaler.gain, MAX_STANDARD_SCORE)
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
            factors[varies] = _fit_factors(
                U[:, varies] / spread[varies], missing[:, varies], factors.shape[1]
            )
        return Imputer(
            scaler.center + mean / np.where(scaler.gain > 0, scaler.gain, np.inf),
            scaler.gain / np.where(varies, spread, np.inf),
            factors,
        )


def _conditional_means(U: Array, missing: Array, factors: Array, backend: Backend) -> Array:
    """M F w for every row, by conjugate gradients."""

    def masked(w: Array) -> Array:
        values = backend.matmul(w, factors.T)
        values *= missing
        return values

    w = backend.matmul(U, factors)
    direction = residual = backend.matmul(masked(w), factors)
    squares = backend.squared_norms(residual)[:, None]
    for _ in range(N_SOLVER_STEPS):
        product = direction - backend.matmul(masked(direction), factors)
        step = squares / (abs((direction * product).sum(1))[:, None] + TINY)
        w += step * direction
        residual = residual - step * product
        previous, squares = squares, backend.squared_norms(residual)[:, None]
        direction = residual + squares / (previous + TINY) * direction
    return masked(w)


def _fit_factors(U: np.ndarray, missing: np.ndarray, rank: int) -> np.ndarray:
    """Find F by expectation–maximisation: estimate the covariance, impute, and estimate again."""
    missing_share = missing.mean(axis=0)
    basis = np.random.default_rng(0).standard_normal((U.shape[1], rank))
    factors, basis, uncertainty = _fit_covariance(U, np.zeros(len(basis)), basis)
    if missing.any():
        for _ in range(N_ITERATIONS - 1):
            imputed = U + _conditional_means(U, HOST.asarray(missing), factors, HOST)
            factors, basis, uncertainty = _fit_covariance(
                imputed, missing_share * uncertainty, basis
            )
    return factors


def _fit_covariance(
    U: np.ndarray, extra_variance: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Model the covariance as V diag(signal) Vᵀ + noise · I, starting from the guess V = `basis`.

    Imputed values vary less than real ones, so `extra_variance` is added to each column. Returns
    F, V, and the variance of each column given all the others.
    """
    n_rows, width = U.shape
    n_discarded = width - basis.shape[1]
    squares = HOST.squared_norms(U)
    max_square = MAX_ROW_NORM**2 * (np.median(squares) + 1e-3 * width)
    A = U * np.sqrt(max_square / np.maximum(squares, max_square) / n_rows)[:, None]

    # Subspace iteration finds the leading eigenvectors of AᵀA + diag(extra_variance).
    if n_discarded:
        for _ in range(2):
            basis = linalg.lu(HOST.matmul(A.T, HOST.matmul(A, basis)), permute_l=True)[0]
    basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
    values, vectors = HOST.eigh(
        HOST.gram(np.vstack([HOST.matmul(A, basis), basis * np.sqrt(extra_variance)[:, None]]))
    )
    basis = HOST.matmul(basis, vectors)

    # Correlations shrink by the share of their squares that is sampling error (Ledoit and Wolf).
    A *= A
    trace = A.sum() + extra_variance.sum()
    rest = max(trace - values.sum(), 0) / max(n_discarded, 1)  # the mean discarded eigenvalue
    correlations = np.square(values).sum() + n_discarded * rest**2 - trace**2 / width
    error = (np.square(A.sum(axis=1)) - HOST.squared_norms(A)).sum() - correlations / n_rows
    shrinkage = np.clip(error / max(correlations, TINY), 0, 1)
    signal = (1 - shrinkage) * (values - rest).clip(0)
    noise = (1 - shrinkage) * rest + (shrinkage + MIN_NOISE) * trace / width
    factors = basis * np.sqrt(signal / (signal + noise))
    return factors, basis, noise / (1 - HOST.squared_norms(factors)) - noise + rest
