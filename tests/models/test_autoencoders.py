"""The autoencoders against their equations, written naively in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_sylvester
from scipy.special import expit
from sklearn.datasets import make_classification

from elmwood import ELMAutoencoder, ELMClassifier, FisherAutoencoder, MultilayerELMClassifier
from elmwood.autoencoders import base, fisher

LITERAL = {"activation": "sigmoid", "weight_scale": 1, "code_scale": 1, "scale_inputs": False}


@pytest.fixture
def drawn(monkeypatch):
    """The random layers, which an autoencoder discards."""
    layers, draw = [], base.orthogonal_nodes

    def record(*arguments):
        layers.append(draw(*arguments))
        return layers[-1]

    monkeypatch.setattr(base, "orthogonal_nodes", record)
    return layers


def scatters(A, y):
    class_means = np.array([A[y == label].mean(axis=0) for label in range(y.max() + 1)])[y]
    within, between = A - class_means, class_means - A.mean(axis=0)
    return within.T @ within, between.T @ between


def fisher_matrix(A, y):
    within, between = scatters(A, y)
    return within / between.trace()


def naive_decoder(model, X, H, y):
    G = H.T @ H + model.alpha_ * np.eye(H.shape[1])
    if isinstance(model, ELMAutoencoder):
        return np.linalg.solve(G, H.T @ X)
    if model.scatter == "hidden":
        return np.linalg.solve(G + model.fisher_ * fisher_matrix(H, y), H.T @ X)
    S = np.linalg.matrix_power(fisher_matrix(X, y), model.scatter_power)
    return solve_sylvester(G, model.fisher_ * S, H.T @ X)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(90, 12, 5), (90, 6, 6), (90, 5, 14), (12, 30, 20)], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        ELMAutoencoder(),
        FisherAutoencoder(fisher=0.7, scatter="hidden"),
        FisherAutoencoder(fisher=0.7, scatter_power=1),
        FisherAutoencoder(fisher=0.7),
    ],
    ids=repr,
)
def test_the_code_follows_the_equation(device, drawn, rng, model, shape, intercept):
    n_rows, n_features, n_hidden = shape
    y = np.arange(n_rows) % 3
    X = rng.random((n_rows, n_features)) + 0.3 * y[:, None]
    model.set_params(n_hidden=n_hidden, alpha=0.05, fit_intercept=intercept, device=device)
    model.set_params(activate=True, random_state=0, **LITERAL).fit(X, y)
    H = expit(X @ drawn[0].weights + drawn[0].bias)
    centred_X, centred_H = X - intercept * X.mean(axis=0), H - intercept * H.mean(axis=0)
    B = naive_decoder(model, centred_X, centred_H, y)
    assert_allclose(model.components_, B, atol=1e-9)
    assert_allclose(model.transform(X), expit(centred_X @ B.T), atol=1e-9)
    linear = model.set_params(activate=False).fit_transform(X, y)
    assert_allclose(linear, centred_X @ B.T, atol=1e-9)


@pytest.mark.parametrize("scatter", ["code", "hidden"])
def test_the_reported_strengths_reproduce_the_fit(digits, scatter):
    X, X_test, y, _ = digits
    chosen = FisherAutoencoder(30, scatter=scatter, random_state=0).fit(X, y)
    fixed = FisherAutoencoder(30, fisher=chosen.fisher_, alpha=chosen.alpha_, scatter=scatter)
    fixed.set_params(random_state=0).fit(X, y)
    assert_allclose(fixed.transform(X_test), chosen.transform(X_test), atol=1e-8)


def test_the_fisher_term_separates_unseen_rows(digits):
    X, X_test, y, y_test = digits

    def separation(strength):
        model = FisherAutoencoder(64, fisher=strength, alpha=1e-3, random_state=0).fit(X, y)
        within, between = scatters(model.transform(X_test), y_test)
        return between.trace() / within.trace()

    assert separation(1e4) > 1.5 * separation(0)


def test_scatter_within_the_anchors_span_is_exact_if_they_span_the_rows(monkeypatch, rng):
    X, y = rng.normal(size=(50, 80)), np.arange(50) % 2
    model = FisherAutoencoder(10, fisher=1.0, alpha=0.1, random_state=0)
    expected = model.fit_transform(X, y)
    monkeypatch.setattr(fisher, "MOST_SCATTER_COLUMNS", 20)
    assert_allclose(model.fit_transform(X, y), expected, atol=1e-8)


def test_the_search_finds_classes_under_a_shared_nuisance(rng):
    X, y = make_classification(1500, 12, n_informative=6, n_redundant=0, flip_y=0, random_state=0)
    X += rng.normal(0, 15, (1500, 4)) @ rng.normal(size=(4, 12))

    def score(model):
        return model.set_params(random_state=0).fit(X[:700], y[:700]).score(X[700:], y[700:])

    rivals = ELMClassifier(300), MultilayerELMClassifier((50, 300), autoencoder="plain")
    assert score(MultilayerELMClassifier((50, 300))) > max(map(score, rivals)) + 0.01


def test_a_stack_is_its_autoencoders_and_then_an_elm(digits):
    X, X_test, y, _ = digits
    stack = MultilayerELMClassifier((30, 100), random_state=0).fit(X, y)
    alone = FisherAutoencoder(30, random_state=0).fit(X, y)
    assert_allclose(stack.transform(X_test), alone.transform(X_test))
    assert stack.autoencoder_params_ == [{"fisher": alone.fisher_, "alpha": alone.alpha_}]


def test_a_stack_may_have_no_autoencoder(digits):
    X, X_test, y, y_test = digits
    stack = MultilayerELMClassifier((300,), random_state=0).fit(X, y)
    assert stack.transform(X_test).shape == X_test.shape
    assert stack.score(X_test, y_test) > 0.96
