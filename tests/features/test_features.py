import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit

from elmwood.backend import HOST, select
from elmwood.features.layers import Layer
from elmwood.features.nodes import data_nodes, orthogonal_nodes, uniform_nodes

FORMULAS = {"tanh": np.tanh, "sigmoid": expit, "relu": lambda z: np.maximum(z, 0), "sine": np.sin}


@pytest.mark.parametrize("activation", FORMULAS)
def test_additive_nodes(device, rng, activation):
    X, W, b = rng.normal(0, 5, (9, 3)), rng.normal(size=(3, 4)), rng.normal(size=4)
    backend = select(device, "float64")
    H = Layer(W, b, activation).to_backend(backend)(backend.asarray(X), backend)
    assert_allclose(backend.to_numpy(H), FORMULAS[activation](X @ W + b), atol=1e-14)


def test_rbf_nodes(rng):
    X = rng.normal(size=(9, 3))
    layer = uniform_nodes(X, X, 5, "rbf", rng).scaled(2)
    centers = (layer.weights / (2 * layer.curvature)).T
    assert np.abs(centers).max() < 1
    assert_allclose(layer(X, HOST), np.exp(-layer.curvature * cdist(X, centers, "sqeuclidean")))


def test_data_nodes_separate_rows_with_different_targets(rng):
    Z = np.array([[0.0, 0], [0, 1], [5, 0], [5, 1]])
    signs = np.sign(data_nodes(Z, np.eye(2)[[0, 0, 1, 1]], 50, "tanh", rng).argument(Z, HOST))
    assert (np.ptp(signs, axis=0) == 2).all()
    assert (signs[0] == signs[1]).mean() > 0.8


@pytest.mark.parametrize(("n_inputs", "width"), [(9, 4), (4, 9), (5, 5), (30, 4), (3, 20)])
def test_autoencoder_nodes_are_orthonormal(rng, n_inputs, width):
    layer = orthogonal_nodes(n_inputs, width, "tanh", rng)
    assert_allclose(np.linalg.svd(layer.weights, compute_uv=False), 1)
    assert_allclose(np.linalg.norm(layer.bias), 1)
