"""The ensemble deep RVFL against a separate ridge for each layer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge

from elmwood import DeepRVFLClassifier, DeepRVFLRegressor, ELMClassifier, ELMRegressor, load, save
from elmwood.streaming import warm_up

SIZES = (10, 60, 25)


def stages(model, X):
    """[X, Hₗ] for each layer."""
    edges = np.cumsum([X.shape[1], *model.hidden_layer_sizes[:-1]])
    inputs, *layers = np.split(model.hidden_outputs(X), edges, axis=1)
    return [np.hstack([inputs, H]) for H in layers]


def mean_of_ridges(model, X, y, weight, X_test):
    scores = []
    for layer, (D, test) in enumerate(zip(stages(model, X), stages(model, X_test), strict=True)):
        alphas = np.full(D.shape[1], model.alpha_[layer])
        alphas[: X.shape[1]] = model.link_alpha_[layer]
        ridge = Ridge(1, solver="svd").fit(D / alphas**0.5, y, weight)
        scores.append(ridge.predict(test / alphas**0.5))
    return np.mean(scores, axis=0)


@pytest.mark.parametrize("n_rows", [12, 50, 300], ids=["dual", "mixed", "primal"])
def test_predictions_are_the_mean_of_one_ridge_for_each_layer(device, friedman, rng, n_rows):
    X, X_test, y, _ = friedman
    X, Y, weight = X[:n_rows], np.column_stack([y, X[:, 0]])[:n_rows], rng.uniform(1, 3, n_rows)
    model = DeepRVFLRegressor(SIZES, device=device, random_state=0).fit(X, Y, weight)
    assert_allclose(model.predict(X_test), mean_of_ridges(model, X, Y, weight, X_test), atol=1e-5)


def test_each_layer_maps_the_inputs_and_the_layer_before(friedman):
    X, _, y, _ = friedman
    model = DeepRVFLRegressor((8, 8, 8), weights="uniform", weight_scale=0.3, random_state=0)
    first, second, third = stages(model.fit(X, y), X)
    for source, stage in (first, second), (second, third):
        argument = np.arctanh(stage[:, X.shape[1] :])
        linear = Ridge(1e-12).fit(source, argument)
        assert_allclose(linear.predict(source), argument, atol=1e-6)
        assert np.abs(linear.coef_).mean(axis=0).min() > 0.03


def test_the_leave_one_out_error_is_that_of_real_refits(friedman):
    X, y = friedman[0][:40], friedman[2][:40]
    model = DeepRVFLRegressor(SIZES, alpha=0.5, random_state=0).fit(X, y)
    scores = [mean_of_ridges(model, X[~out], y[~out], None, X[out])[0] for out in np.eye(40) > 0]
    assert model.loo_error_ == pytest.approx(np.mean((scores - y) ** 2) / y.var())


def test_a_stream_goes_on_from_dual_layers_and_through_a_file(monkeypatch, friedman, tmp_path):
    monkeypatch.setattr(warm_up, "WARM_UP_ROWS", 10)
    X, X_test, y, _ = friedman
    save(DeepRVFLRegressor(SIZES, random_state=0).fit(X[:40], y[:40]), tmp_path / "model")
    model = load(tmp_path / "model")
    hidden = model.hidden_outputs(X_test)
    for part in slice(40, 50), slice(50, 200), slice(200, None):
        model.partial_fit(X[part], y[part]).predict(X[:1])
    assert_allclose(model.hidden_outputs(X_test), hidden)
    assert_allclose(model.predict(X_test), mean_of_ridges(model, X, y, None, X_test), atol=1e-5)


def test_a_closed_stream_keeps_every_penalty_until_it_has_grown(monkeypatch, rng, tmp_path):
    monkeypatch.setattr(warm_up, "WARM_UP_ROWS", 10)
    signal = rng.normal(size=(500, 2))
    X = signal @ rng.normal(size=(2, 150)) + rng.normal(0, 0.7, (500, 150))
    y = np.sin(2 * signal[:, 0])
    model = DeepRVFLRegressor((40, 30), random_state=0).fit(X[:400], y[:400])
    found = model.partial_fit(X[400:401], y[400:401]).alpha_, model.link_alpha_
    assert model.link_alpha_[0] > model.alpha_[0]
    save(model, tmp_path / "model", keep_rows=True)
    model = load(tmp_path / "model").partial_fit(X[401:404], y[401:404])
    assert (model.alpha_, model.link_alpha_) == found
    assert_allclose(model.predict(X), mean_of_ridges(model, X[:404], y[:404], None, X), atol=1e-5)
    assert model.partial_fit(X[404:], y[404:]).alpha_ != found[0]


def test_one_layer_is_an_rvfl_network():
    X, y = make_friedman1(200, random_state=0)
    expected = ELMRegressor(40, alpha=0.1, direct_links=True, random_state=0).fit(X, y).predict(X)
    actual = DeepRVFLRegressor((40,), alpha=0.1, random_state=0).fit(X, y).predict(X)
    assert_allclose(actual, expected)


def test_inputs_that_say_nothing_by_themselves_get_a_larger_penalty(rng):
    signal = rng.normal(size=(800, 2))
    X = signal @ rng.normal(size=(2, 150)) + rng.normal(0, 0.7, (800, 150))
    X, X_test, y, y_test = *np.split(X, 2), *np.split(np.sin(2 * signal[:, 0]), 2)
    model = DeepRVFLRegressor((40, 40), random_state=0).fit(X, y)
    assert model.link_alpha_[0] > 10 * model.alpha_[0]
    assert_allclose(model.predict(X_test), mean_of_ridges(model, X, y, None, X_test), atol=1e-5)
    assert model.score(X_test, y_test) > ELMRegressor(40, random_state=0).fit(X, y).score(
        X_test, y_test
    )


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_depth_helps_and_probabilities_stay_calibrated(digits, precision):
    X, X_test, y, y_test = digits
    model = DeepRVFLClassifier((60,) * 5, precision=precision, random_state=0).fit(X, y)
    accuracy = model.score(X_test, y_test)
    assert accuracy > ELMClassifier(60, random_state=0).fit(X, y).score(X_test, y_test) + 0.01
    assert model.predict_proba(X_test).max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)


def test_what_cannot_be_fitted_is_refused(friedman):
    X, _, y, _ = friedman
    with pytest.raises(MemoryError, match="hidden_layer_sizes"):
        DeepRVFLRegressor((10**12, 5)).fit(X, y)
    with pytest.raises(ValueError, match="activation"):
        DeepRVFLRegressor(activation="rbf").fit(X, y)
