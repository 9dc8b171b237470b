import numpy as np
import pytest

from elmwood import AutoELMRegressor, ELMRegressor, KernelELMRegressor
from elmwood.data.near_duplicates import find_near_duplicates
from elmwood.data.rows import Rows

MODELS = [ELMRegressor(300), KernelELMRegressor(), AutoELMRegressor("fast")]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_rounded_copy_is_left_out_with_its_row(rng, model):
    X = rng.normal(size=(1200, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 1200)
    model.set_params(random_state=0).fit(np.r_[X[:200], X[:200].round(4)], np.tile(y[:200], 2))
    assert model.score(X[200:], y[200:]) > 0.75
    low, high = model.predict_interval(X[200:]).T
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.85


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_code_of_many_values_is_learnt(rng, model):
    code = rng.integers(50, size=1500)
    X, y = code[:, None], rng.normal(size=50)[code] + rng.normal(0, 0.3, 1500)
    assert model.set_params(random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.85


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_blank_row_that_keeps_coming_does_not_set_the_penalty(rng, noise):
    X = rng.normal(5, 1, (1000, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, 1000)
    blank = np.r_[X[:300], np.zeros((100, 4))], np.r_[y[:300], rng.normal(0, noise, 100)]
    model = KernelELMRegressor(random_state=0)
    expected = model.fit(X[:300], y[:300]).score(X[300:], y[300:])
    assert model.fit(*blank).score(X[300:], y[300:]) > expected - 0.03
    assert model.loo_error_ < 0.05


@pytest.mark.parametrize("draw", ["normal", "lognormal", "uniform"])
@pytest.mark.parametrize("n_columns", [1, 2, 20])
def test_distinct_rows_have_no_near_duplicates(rng, draw, n_columns):
    X = getattr(rng, draw)(size=(3000, n_columns))
    labels = find_near_duplicates(Rows(X, np.sin(X[:, :1]), np.ones(3000)))
    assert len(np.unique(labels)) == 3000
