"""Ways to draw a hidden layer. Z holds the scaled anchors and T their targets."""

from typing import Any

import numpy as np
from scipy import linalg

from elmwood.backend import HOST
from elmwood.data.rows import block_slices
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
# So that the work stays in cache.
NODES_AT_A_TIME = 256


def data_nodes(
    Z: np.ndarray, T: np.ndarray, width: int, activation: str, rng: np.random.Generator
) -> Layer:
    """Each node separates two nearby rows a and b with unlike targets.

    Its argument rises by about 2 from a to b, and is zero at a random point between them.
    An RBF node is centred on a.
    """
    if not (Z[:PARTNERS] != Z[0]).any():
        return random_nodes(Z, T, width, activation, rng)
    reach = typical(squared_distances(Z[:128], Z[:PARTNERS]))
    near = NEAREST**2 * reach
    weights, bias = np.empty((Z.shape[1], width)), np.empty(width)
    for part in block_slices(width, NODES_AT_A_TIME):
        first = np.arange(*part.indices(width))
        start, count = Z[first % len(Z)], len(first)
        step = Z[_draw_partners(start, T[first % len(Z)], Z, T, near, rng)] - start
        position = rng.random(count)
        if activation == "rbf":
            # Rows are reused when nodes outnumber them, and equal centres would add nothing.
            weights[:, part] = (start + (position * (first >= len(Z)))[:, None] * step).T
            continue
        squared_length = HOST.squared_norms(step)
        tilt = Z[rng.integers(len(Z), size=count)] - start
        tilt *= (rng.normal(0, TILT, count) * np.sqrt(squared_length) / _lengths(tilt))[:, None]
        normal = step + tilt
        normal *= (2 / np.sqrt(squared_length + near) / _lengths(normal))[:, None]
        weights[:, part] = normal.T
        bias[part] = -np.einsum("ij,ij->i", start + position[:, None] * step, normal)
    if activation == "rbf":
        return _gaussians(weights.T, np.full(width, 1 / reach))
    return Layer(weights, bias, activation)


def _draw_partners(
    rows: np.ndarray,
    targets: np.ndarray,
    Z: np.ndarray,
    T: np.ndarray,
    near: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each row an anchor, with odds of target distance / input distance⁴."""
    distances = squared_distances(rows, Z[:PARTNERS])
    unlike = np.sqrt(squared_distances(targets, T[:PARTNERS]))
    odds = (unlike + 1e-9) / np.square(distances / near + 1)
    odds[distances == 0] *= 1e-30
    running = odds.cumsum(axis=1)
    return (running < rng.random((len(rows), 1)) * running[:, -1:]).sum(axis=1)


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


def squared_distances(A: Any, B: Any) -> np.ndarray:
    """Between all rows of A and of B, dense or sparse; zero where rounding hides the difference."""
    lengths = HOST.squared_norms(A)[:, None] + HOST.squared_norms(B)
    distances = lengths + HOST.project(-2 * A, B.T, np.zeros(B.shape[0]))
    distances[distances <= 1e-12 * lengths] = 0
    return distances
