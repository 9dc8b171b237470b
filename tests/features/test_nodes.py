import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from elmwood import ELMRegressor
from elmwood.features.nodes import NODES, _draw_columns, _partner_odds, data_nodes


@pytest.mark.parametrize("activation", ["tanh", "rbf"])
@pytest.mark.parametrize("weights", NODES)
def test_a_sparse_subsample_gives_the_nodes_of_a_dense_one(rng, weights, activation):
    Z, T = sparse.random_array((60, 900), density=0.005, format="csr", rng=rng), rng.random((60, 1))
    expected, actual = (
        NODES[weights](inputs, T, 80, activation, np.random.default_rng(0))
        for inputs in (Z.toarray(), Z)
    )
    assert_allclose(actual.weights, expected.weights, atol=1e-12)
    assert_allclose(actual.bias, expected.bias, atol=1e-12)


def test_wide_sparse_rows_are_not_made_dense(rng):
    X = sparse.random_array((1000, 20_000), density=1e-3, format="csr", rng=rng)
    tracemalloc.start()
    try:
        ELMRegressor(20, random_state=0).fit(X, X.sum(axis=1))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 4


def test_close_rows_may_be_partners_and_equal_ones_may_not(rng):
    Z, T = rng.normal(size=(40, 3)), rng.normal(size=(40, 1))
    Z[1], Z[2] = Z[0], Z[0] + 1e-4
    distances = cdist(Z[:30], Z)
    expected = cdist(T[:30], T) / (1 + (distances / 0.5) ** 2) ** 2 * (distances > 0)
    assert_allclose(_partner_odds(Z, T, 30, 9, 0.5), expected, 1e-3, 1e-3)


def test_partners_are_drawn_with_their_odds(rng):
    odds = np.array([[1.0, 0, 0, 0], [0, 1, 3, 1]])
    drawn = np.ravel([_draw_columns(odds, np.ones(100, int), rng) for _ in range(200)])
    assert_allclose(np.bincount(drawn) / len(drawn), [0, 0.2, 0.6, 0.2], atol=0.02)


@pytest.mark.parametrize(("offset", "unit"), [(3e3, 1), (0, 1e-60), (0, 1e60)])
def test_nodes_follow_inputs_that_float32_cannot_hold(rng, offset, unit):
    Z, T = rng.normal(size=(300, 4)), rng.normal(size=(300, 1))
    Z[0] = 1e9
    expected, actual = (
        data_nodes(inputs, T, 400, "tanh", np.random.default_rng(0)).weights
        for inputs in (Z, (Z + offset) * unit)
    )
    assert_allclose(actual * unit, expected, atol=1e-6)
