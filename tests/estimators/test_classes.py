import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils import compute_sample_weight

from elmwood import ELMClassifier, MultilayerELMClassifier


def with_known_odds(n_rows, bias, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    truth = softmax(1.5 * X[:, : len(bias)] + bias, axis=1)
    return X, (truth.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1), truth


@pytest.mark.parametrize("bias", [(0, 0), (0, -5), (0, 0, -1, -3)], ids=str)
@pytest.mark.parametrize("model", [ELMClassifier(200), MultilayerELMClassifier((20, 200))], ids=str)
def test_probabilities_are_near_the_true_ones(model, bias):
    X, y, _ = with_known_odds(4000, bias, seed=0)
    X_test, y_test, truth = with_known_odds(5000, bias, seed=1)
    probabilities = model.set_params(random_state=0).fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, probabilities) < log_loss(y_test, truth) + 0.025
    assert_allclose(probabilities.mean(axis=0), truth.mean(axis=0), atol=0.015)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X_test))


def test_memorised_noise_gives_no_confidence(rng):
    X, y = rng.normal(size=(300, 20)), rng.integers(2, size=300)
    model = ELMClassifier(1000, alpha=1e-6, weight_scale=1, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_proba(rng.normal(size=(300, 20))).max(axis=1).mean() < 0.6


def test_a_table_of_few_cells_gives_each_cell_its_rate(rng):
    X = rng.integers(4, size=(20000, 2))
    rates = rng.uniform(0.1, 0.9, (4, 4))[X[:, 0], X[:, 1]]
    model = ELMClassifier(200, random_state=0).fit(X, rng.random(20000) < rates)
    assert_allclose(model.predict_proba(X)[:, 1], rates, atol=0.08)


def test_class_weight_is_a_sample_weight():
    X, y, _ = with_known_odds(2000, (0, -4), seed=0)
    model = ELMClassifier(100, random_state=0)
    expected = model.fit(X, y, compute_sample_weight("balanced", y)).predict_proba(X)
    assert_allclose(
        model.set_params(class_weight="balanced").fit(X, y).predict_proba(X), expected, 1e-5
    )
    # Calibrated under those weights, each class is as likely as the other.
    assert np.mean([expected[y == label, 1].mean() for label in (0, 1)]) == pytest.approx(0.5, 0.1)
    expected = ELMClassifier(100, random_state=0).fit(X, y, 1 + 4 * y).predict_proba(X)
    assert_allclose(model.set_params(class_weight={1: 5}).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_multilabel(rng, convert):
    X = rng.normal(size=(600, 4))
    Y = (X[:, :3] > [0, 1, 99]).astype(int)
    model = ELMClassifier(100, random_state=0).fit(X[:400], convert(Y[:400]))
    assert model.score(X[400:], Y[400:]) > 0.9
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


def test_several_outputs_with_their_own_classes(rng):
    X = rng.normal(size=(600, 2))
    words = np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    Y = np.column_stack([words, np.where(X[:, 1] > 0, "up", "down")])
    model = ELMClassifier(100, random_state=0).fit(X[:400], Y[:400])
    right, weight = model.predict(X[400:]) == Y[400:], rng.random(200)
    assert right.mean() > 0.93
    assert model.score(X[400:], Y[400:], weight) == np.average(right.all(axis=1), weights=weight)
    with pytest.raises(ValueError, match=r"expected \(600, 2\)"):
        model.score(X, words)
    assert [list(classes) for classes in model.classes_] == [["high", "low", "mid"], ["down", "up"]]
    assert [output.shape for output in model.predict_proba(X)] == [(600, 3), (600, 2)]


def test_more_classes_than_a_byte_counts(rng):
    y = np.arange(1200) % 300
    X = rng.normal(size=(300, 20))[y] + rng.normal(0, 0.05, (1200, 20))
    assert ELMClassifier(400, random_state=0).fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.98


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([2**60, 2**60 + 1], dtype="Int64"),
        pd.Series([False, True], dtype="boolean"),
        pd.Series(["a", "b"], dtype="category"),
        np.array(["a", "b"], dtype="T"),
    ],
    ids=lambda y: str(y.dtype),
)
def test_labels_keep_their_values_and_type(y):
    predicted = ELMClassifier(10, random_state=0).fit([[0], [1]], y).predict([[0], [1]])
    assert repr(predicted.tolist()) == repr(y.tolist())


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_class_weight_finds_dates(method):
    X, y, _ = with_known_odds(100, (0, 0), seed=0)
    days = np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]")
    model = ELMClassifier(10, class_weight={days[0]: 9}, random_state=0)
    getattr(model, method)(X, days[y])
    numbered = ELMClassifier(10, class_weight={0: 9}, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), numbered.predict_proba(X))


def test_a_stream_refuses_the_weight_of_a_class_that_cannot_come():
    X, y, _ = with_known_odds(30, (0, 0), seed=0)
    assert list(ELMClassifier(5, class_weight={2: 9}).partial_fit(X, y).classes_) == [0, 1]
    with pytest.raises(ValueError, match="class_weight names '1', which is not in y"):
        ELMClassifier(5, class_weight={"1": 9}).partial_fit(X, y)  # As JSON gives its keys.


def test_score_takes_text_of_variable_width():
    X, y, _ = with_known_odds(30, (0, 0), seed=0)
    text = y.astype(np.dtypes.StringDType())
    model = ELMClassifier(5, random_state=0).fit(X, text)
    assert model.score(X, text) == np.mean(model.predict(X).astype(int) == y)
