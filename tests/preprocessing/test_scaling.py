import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from elmwood.data.rows import Rows
from elmwood.preprocessing.scaling import OUTLIER_SHARE, Scaler


def rows_of(X):
    return Rows(X, np.zeros((X.shape[0], 1)), np.ones(X.shape[0]))


@given(st.integers(0, 99), st.integers(20, 400), st.sampled_from([0, 0.5]))
def test_scales_match_their_definition(seed, n_rows, missing_share):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n_rows, 3))
    X = np.column_stack([X, np.abs(X), -np.abs(X.round())])
    X[4:][rng.random((n_rows - 4, 9)) < missing_share * rng.random(9)] = np.nan
    X[:2] = [[-1], [-2]]
    scaler = Scaler.fit(rows_of(X), rows_of(X))
    for column, center, gain in zip(X.T, scaler.center, scaler.gain, strict=True):
        assert center == np.nanquantile(column, 0.5, method="lower")
        values = column[~np.isnan(column)] - center
        bound = np.sort(np.abs(values))[-1 - int(OUTLIER_SHARE * np.count_nonzero(values))]
        values = values.clip(-bound, bound)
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


def test_scaling_of_ordinary_rare_outlying_and_constant_columns(rng):
    ordinary = rng.normal(size=3000)
    columns = {
        "ordinary": ordinary,
        "outlying": np.r_[[1e9] * 5, ordinary[5:]],
        "rare": np.r_[255, np.zeros(2999)],
        "rare, and not in the subsample": np.r_[np.zeros(2999), 255],
        "constant": np.full(3000, 7.0),
        "constant but for rounding": rng.choice([0.3, 0.1 + 0.2], 3000),
    }
    rows = rows_of(np.column_stack(list(columns.values())))
    gain = Scaler.fit(rows, rows[:2000]).gain
    assert_allclose(gain[:2], 1, atol=0.2)
    assert_allclose(gain[2:], [4 / 255, 4 / 255, 0, 0])
