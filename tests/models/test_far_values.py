import pytest

from elmwood import DeepRVFLRegressor, IncrementalELMRegressor

MODELS = [DeepRVFLRegressor((30, 30), random_state=0), IncrementalELMRegressor(60, random_state=0)]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_trend_is_followed_into_a_long_tail(rng, model):
    X = rng.normal(size=(3000, 3))
    X[::70, 0] = rng.uniform(0, 150, 43)
    y = X.sum(axis=1)
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_stray_value_is_cut_off(rng, model):
    X = rng.normal(size=(3000, 3))
    y = X.sum(axis=1)
    X[7, 0] = 9999
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97
