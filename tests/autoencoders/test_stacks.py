"""Stacks of autoencoders: their search, their depth and their class weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification

from elmwood import (
    ELMClassifier,
    FisherAutoencoder,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
    load,
    save,
)
from elmwood.autoencoders import search
from elmwood.autoencoders.stack import AUTOENCODERS


@pytest.fixture
def nuisance(rng):
    """X, X_test, y, y_test, with classes that differ only in directions of small variance."""
    X, y = make_classification(1500, 12, n_informative=6, n_redundant=0, flip_y=0, random_state=0)
    X += rng.normal(0, 15, (1500, 4)) @ rng.normal(size=(4, 12))
    return X[:700], X[700:], y[:700], y[700:]


def test_the_search_finds_classes_under_a_shared_nuisance(nuisance):
    X, X_test, y, y_test = nuisance

    def score(model):
        return model.set_params(random_state=0).fit(X, y).score(X_test, y_test)

    rivals = ELMClassifier(300), MultilayerELMClassifier((50, 300), autoencoder="plain")
    assert score(stack := MultilayerELMClassifier((50, 300))) > max(map(score, rivals)) + 0.01
    assert stack.hidden_layer_sizes_ == (50, 300)


def test_a_stack_is_its_autoencoders_and_then_an_elm(digits):
    X, X_test, y, _ = (part[:150] for part in digits)
    stack = MultilayerELMClassifier((30, 100), random_state=0).fit(X, y)
    alone = FisherAutoencoder(30, random_state=0).fit(X, y)
    assert_allclose(stack.transform(X_test), alone.transform(X_test))
    assert stack.autoencoder_params_ == [{"fisher": alone.fisher_, "alpha": alone.alpha_}]


def test_a_stack_may_have_no_autoencoder(digits):
    X, X_test, y, y_test = digits
    stack = MultilayerELMClassifier((300,), random_state=0).fit(X, y)
    assert stack.transform(X_test).shape == X_test.shape
    assert stack.score(X_test, y_test) > 0.96


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_every_full_stack_works_untuned(digits, friedman, name):
    settings = {"autoencoder": name, "depth": "full", "random_state": 0}
    X, X_test, y, y_test = digits
    stack = MultilayerELMClassifier((50, 50, 300), **settings).fit(X[:600], y[:600])
    assert stack.hidden_layer_sizes_ == (50, 50, 300)
    assert stack.score(X_test, y_test) > 0.93
    if name != "fisher":
        X, X_test, y, y_test = friedman
        assert MultilayerELMRegressor((30, 100), **settings).fit(X, y).score(X_test, y_test) > 0.8


def test_a_code_that_does_not_help_leaves_the_one_layer_elm(digits, tmp_path):
    X, X_test, y, y_test = (part[:200] for part in digits)
    stack = MultilayerELMClassifier((3, 200), autoencoder="plain", random_state=0)
    full = stack.set_params(depth="full").fit(X, y)
    code, score = full.transform(X_test), full.score(X_test, y_test)
    save(stack.set_params(depth="auto").fit(X, y), tmp_path / "model")
    stack, one_layer = load(tmp_path / "model"), ELMClassifier(200, random_state=0).fit(X, y)
    assert stack.hidden_layer_sizes_ == (200,)
    assert stack.score(X_test, y_test) > score + 0.1
    assert_allclose(stack.decision_function(X_test), one_layer.decision_function(X_test), atol=1e-8)
    assert_allclose(stack.transform(X_test), code)
    assert len(stack.get_feature_names_out()) == 3


@pytest.mark.parametrize("scatter", ["code", "hidden"])
def test_balanced_weights_reach_the_fisher_scatter(rng, scatter):
    y = np.repeat([0, 1], [200, 10])
    X = rng.normal(size=(210, 5)) * np.where(y[:, None], [4, 1, 1, 1, 1], 1) + y[:, None]

    def code(index, fisher, class_weight=None):
        layer = FisherAutoencoder(fisher=fisher, alpha=1e-9, scatter=scatter)
        model = MultilayerELMClassifier((8, 20), autoencoder=layer, class_weight=class_weight)
        return model.set_params(random_state=0).fit(X[index], y[index]).transform(X)

    rows = np.arange(210)
    balanced = code(rows, 210 * 0.5, "balanced")
    assert_allclose(balanced, code(rows.repeat(np.where(y, 20, 1)), 400 * 0.5), atol=1e-5)
    assert np.abs(balanced - code(rows, 210 * 0.5)).max() > 0.1


def test_balanced_weights_reach_the_penalty_search(monkeypatch, rng):
    y = (np.arange(2000) < 100).astype(int)
    X = rng.normal(size=(2000, 4)) + y[:, None]
    shares, losses = [], search.validation_losses

    def record(train, validation, *arguments):
        shares.extend(np.average(part.T[:, 1], weights=part.weight) for part in (train, validation))
        return losses(train, validation, *arguments)

    monkeypatch.setattr(search, "validation_losses", record)
    MultilayerELMClassifier((6, 20), class_weight="balanced", random_state=0).fit(X, y)
    assert len(shares) > 10
    assert_allclose(shares, 0.5, atol=0.07)
