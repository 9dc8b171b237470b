"""The quick forms of scaling, node drawing, calibration and input checks, against plain ones."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from elmwood import ELMRegressor
from elmwood.data import rows as rows_module
from elmwood.data.rows import Rows, column_extremes
from elmwood.data.validation import KEPT_DTYPES, check_inputs
from elmwood.features.nodes import NODES, _draw_columns, _partner_odds, data_nodes
from elmwood.preprocessing.scaling import OUTLIER_SHARE, Scaler
from elmwood.uncertainty.calibration import Calibration


def rows_of(X):
    return Rows(X, np.zeros((X.shape[0], 1)), np.ones(X.shape[0]))


@given(st.integers(0, 99), st.integers(20, 400), st.sampled_from([0, 0.5]))
def test_scales_match_their_definition(seed, n_rows, gap_share):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n_rows, 3))
    X = np.column_stack([X, np.abs(X), -np.abs(X.round())])
    X[4:][rng.random((n_rows - 4, 9)) < gap_share * rng.random(9)] = np.nan
    X[:2] = [[-1], [-2]]
    scaler = Scaler.fit(rows_of(X), rows_of(X))
    for column, center, gain in zip(X.T, scaler.center, scaler.gain, strict=True):
        assert center == np.nanquantile(column, 0.5, method="lower")
        values = column[~np.isnan(column)] - center
        reach = np.sort(np.abs(values))[-1 - int(OUTLIER_SHARE * np.count_nonzero(values))]
        values = values.clip(-reach, reach)
        assert 1 / gain == pytest.approx(max(values.std(), np.ptp(values) / 4))


@given(st.integers(0, 99), st.integers(1, 300))
def test_sparse_columns_get_the_scales_of_dense_ones(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n_rows, 40))
    X[:, ::2] = np.abs(X[:, ::2])
    X[rng.random(X.shape) < 0.1] = np.nan
    X[rng.random(X.shape) > np.linspace(0, 1, 40) ** 2] = 0
    expected, actual = (Scaler.fit(rows, rows) for rows in map(rows_of, (X, sparse.csr_array(X))))
    assert_array_equal(actual.center, expected.center)
    assert_allclose(actual.gain, expected.gain)


@pytest.mark.parametrize("activation", ["tanh", "rbf"])
@pytest.mark.parametrize("weights", NODES)
def test_sparse_anchors_give_the_nodes_of_dense_ones(rng, weights, activation):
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


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_passes_in_many_blocks_see_every_row(monkeypatch, rng, convert):
    monkeypatch.setattr(rows_module, "CACHED_VALUES", 1)
    monkeypatch.setattr(rows_module, "allowed_threads", lambda: 3)
    X, direction = rng.normal(size=(1001, 4)), rng.normal(size=4)
    rows = Rows(convert(X), X[:, :1], rng.random(1001) < 0.5)
    assert_allclose(rows.project(direction, np.zeros(1), np.zeros(4)), X @ direction)
    low, high = column_extremes(rows, np.arange(4))
    assert_array_equal([low, high], [X[rows.weight].min(axis=0), X[rows.weight].max(axis=0)])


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


@pytest.mark.parametrize("signal", [0.05, 0.3, 1])
def test_no_nearby_calibration_is_likelier(rng, signal):
    one_hot = np.eye(5)[rng.integers(5, size=5000)]
    scores = signal * one_hot + rng.normal(0, 0.25, one_hot.shape)
    weight = rng.integers(3, size=5000).astype(float)
    fitted = Calibration.fit(scores, one_hot, weight)

    def loss(factors):
        chances = Calibration(fitted.knots, fitted.slopes * factors)(scores)
        return np.average(-np.log(chances[one_hot > 0]), weights=weight)

    changes = np.vstack([np.eye(4), np.ones(4)])
    assert loss(1) < min(map(loss, np.vstack([2**changes, 0.5**changes]))) + 1e-3


@pytest.mark.parametrize("n_rows", [300, 9000])
@pytest.mark.parametrize("wild", [[1e308, -1e308], [1e308, 0]])
def test_a_row_whose_hash_overflows_is_harmless(rng, n_rows, wild):
    X = rng.random((n_rows, 2)) * 1e-3
    y, X[0] = X.sum(axis=1), wild
    assert ELMRegressor(30, random_state=0).fit(X, y).score(X[1:], y[1:]) > 0.95


@pytest.mark.parametrize("dtypes", ["ff", "fd", "qf", "?f", "??", "Qq", "eB"])
def test_frames_are_read_as_scikit_learn_reads_them(dtypes):
    frame = pd.DataFrame({f"x{k}": np.arange(3).astype(code) for k, code in enumerate(dtypes)})
    assert_array_equal(
        check_inputs(BaseEstimator(), frame, reset=True), check_array(frame, dtype=KEPT_DTYPES)
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_only_infinity_is_refused_where_the_sum_overflows(dtype):
    X = np.full((50, 3), np.finfo(dtype).max)
    assert_array_equal(check_inputs(BaseEstimator(), X, reset=True), X)
    X[7, :2] = np.nan, np.inf
    with pytest.raises(ValueError, match="infinity"):
        check_inputs(BaseEstimator(), X, reset=True)
