"""The sparse graph of nearest neighbours, and the penalty HᵀΛH from its Laplacian Λ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from elmwood.backend import HOST, Array, Backend, NumpyBackend
from elmwood.data.duplicates import group_by
from elmwood.data.hashing import hash_rows
from elmwood.data.moments import MomentAccumulator
from elmwood.data.rows import Rows, block_slices
from elmwood.features.layers import FeatureMap, Layer

# If there are more distinct rows, the graph holds a sample of them.
MAX_VERTICES = 2**17
# Neighbours are sought only within cells of this size, so that the time is linear in the rows.
MAX_CELL_SIZE = 8192
# Distances are measured in this many principal components.
N_COMPONENTS = 50


@dataclass(frozen=True)
class Cell:
    """A part of the graph that no edge leaves."""

    index: np.ndarray  # the position of one row for each vertex
    shares: np.ndarray  # each vertex's share of the weight of the whole graph
    laplacian: sparse.csr_array  # Λ / N, where N is the total weight


def neighbour_graph(
    rows: Rows, subsample: Rows, inputs: FeatureMap, n_neighbors: int, dtype: np.dtype
) -> list[Cell]:
    """Join each row to its nearest neighbours after `inputs`. Duplicates share one vertex."""
    index, shares = distinct_inputs(rows, MAX_VERTICES)
    host = NumpyBackend(dtype)  # On the host, every device finds the same neighbours.
    projection = _with_pca(inputs, subsample, host).to_backend(host)
    parts = block_slices(len(index), projection.block_rows(host))
    points = np.concatenate([projection(rows.X[index[part]], host) for part in parts])
    return [
        Cell(index[cell], shares[cell], _laplacian(points[cell], shares[cell], n_neighbors))
        for cell in _split_into_cells(points, np.arange(len(index)))
    ]


def laplacian_penalty(
    graph: list[Cell],
    rows: Rows,
    hidden: Callable[[Rows], Array],
    backend: Backend,
    progress: str | None,
    moments: MomentAccumulator | None = None,
) -> np.ndarray:
    """HᵀΛH / N = Σ over the edges of wᵢⱼ (hᵢ − hⱼ)ᵀ(hᵢ − hⱼ) / N, where `hidden` computes H.

    If `moments` is given, H is added to it in the same pass.
    """
    block_rows, penalty = backend.block_rows(rows.X.shape[1]), np.zeros(())
    for position in block_slices(len(graph), 1, progress):
        (cell,) = graph[position]
        blocks = (rows[cell.index[part]] for part in block_slices(len(cell.index), block_rows))
        H = np.concatenate([backend.to_numpy(hidden(block)) for block in blocks])
        centred = H - H[0]  # Λ ignores an offset, but rounding does not.
        LH = cell.laplacian.astype(H.dtype) @ centred
        HtLH = backend.matmul(backend.asarray(centred).T, backend.asarray(LH))
        penalty = penalty + backend.to_float64(HtLH)
        if moments is not None:
            moments.add(backend.asarray(H), np.zeros((len(H), 1)), cell.shares)
    return (penalty + penalty.T) / 2


def graph_bytes(width: float, itemsize: int, n_rows: float, n_neighbors: int) -> float:
    """An estimate of the peak memory of `neighbour_graph` and `laplacian_penalty`."""
    cell_size = min(n_rows, MAX_CELL_SIZE)
    per_vertex = 16 * N_COMPONENTS + 48 * min(n_neighbors, cell_size)
    return min(n_rows, MAX_VERTICES) * per_vertex + 4 * itemsize * cell_size * width + 24 * width**2


def distinct_inputs(rows: Rows, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The position of one row for each distinct X, and its share of their total weight.

    They are sorted by hash, so the first `limit` are a sample that ignores the order of the rows.
    """
    hashes = hash_rows(rows.X)
    groups = group_by(hashes)
    weight = np.bincount(groups.of_row, rows.weight)
    order = np.argsort(hashes[groups.first_row])
    kept = order[weight[order] > 0][:limit]
    return groups.first_row[kept], weight[kept] / weight[kept].sum()


def _with_pca(inputs: FeatureMap, subsample: Rows, host: NumpyBackend) -> FeatureMap:
    if inputs.width <= N_COMPONENTS:
        return inputs
    X = inputs.transform(subsample.X[:2048], host)
    mean = X.mean(axis=0)
    _, _, components = randomized_svd(X - mean, N_COMPONENTS, n_iter=2, random_state=0)
    weights = HOST.asarray(components.T)
    return inputs.then(Layer(weights, -HOST.matmul(mean[None], weights)[0], "linear"))


def _split_into_cells(points: np.ndarray, members: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the points along their first principal component, until the parts are small enough."""
    if len(members) <= MAX_CELL_SIZE:
        yield members
        return
    centred = HOST.asarray(points[members])
    centred -= centred.mean(axis=0)
    _, eigenvectors = HOST.eigh(HOST.gram(centred))
    position = HOST.matmul(centred, eigenvectors[:, -1:])[:, 0]
    for half in np.array_split(members[np.argsort(position, kind="stable")], 2):
        yield from _split_into_cells(points, half)


def _laplacian(points: np.ndarray, shares: np.ndarray, n_neighbors: int) -> sparse.csr_array:
    """The Laplacian of (A + Aᵀ) / 2, where Aᵢⱼ = shareᵢ exp(−2 dᵢⱼ² / σᵢσⱼ) for neighbours j of i.

    σ is a point's distance to its last neighbour, so dense and sparse regions are joined alike.
    """
    n_points, n_neighbors = len(points), min(n_neighbors, len(points) - 1)
    if not n_neighbors:
        return sparse.csr_array((1, 1))
    search = NearestNeighbors(n_neighbors=n_neighbors, algorithm="brute")
    distances, neighbours = search.fit(points - points[0]).kneighbors()
    sigma = distances[:, -1]
    bandwidth = sigma[:, None] * sigma[neighbours]
    weights = shares[:, None] * np.exp(
        -2 * distances**2 / np.where(bandwidth > 0, bandwidth, np.inf)
    )
    edges = np.arange(n_points).repeat(n_neighbors), neighbours.ravel()
    A = sparse.csr_array((weights.ravel(), edges), shape=(n_points, n_points))
    return sparse.csr_array(csgraph.laplacian((A + A.T) / 2))
