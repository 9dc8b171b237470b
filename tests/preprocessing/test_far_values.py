import numpy as np
import pytest

from elmwood import DeepRVFLRegressor, ELMRegressor, IncrementalELMRegressor

MODELS = [
    ELMRegressor(100, random_state=0),
    DeepRVFLRegressor((30, 30), random_state=0),
    IncrementalELMRegressor(60, random_state=0),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_trend_is_followed_into_a_long_tail(rng, model):
    X = rng.normal(size=(3000, 3))
    X[::70, 0] = rng.uniform(0, 150, 43)
    y = X.sum(axis=1)
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_outlier_is_clipped(rng, model):
    X = rng.normal(size=(3000, 3))
    y = X.sum(axis=1)
    X[7, 0] = 9999
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97


def test_a_long_tail_that_says_nothing_does_not_swing_the_prediction(rng):
    X = rng.normal(size=(3000, 4))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.05, 3000)
    X[:, 3] = rng.standard_t(2, 3000)
    X[-10:, 3] = np.linspace(-100, 100, 10)
    assert (
        ELMRegressor(300, random_state=0).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.95
    )
