"""Ways to draw a hidden layer. Z holds the scaled anchors, dense or CSR, and T their targets."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, sparse

from elmwood.backend import HOST, Backend, NumpyBackend
from elmwood.data.rows import CACHED_VALUES, block_slices
from elmwood.features.layers import Layer
from elmwood.preprocessing.scaling import Scaler, typical, typical_deviation

# A node's second row is picked among this many anchors.
PARTNERS = 512
# Rows nearer than this share of the typical distance count as that near, or in few dimensions
# every node would be a sharp step between neighbours.
NEAREST = 0.3
# Each direction leans about this much toward a third row. Neighbours on a grid differ in one
# column, and nodes along the axes alone could not fit XOR.
TILT = 0.5
# So that the work stays in cache.
NODES_AT_A_TIME = 256
# A squared distance below this share of a row's squared length may be rounding alone.
ROUNDING = {"float32": 1e-5, "float64": 2e-12}
SINGLE = NumpyBackend(np.float32)


def data_nodes(
    Z: Any, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Each node separates two nearby rows a and b with unlike targets.

    Its argument rises by about 2 from a to b, and is zero at a random point between them.
    An RBF node is centred on a.
    """
    (n_rows, n_inputs), partners = Z.shape, Z[:PARTNERS]
    if not (partners[1:] != partners[:-1]).sum():
        return random_nodes(Z, T, width, activation, rng)
    distances = squared_distances(Z[:128], Z[:128])
    reach, middle = typical(distances), distances.sum(axis=1).argmin()
    near = NEAREST**2 * reach
    first = np.arange(width) % n_rows
    odds = _partner_odds(Z, T, width, middle, near**0.5)
    second, position = _draw_columns(odds, first, rng), rng.random(width)
    if activation == "rbf":
        # Rows are reused when nodes outnumber them, and equal centres would add nothing.
        position[:n_rows] = 0
        centers = HOST.asarray(Z[first] + position[:, None] * (Z[second] - Z[first]))
        return _gaussians(centers, np.full(width, 1 / reach))
    third, lean = rng.integers(n_rows, size=width), rng.normal(0, TILT, width)

    def nodes(part: slice) -> tuple[Any, np.ndarray]:
        start, step, normal = (Z[rows[part]] for rows in (first, second, third))
        step -= start
        normal -= start
        squared_length = HOST.squared_norms(step)
        normal *= (lean[part] * np.sqrt(squared_length) / _lengths(normal))[:, None]
        normal += step
        normal *= (2 / np.sqrt(squared_length + near) / _lengths(normal))[:, None]
        return normal.T, -_dots(start, normal) - position[part] * _dots(step, normal)

    if sparse.issparse(Z):
        weights, bias = nodes(slice(None))
        return Layer(weights.toarray(order="C"), bias, activation)
    weights, bias = np.empty((n_inputs, width)), np.empty(width)
    for part in block_slices(width, max(16, CACHED_VALUES // 8 // n_inputs)):
        weights[:, part], bias[part] = nodes(part)
    return Layer(weights, bias, activation)


def _partner_odds(Z: Any, T: np.ndarray, count: int, middle: int, near: float) -> np.ndarray:
    """Target distance / (1 + (input distance / near)²)², from `count` anchors to the partners."""
    odds = np.sqrt(_rough_distances(T, count, middle, 1))
    odds += 1e-9
    apart = _rough_distances(Z, count, middle, near)
    apart += 1
    odds /= np.square(apart, out=apart)
    # No node separates equal rows. Rough distances cannot tell those from close ones, which count.
    places = _dots(Z[: max(count, PARTNERS)], np.random.default_rng(0).random(Z.shape[1]))
    places = SINGLE.asarray(((places - places[middle]) / near).clip(-1e30, 1e30))
    odds *= places[:count, None] != places[:PARTNERS]
    return odds


def _rough_distances(rows: Any, count: int, middle: int, unit: float) -> np.ndarray:
    """Squared, and in float32, which serves once they are safe from offsets and overflow."""
    scaler = Scaler(HOST.asarray(rows[[middle]])[0], np.full(rows.shape[1], 1 / unit), limit=1e6)
    partners, rows = scaler(rows[:PARTNERS], SINGLE), rows[:count]
    parts = block_slices(rows.shape[0], NODES_AT_A_TIME)
    return np.vstack([squared_distances(scaler(rows[p], SINGLE), partners, SINGLE) for p in parts])


def _draw_columns(odds: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of these rows of `odds` a column, in proportion to its entry."""
    # Divided by exponential draws, each of the odds is the largest with just its own chance.
    # The rows read overlapping runs of one series of draws.
    draws = SINGLE.asarray(1 / rng.exponential(size=16 * odds.shape[1] + 256))
    runs = sliding_window_view(draws, odds.shape[1])
    chosen = rng.integers(len(runs), size=len(rows))
    parts = block_slices(len(rows), NODES_AT_A_TIME)
    return np.concatenate([(odds[rows[p]] * runs[chosen[p]]).argmax(axis=1) for p in parts])


def random_nodes(
    Z: Any, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Gaussian directions sized to the data, each with its threshold at a row."""
    Z = HOST.asarray(Z)
    radius = typical_deviation(Z) * Z.shape[1] ** 0.5
    # A column that never varied must not start to matter at prediction.
    directions = rng.standard_normal((width, Z.shape[1])) * Z.any(axis=0)
    rows = Z[np.arange(width) % len(Z)]
    if activation == "rbf":
        centers = rows + directions * (0.5 * radius / Z.shape[1] ** 0.5)
        return _gaussians(centers, np.full(width, 0.5 / radius**2))
    directions /= radius
    bias = rng.normal(0, 0.3, width) - np.einsum("ij,ij->i", rows, directions)
    return Layer(np.ascontiguousarray(directions.T), bias, activation)


def uniform_nodes(
    Z: Any, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """The papers' nodes: weights, biases and centres U(−1, 1); RBF impact factors U(0, 1)."""
    weights = rng.uniform(-1, 1, (Z.shape[1], width))
    if activation == "rbf":
        return _gaussians(weights.T, rng.random(width))
    return Layer(weights, rng.uniform(-1, 1, width), activation)


NODES = {"data": data_nodes, "random": random_nodes, "uniform": uniform_nodes}


def orthogonal_nodes(n_inputs: int, width: int, activation: str, rng: np.random.Generator) -> Layer:
    """An autoencoder's nodes: W has orthonormal columns or rows, and b has unit length."""
    gaussian = rng.standard_normal((max(n_inputs, width), min(n_inputs, width)))
    if len(gaussian) >= 4 * gaussian.shape[1]:  # So well conditioned that a quicker way is exact.
        basis = HOST.solve_lower(HOST.cholesky(HOST.gram(gaussian), 0), gaussian.T).T
    else:
        basis = linalg.qr(gaussian, mode="economic", check_finite=False)[0]
    bias = rng.standard_normal(width)
    weights = np.ascontiguousarray(basis if n_inputs >= width else basis.T)
    return Layer(weights, bias / np.sqrt(np.square(bias).sum()), activation)


def _gaussians(centers: np.ndarray, sharpness: np.ndarray) -> Layer:
    """exp(−γ ‖x − c‖²) = exp(2γ x·c − γ ‖c‖² − γ ‖x‖²)."""
    weights = np.ascontiguousarray(2 * sharpness * centers.T)
    return Layer(weights, -sharpness * HOST.squared_norms(centers), "rbf", sharpness)


def _dots(rows: Any, others: Any) -> np.ndarray:
    """Of each row with its own among `others`, or with one vector."""
    return (rows * others).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, others)


def _lengths(vectors: Any) -> np.ndarray:
    """Safe to divide by."""
    squares = HOST.squared_norms(vectors)
    return np.sqrt(np.where(squares > 0, squares, 1))


def squared_distances(A: Any, B: Any, backend: Backend = HOST) -> np.ndarray:
    """Between all rows of A and of B, dense or sparse; zero where rounding hides the difference."""
    lengths = backend.squared_norms(A)[:, None]
    distances = backend.project(-2 * A, B.T, backend.squared_norms(B))
    distances += lengths
    distances *= distances > ROUNDING[backend.dtype.name] * lengths
    return distances
