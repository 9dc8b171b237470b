"""An ELM on many rare columns, most of which its drawn nodes never see."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

from elmwood import ELMClassifier, ELMRegressor


def one_hot(codes, n_columns):
    return sparse.eye_array(n_columns, format="csr")[codes]


def words(rng, n_rows, n_words=1500, per_row=8):
    """Rows of word counts, and a target with an effect for each word."""
    X = sum(one_hot(rng.integers(n_words, size=n_rows), n_words) for _ in range(per_row))
    return X, X @ rng.normal(size=n_words) + rng.normal(size=n_rows)


def test_the_effect_of_each_category_is_learnt(rng):
    codes, effects = rng.integers(500, size=5000), rng.normal(size=(500, 3))
    X, every_category = one_hot(codes, 500), one_hot(np.arange(500), 500)
    effects[:, 2] = 0
    regressor = ELMRegressor(100, random_state=0).fit(X, effects[codes])
    assert_allclose(regressor.predict(every_category), effects, atol=0.05)
    labels = effects.argmax(axis=1)
    classifier = ELMClassifier(100, random_state=0).fit(X, labels[codes])
    assert classifier.score(every_category, labels) == 1


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_words_are_learnt_as_well_as_by_ridge_and_the_errors_are_honest(rng, activation):
    X, y = words(rng, 6000)
    model = ELMRegressor(100, activation=activation, random_state=0).fit(X[:3000], y[:3000])
    score = model.score(X[3000:], y[3000:])
    assert score > Ridge().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) - 0.03
    assert 1 - model.loo_error_ < score + 0.02
    low, high = model.predict_interval(X[3000:], 0.9).T
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) > 0.88


def test_duplicate_rows_do_not_make_noise_look_learnable(rng):
    X, y = words(rng, 600)[0], rng.normal(size=600)
    copies = np.arange(600).repeat(4)
    assert ELMRegressor(100, random_state=0).fit(X[copies], y[copies]).loo_error_ > 0.9


def test_dense_and_chunked_rows_give_the_model_of_sparse_ones(rng):
    X, y = words(rng, 9000, n_words=200, per_row=2)
    weight = rng.integers(3, size=9000)
    model = ELMRegressor(20, random_state=0)
    learnt = X[weight > 0]  # Other rows may be clipped, but only by a fit in memory.
    expected = model.fit(X, y, weight).predict(learnt)
    assert model.score(X, y) > 0.6
    for other in X.toarray(), da.from_array(X.toarray(), (3000, -1)):
        assert_allclose(model.fit(other, y, weight).predict(learnt), expected, atol=1e-5)
