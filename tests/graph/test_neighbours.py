"""The graph of nearest neighbours, on more rows than one cell or the whole graph may hold."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from elmwood.data.validation import check_rows
from elmwood.features.layers import FeatureMap, Layer
from elmwood.graph.neighbours import MAX_CELL_SIZE, distinct_inputs, neighbour_graph


def rows_of(X, weight=None):
    return check_rows(X, np.zeros((len(X), 1)), weight)


def test_a_large_graph_is_halved_along_its_longest_direction(rng):
    rows = rows_of(rng.normal(size=(MAX_CELL_SIZE + 2, 2)) * [1, 100])
    identity = FeatureMap((Layer(np.eye(2), np.zeros(2), "linear"),))
    cells = neighbour_graph(rows, rows, identity, 3, np.dtype(np.float32))
    assert [len(cell.index) for cell in cells] == [len(rows) // 2] * 2
    assert all(abs(np.sign(rows.X[cell.index, 1]).mean()) > 0.95 for cell in cells)


def test_the_sample_of_distinct_rows_ignores_their_order_and_counts_their_copies(rng):
    copies = np.arange(100) % 3
    X = np.arange(100.0)[:, None]
    repeated = rng.permutation(X.repeat(copies, axis=0))
    index, shares = distinct_inputs(rows_of(X, copies), 20)
    assert len(index) == 20
    assert_allclose(shares, copies[index] / copies[index].sum())
    other_index, other_shares = distinct_inputs(rows_of(repeated), 20)
    assert_array_equal(repeated[other_index], X[index])
    assert_allclose(other_shares, shares)
