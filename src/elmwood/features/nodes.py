"""Ways to draw a hidden layer.

Z is a subsample of the scaled training rows, dense or CSR, and T holds its targets.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, sparse

from elmwood.backend import HOST, Backend, NumpyBackend
from elmwood.data.rows import CACHED_VALUES, block_slices
from elmwood.features.layers import Layer
from elmwood.preprocessing.scaling import Scaler, positive_median, robust_deviation

# A node's second row, its partner, is drawn from this many candidates.
N_PARTNERS = 512
# Distances count as at least this share of the median distance. Otherwise, in few dimensions,
# every node would be a sharp step between neighbours.
MIN_DISTANCE = 0.3
# Each direction is tilted about this much toward a third row. Neighbours on a grid differ in one
# column, and nodes along the axes alone could not fit XOR.
TILT = 0.5
# Partners are drawn for this many nodes at a time, so that the work stays in cache.
NODES_AT_A_TIME = 256
# A squared distance below this share of a row's squared norm may be rounding error alone.
ROUNDING = {"float32": 1e-5, "float64": 2e-12}
FLOAT32 = NumpyBackend(np.float32)


def data_nodes(
    Z: Any, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Draw nodes that each separate two nearby rows a and b with different targets.

    A node's pre-activation rises by about 2 from a to b, and is zero at a random point between
    them. An RBF node is centred on a.
    """
    n_rows, n_inputs = Z.shape
    partners = Z[:N_PARTNERS]
    if not (partners[1:] != partners[:-1]).sum():  # All rows are equal.
        return random_nodes(Z, T, width, activation, rng)
    distances = squared_distances(Z[:128], Z[:128])
    median_square, medoid = positive_median(distances), distances.sum(axis=1).argmin()
    min_square = MIN_DISTANCE**2 * median_square
    first = np.arange(width) % n_rows
    second = _draw_columns(_partner_odds(Z, T, width, medoid, min_square**0.5), first, rng)
    position = rng.random(width)
    if activation == "rbf":
        # Only reused rows are moved toward their partners, since equal centres would add nothing.
        position[:n_rows] = 0
        centers = HOST.asarray(Z[first] + position[:, None] * (Z[second] - Z[first]))
        return _rbf_layer(centers, np.full(width, 1 / median_square))
    third, tilt = rng.integers(n_rows, size=width), rng.normal(0, TILT, width)

    def weights_and_bias(part: slice) -> tuple[Any, np.ndarray]:
        start, step, normal = (Z[rows[part]] for rows in (first, second, third))
        step -= start
        normal -= start
        squared_length = HOST.squared_norms(step)
        normal *= (tilt[part] * np.sqrt(squared_length) / _nonzero_norms(normal))[:, None]
        normal += step
        normal *= (2 / np.sqrt(squared_length + min_square) / _nonzero_norms(normal))[:, None]
        return normal.T, -_dots(start, normal) - position[part] * _dots(step, normal)

    if sparse.issparse(Z):
        weights, bias = weights_and_bias(slice(None))
        return Layer(weights.toarray(order="C"), bias, activation)
    weights, bias = np.empty((n_inputs, width)), np.empty(width)
    for part in block_slices(width, max(16, CACHED_VALUES // 8 // n_inputs)):
        weights[:, part], bias[part] = weights_and_bias(part)
    return Layer(weights, bias, activation)


def _partner_odds(Z: Any, T: np.ndarray, count: int, medoid: int, unit: float) -> np.ndarray:
    """The odds that each of the first `count` rows is paired with each candidate partner:

    target distance / (1 + (input distance / unit)²)²
    """
    odds = np.sqrt(_float32_squared_distances(T, count, medoid, 1))
    odds += 1e-9
    divisor = _float32_squared_distances(Z, count, medoid, unit)
    divisor += 1
    odds /= np.square(divisor, out=divisor)
    # No node can separate equal rows. Float32 distances cannot tell equal rows from close ones,
    # but a random projection can.
    keys = _dots(Z[: max(count, N_PARTNERS)], np.random.default_rng(0).random(Z.shape[1]))
    keys = FLOAT32.asarray(((keys - keys[medoid]) / unit).clip(-1e30, 1e30))
    odds *= keys[:count, None] != keys[:N_PARTNERS]
    return odds


def _float32_squared_distances(rows: Any, count: int, medoid: int, unit: float) -> np.ndarray:
    """From the first `count` rows to the partners. Centring and scaling keep float32 accurate."""
    scaler = Scaler(HOST.asarray(rows[[medoid]])[0], np.full(rows.shape[1], 1 / unit), limit=1e6)
    partners, rows = scaler(rows[:N_PARTNERS], FLOAT32), rows[:count]
    parts = block_slices(rows.shape[0], NODES_AT_A_TIME)
    return np.vstack(
        [squared_distances(scaler(rows[p], FLOAT32), partners, FLOAT32) for p in parts]
    )


def _draw_columns(odds: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a column for each of these rows of `odds`, in proportion to its entry."""
    # The Gumbel-max trick: the argmax of odds / Exp(1) is such a draw. To save random numbers,
    # the rows read overlapping windows of one series.
    draws = FLOAT32.asarray(1 / rng.exponential(size=16 * odds.shape[1] + 256))
    windows = sliding_window_view(draws, odds.shape[1])
    chosen = rng.integers(len(windows), size=len(rows))
    parts = block_slices(len(rows), NODES_AT_A_TIME)
    return np.concatenate([(odds[rows[p]] * windows[chosen[p]]).argmax(axis=1) for p in parts])


def random_nodes(
    Z: Any, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Draw Gaussian weights scaled to the data, with each node's threshold near a row."""
    Z = HOST.asarray(Z)
    radius = robust_deviation(Z) * Z.shape[1] ** 0.5
    # A column that never varied must not start to matter at prediction.
    directions = rng.standard_normal((width, Z.shape[1])) * Z.any(axis=0)
    rows = Z[np.arange(width) % len(Z)]
    if activation == "rbf":
        centers = rows + directions * (0.5 * radius / Z.shape[1] ** 0.5)
        return _rbf_layer(centers, np.full(width, 0.5 / radius**2))
    directions /= radius
    bias = rng.normal(0, 0.3, width) - np.einsum("ij,ij->i", rows, directions)
    return Layer(np.ascontiguousarray(directions.T), bias, activation)


def uniform_nodes(
    Z: Any, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """The papers' nodes: weights, biases and centres U(−1, 1); RBF gammas U(0, 1)."""
    weights = rng.uniform(-1, 1, (Z.shape[1], width))
    if activation == "rbf":
        return _rbf_layer(weights.T, rng.random(width))
    return Layer(weights, rng.uniform(-1, 1, width), activation)


NODES = {"data": data_nodes, "random": random_nodes, "uniform": uniform_nodes}


def orthogonal_nodes(n_inputs: int, width: int, activation: str, rng: np.random.Generator) -> Layer:
    """An autoencoder's nodes: W has orthonormal columns or rows, and b has unit length."""
    gaussian = rng.standard_normal((max(n_inputs, width), min(n_inputs, width)))
    if len(gaussian) >= 4 * gaussian.shape[1]:  # Well conditioned, so Cholesky QR is exact.
        basis = HOST.solve_lower(HOST.cholesky(HOST.gram(gaussian), 0), gaussian.T).T
    else:
        basis = linalg.qr(gaussian, mode="economic", check_finite=False)[0]
    bias = rng.standard_normal(width)
    weights = np.ascontiguousarray(basis if n_inputs >= width else basis.T)
    return Layer(weights, bias / np.sqrt(np.square(bias).sum()), activation)


def _rbf_layer(centers: np.ndarray, gamma: np.ndarray) -> Layer:
    """exp(−γ ‖x − c‖²) = exp(2γ x·c − γ ‖c‖² − γ ‖x‖²)."""
    weights = np.ascontiguousarray(2 * gamma * centers.T)
    return Layer(weights, -gamma * HOST.squared_norms(centers), "rbf", gamma)


def _dots(rows: Any, others: Any) -> np.ndarray:
    """The dot product of each row with the same row of `others`, or with one vector."""
    return (rows * others).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, others)


def _nonzero_norms(vectors: Any) -> np.ndarray:
    """The norm of each row, or 1 for a row of zeros."""
    squares = HOST.squared_norms(vectors)
    return np.sqrt(np.where(squares > 0, squares, 1))


def squared_distances(A: Any, B: Any, backend: Backend = HOST) -> np.ndarray:
    """Pairwise squared distances of dense or sparse rows. Those within rounding error become 0."""
    lengths = backend.squared_norms(A)[:, None]
    distances = backend.project(-2 * A, B.T, backend.squared_norms(B))
    distances += lengths
    distances *= distances > ROUNDING[backend.dtype.name] * lengths
    return distances
