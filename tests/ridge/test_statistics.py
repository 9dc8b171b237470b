import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from elmwood.backend import HOST, select
from elmwood.data.hashing import hash_examples
from elmwood.data.moments import MomentAccumulator
from elmwood.data.rows import Rows
from elmwood.ridge.sample import RowSample, SamplingKey


def moments_of(H, T, weight, size, backend=HOST):
    total = MomentAccumulator(backend)
    for start in range(0, len(H), size):
        part = slice(start, start + size)
        total.add(backend.asarray(H[part].copy()), T[part], weight[part])
    return total.result()


def assert_moments(moments, H, T, weight, tolerance):
    width, both = H.shape[1], np.hstack([H, T - T[0]])
    expected = np.cov(both.T, aweights=weight, bias=True)
    assert_allclose(moments.weight, weight.sum())
    assert_allclose(moments.mean, np.average(H, axis=0, weights=weight), atol=tolerance)
    assert_allclose(moments.target_mean, np.average(T, axis=0, weights=weight), atol=tolerance)
    assert_allclose(np.tril(moments.covariance), np.tril(expected[:width, :width]), atol=tolerance)
    assert_allclose(moments.cross, expected[:width, width:], atol=tolerance)
    assert_allclose(moments.target_variance, expected.diagonal()[width:], atol=tolerance)


@given(st.integers(0, 99), st.integers(1, 300), st.integers(1, 199))
def test_moments_depend_on_neither_blocks_nor_merges(seed, size, cut):
    rng = np.random.default_rng(seed)
    H, T, weight = rng.normal(3, 1, (200, 5)), rng.normal(size=(200, 2)), rng.random(200) + 0.1
    assert_moments(moments_of(H, T, weight, size), H, T, weight, 1e-12)
    first = moments_of(H[:cut], T[:cut], weight[:cut], size)
    merged = first.merge(moments_of(H[cut:], T[cut:], weight[cut:], size))
    assert_moments(merged, H, T, weight, 1e-12)


@pytest.mark.parametrize("weight_unit", [1e-40, 1, 1e40])
def test_float32_moments_survive_offsets_and_extreme_weights(device, rng, weight_unit):
    H, T = rng.normal(30, 1, (3000, 4)), rng.normal(1e9, 1, (3000, 2))
    weight = weight_unit * rng.random(3000)
    assert_moments(moments_of(H, T, weight, 20, select(device, "float32")), H, T, weight, 2e-5)


@given(st.integers(0, 99), st.integers(1, 299), st.integers(1, 150))
def test_merged_samples_equal_the_sample_of_all_rows(seed, cut, capacity):
    rng = np.random.default_rng(seed)
    X = rng.integers(5, size=(300, 3))
    rows = Rows(X, np.zeros((300, 1)), rng.random(300) + 0.1)
    sampling_key = SamplingKey(rng.uniform(500, 1000, 3), np.ones(1), np.zeros(3), 0.3)
    whole = RowSample.draw(rows, sampling_key, capacity)
    parts = [RowSample.draw(part, sampling_key, capacity) for part in (rows[cut:], rows[:cut])]
    merged = parts[0].merge(parts[1])
    assert_array_equal(merged.rows.X, whole.rows.X)
    assert merged.complete == whole.complete == (len(np.unique(X, axis=0)) <= capacity)
    copies = (merged.rows.X[:, None] == X).all(axis=2)
    assert_array_equal(merged.copies, copies.sum(axis=1))
    assert_allclose(merged.rows.weight, copies @ rows.weight)


def test_fingerprints_see_values_and_not_formats(rng):
    X = np.unique(rng.integers(-1, 2, size=(3000, 9)), axis=0)

    def hashes(X):
        return hash_examples(Rows(X, np.zeros((X.shape[0], 1)), np.ones(X.shape[0])))

    assert len(set(hashes(X))) == len(X)
    for same in X.astype(np.float32), -(-X * 1.0), sparse.csr_array(X), np.asfortranarray(X):
        assert_array_equal(hashes(same), hashes(X))
