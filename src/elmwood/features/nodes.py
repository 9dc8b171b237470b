"""Ways to draw a hidden layer. Z holds the scaled anchors and T their targets."""

import numpy as np
from scipy import linalg

from elmwood.backend import HOST
from elmwood.features.layers import Layer
from elmwood.features.scaling import typical, typical_deviation

# A node's second row is picked among this many anchors.
PARTNERS = 512
# Rows nearer than this share of the typical distance count as that near, or in few dimensions
# every node would be a sharp step between neighbours.
NEAREST = 0.3
# Each direction leans about this much toward a third row. Neighbours on a grid differ in one
# column, and nodes along the axes alone could not fit XOR.
TILT = 0.5


def data_nodes(
    Z: np.ndarray, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Each node separates two nearby rows a and b with unlike targets.

    Its argument rises by about 2 from a to b, and is zero at a random point between them.
    An RBF node is centred near a.
    """
    distances = _squared_distances(Z, Z[:PARTNERS])
    if not distances.any():
        return random_nodes(Z, T, width, activation, rng)
    reach = typical(distances[:128])
    near = NEAREST**2 * reach
    unlike = np.sqrt(_squared_distances(T, T[:PARTNERS]))
    odds = (unlike + 1e-9 * typical(unlike[:128])) / np.square((distances + near) / reach)
    odds[distances == 0] *= 1e-30
    first = np.arange(width) % len(Z)
    start, step = Z[first], Z[_draw_columns(odds, first, rng)]
    step -= start
    position = rng.random(width)
    if activation == "rbf":
        # Rows are reused when nodes outnumber them, and equal centres would add nothing.
        position[: len(Z)] = 0
        return _gaussians(start + position[:, None] * step, np.full(width, 1 / reach))
    squared_length = HOST.squared_norms(step)
    tilt = Z[rng.integers(len(Z), size=width)]
    tilt -= start
    tilt *= (rng.normal(0, TILT, width) * np.sqrt(squared_length) / _lengths(tilt))[:, None]
    weights = np.add(tilt, step, out=tilt)
    weights *= (2 / np.sqrt(squared_length + near) / _lengths(weights))[:, None]
    bias = -np.einsum("ij,ij->i", start, weights) - position * np.einsum("ij,ij->i", step, weights)
    return Layer(np.ascontiguousarray(weights.T), bias, activation)


def random_nodes(
    Z: np.ndarray, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Gaussian directions sized to the data, each with its threshold at a row."""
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
    Z: np.ndarray, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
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
    basis = linalg.qr(gaussian, mode="economic", check_finite=False)[0]
    bias = rng.standard_normal(width)
    weights = np.ascontiguousarray(basis if n_inputs >= width else basis.T)
    return Layer(weights, bias / np.sqrt(np.square(bias).sum()), activation)


def _gaussians(centers: np.ndarray, sharpness: np.ndarray) -> Layer:
    """exp(−γ ‖x − c‖²) = exp(2γ x·c − γ ‖c‖² − γ ‖x‖²)."""
    weights = np.ascontiguousarray(2 * sharpness * centers.T)
    return Layer(weights, -sharpness * HOST.squared_norms(centers), "rbf", sharpness)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    """Safe to divide by."""
    squares = HOST.squared_norms(vectors)
    return np.sqrt(np.where(squares > 0, squares, 1))


def _squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Between all rows of A and of B; zero where rounding hides the difference."""
    lengths = HOST.squared_norms(A)[:, None] + HOST.squared_norms(B)
    distances = lengths - 2 * HOST.matmul(A, B.T)
    distances[distances <= 1e-12 * lengths] = 0
    return distances


def _draw_columns(odds: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of `rows`, a column drawn in proportion to that row of `odds`."""
    running = np.cumsum(odds / odds.sum(axis=1, keepdims=True))
    drawn = np.searchsorted(running, rows + rng.random(len(rows))) - rows * odds.shape[1]
    return drawn.clip(0, odds.shape[1] - 1)
