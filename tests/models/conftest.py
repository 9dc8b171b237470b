"""The graph, written naively."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist


@pytest.fixture
def laplacian():
    def of(X, n_neighbors):
        distances = cdist(X, X)
        reach = np.sort(distances, axis=1)[:, [n_neighbors]]
        heat = np.exp(-2 * distances**2 / (reach * reach.T)) * (distances <= reach)
        edges = (heat + heat.T) / 2
        return np.diag(edges.sum(axis=1)) - edges

    return of
