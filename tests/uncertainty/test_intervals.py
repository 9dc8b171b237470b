import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from elmwood import DeepKernelELMRegressor, ELMRegressor, KernelELMRegressor, MultilayerELMRegressor
from elmwood.uncertainty.intervals import Intervals
from elmwood.uncertainty.residuals import OutOfSample


def covered(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


@pytest.mark.parametrize(
    "model",
    [ELMRegressor(200), MultilayerELMRegressor((10, 200)), KernelELMRegressor(n_centers=100)],
    ids=repr,
)
def test_intervals_cover_where_errors_are_small_and_large(rng, model):
    X = rng.uniform(1, 10, (12000, 2))
    y = X[:, 0] * (5 + rng.normal(size=12000))
    model.set_params(random_state=0).fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    assert covered(model.predict_interval(X, 0.5), y).mean() == pytest.approx(0.5, abs=0.03)
    inside = covered(model.predict_interval(X), y)
    for part in X[:, 0] < 4, X[:, 0] > 7:
        assert inside[part].mean() == pytest.approx(0.9, abs=0.04)


def test_each_target_gets_its_own_interval(friedman):
    X, X_test, y, _ = friedman
    model = ELMRegressor(100, random_state=0).fit(X, np.column_stack([y, 10 * y]))
    bounds = model.predict_interval(X_test)
    assert bounds.shape == (len(X_test), 2, 2)
    assert_allclose(bounds[:, 1], 10 * bounds[:, 0], atol=1e-6)
    assert_allclose(bounds.mean(axis=2), model.predict(X_test))


@given(n_rows=st.integers(19, 300), percent=st.integers(1, 95))
def test_the_bound_is_the_conformal_order_statistic(n_rows, percent):
    errors = np.arange(1.0, n_rows + 1)[:, None]
    intervals = Intervals.fit(OutOfSample(errors, errors, np.ones(n_rows)))
    rank = -(-percent * (n_rows + 1) // 100)
    assert_allclose(intervals(np.zeros((1, 1)), percent / 100), [[[-rank, rank]]])


@pytest.mark.parametrize(("coverage", "message"), [(90, "between 0 and 1"), (0.99, "at most 0.95")])
def test_a_coverage_that_cannot_be_promised_is_refused(friedman, coverage, message):
    X, _, y, _ = friedman
    with pytest.raises(ValueError, match=message):
        ELMRegressor(10).fit(X[:20], y[:20]).predict_interval(X, coverage)


def test_searched_nodes_follow_a_stream_that_gets_noisier(rng):
    X = rng.normal(size=(30000, 2))
    y = np.sin(X[:, 0]) + rng.normal(size=30000) * np.where(np.arange(30000) < 9000, 0.1, 1)
    model = DeepKernelELMRegressor(max_hidden=3, optimizer=None, random_state=0)
    model.fit(X[:9000], y[:9000]).partial_fit(X[9000:], y[9000:])
    assert covered(model.predict_interval(X), y).mean() == pytest.approx(0.9, abs=0.03)
    assert model.loo_error_ == pytest.approx(1 - model.score(X, y), rel=0.15)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", [ELMRegressor(50), KernelELMRegressor()], ids=repr)
def test_intervals_cover_a_target_that_is_pure_noise(model, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(5000, 4)), rng.normal(size=5000)
    low, high = (
        clone(model).set_params(random_state=0).fit(X[:1000], y[:1000]).predict_interval(X[1000:]).T
    )
    assert 0.86 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.94
