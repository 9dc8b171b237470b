import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from elmwood import ELMRegressor
from elmwood.data.hashing import project_rows
from elmwood.data.rows import Rows, column_extremes


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_passes_in_many_blocks_see_every_row(rng, convert):
    X, direction = rng.normal(size=(30_001, 50)), rng.normal(size=50)
    rows = Rows(convert(X), X[:, :1], rng.random(len(X)) < 0.5)
    with threadpool_limits(3):
        assert_allclose(project_rows(rows, direction, np.zeros(1), np.zeros(50)), X @ direction)
        low, high = column_extremes(rows, np.arange(50))
    assert_array_equal([low, high], [X[rows.weight].min(axis=0), X[rows.weight].max(axis=0)])


@pytest.mark.parametrize("n_rows", [300, 9000])
@pytest.mark.parametrize("extreme", [[1e308, -1e308], [1e308, 0]])
def test_a_row_whose_hash_overflows_is_harmless(rng, n_rows, extreme):
    X = rng.random((n_rows, 2)) * 1e-3
    y, X[0] = X.sum(axis=1), extreme
    assert ELMRegressor(30, random_state=0).fit(X, y).score(X[1:], y[1:]) > 0.95
