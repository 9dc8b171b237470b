"""The sparse graph of nearest neighbours, and how much features vary along its edges."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from elmwood.backend import HOST, Array, Backend, NumpyBackend
from elmwood.data.hashing import hash_rows
from elmwood.data.moments import MomentAccumulator
from elmwood.data.rows import Rows, block_slices
from elmwood.features.layers import FeatureMap, Layer

# Of more distinct rows than this, the graph holds a sample.
MAX_VERTICES = 2**17
# Neighbours are sought within cells of at most this many rows, so the time is linear in the rows.
CELL_ROWS = 8192
# Distances are measured in this many principal directions.
DIRECTIONS = 50


@dataclass(frozen=True)
class Cell:
    """A part of the graph that no edge leaves."""

    index: np.ndarray  # of one row for each vertex
    shares: np.ndarray  # of each vertex in the weight of the whole graph
    laplacian: sparse.csr_array  # Λ / N, with N the total weight


def neighbour_graph(
    rows: Rows, subsample: Rows, inputs: FeatureMap, n_neighbors: int, dtype: np.dtype
) -> list[Cell]:
    """Rows with equal inputs are one vertex, which has their summed weight."""
    index, shares = distinct_inputs(rows, MAX_VERTICES)
    host = NumpyBackend(dtype)  # So that every device finds the same neighbours.
    projection = _principal(inputs, subsample, host).to_backend(host)
    parts = block_slices(len(index), projection.block_rows(host))
    points = np.concatenate([projection(rows.X[index[part]], host) for part in parts])
    return [
        Cell(index[cell], shares[cell], _laplacian(points[cell], shares[cell], n_neighbors))
        for cell in _cells(points, np.arange(len(index)))
    ]


def roughness(
    graph: list[Cell],
    rows: Rows,
    hidden: Callable[[Rows], Array],
    backend: Backend,
    progress: str | None,
    total: MomentAccumulator | None = None,
) -> np.ndarray:
    """HᵀΛH / N = Σ over edges of w (hᵢ − hⱼ)ᵀ(hᵢ − hⱼ) / N. `total` gets the moments of H."""
    size, product = backend.block_rows(rows.X.shape[1]), np.zeros(())
    for number in block_slices(len(graph), 1, progress):
        (cell,) = graph[number]
        blocks = (rows[cell.index[part]] for part in block_slices(len(cell.index), size))
        H = np.concatenate([backend.to_numpy(hidden(block)) for block in blocks])
        centred = H - H[0]  # Λ ignores an offset, but rounding does not.
        differences = cell.laplacian.astype(H.dtype) @ centred
        part = backend.matmul(backend.asarray(centred).T, backend.asarray(differences))
        product = product + backend.to_float64(part)
        if total is not None:
            total.add(backend.asarray(H), np.zeros((len(H), 1)), cell.shares)
    return (product + product.T) / 2


def graph_bytes(width: float, itemsize: int, n_rows: float, n_neighbors: int) -> float:
    """An estimate of the peak memory of `neighbour_graph` and `roughness`."""
    cell = min(n_rows, CELL_ROWS)
    vertex = 16 * DIRECTIONS + 48 * min(n_neighbors, cell)
    return min(n_rows, MAX_VERTICES) * vertex + 4 * itemsize * cell * width + 24 * width**2


def distinct_inputs(rows: Rows, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each distinct input, and its share of their weight.

    They come in the order of a hash, so the first `limit` are a sample, whatever the rows' order.
    """
    _, first, vertex = np.unique(hash_rows(rows.X), return_index=True, return_inverse=True)
    weight = np.bincount(vertex, rows.weight)
    kept = np.flatnonzero(weight)[:limit]
    return first[kept], weight[kept] / weight[kept].sum()


def _principal(inputs: FeatureMap, subsample: Rows, host: NumpyBackend) -> FeatureMap:
    if inputs.width <= DIRECTIONS:
        return inputs
    Z = inputs.transform(subsample.X[:2048], host)
    mean = Z.mean(axis=0)
    directions = HOST.asarray(randomized_svd(Z - mean, DIRECTIONS, n_iter=2, random_state=0)[2].T)
    return inputs.then(Layer(directions, -HOST.matmul(mean[None], directions)[0], "linear"))


def _cells(points: np.ndarray, members: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the points across their longest direction, until the halves are small enough."""
    if len(members) <= CELL_ROWS:
        yield members
        return
    inside = HOST.asarray(points[members])
    inside -= inside.mean(axis=0)
    position = HOST.matmul(inside, HOST.eigh(HOST.gram(inside))[1][:, -1:])[:, 0]
    for half in np.array_split(members[np.argsort(position, kind="stable")], 2):
        yield from _cells(points, half)


def _laplacian(points: np.ndarray, shares: np.ndarray, n_neighbors: int) -> sparse.csr_array:
    """D − (A + Aᵀ) / 2, where Aᵢⱼ = shareᵢ exp(−2 dᵢⱼ² / σᵢσⱼ) for each neighbour j of i.

    σ is a point's distance to its last neighbour, so dense and thin regions are joined alike.
    """
    n_points, count = len(points), min(n_neighbors, len(points) - 1)
    if not count:
        return sparse.csr_array((1, 1))
    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    distances, neighbours = search.fit(points - points[0]).kneighbors()
    widths = distances[:, -1:] * distances[neighbours, -1]
    heat = np.exp(-2 * np.square(distances) / np.where(widths > 0, widths, np.inf))
    starts = np.arange(n_points + 1) * count
    parts = (shares[:, None] * heat).ravel(), neighbours.ravel(), starts
    edges = sparse.csr_array(parts, shape=(n_points, n_points))
    edges = (edges + edges.T) / 2
    return sparse.csr_array(sparse.diags_array(edges.sum(axis=1)) - edges)
