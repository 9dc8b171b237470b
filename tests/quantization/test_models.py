"""Models in int8, and when `precision="auto"` chooses it."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1

import elmwood
from elmwood import ELMClassifier, ELMRegressor
from elmwood.backend import runtime
from elmwood.selection import precision

pytestmark = pytest.mark.skipif(not runtime.has_int8_products(), reason="no exact 8-bit products")


@pytest.fixture(scope="module")
def table():
    """X, y, X_test, y_test, with enough columns for a quantised layer."""
    X, y = make_classification(5000, 100, n_informative=8, n_classes=3, random_state=0)
    return X[:4000], y[:4000], X[4000:], y[4000:]


@pytest.fixture
def all_work_is_large(monkeypatch):
    monkeypatch.setattr(precision, "SMALL_WORK", 0)


MODELS = [
    ELMClassifier(200, alpha=1.0),
    ELMClassifier(200, alpha=1.0, activation="relu", direct_links=True),
    ELMClassifier(200, alpha=1.0, activation="rbf", class_weight={0: 5, 1: 1, 2: 1}),
    ELMClassifier(200, alpha=1.0, activation="sigmoid", fit_intercept=False),
    elmwood.MultilayerELMClassifier((130, 200), alpha=1.0, depth="full"),
    elmwood.DeepRVFLClassifier((150, 150), alpha=1.0),
    elmwood.KernelELMClassifier(n_centers=200, alpha=1.0),
    elmwood.ConvELMClassifier((10, 10), n_filters=8, alpha=30.0, flip=True),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_int8_is_close_to_float32_and_reloads(table, tmp_path, model):
    X, y, X_test, _ = table
    narrow, wide = (
        clone(model).set_params(precision=name, random_state=0).fit(X, y)
        for name in ("int8", "float32")
    )
    assert narrow.precision_ == "int8"
    scores = narrow.decision_function(X_test)
    assert 0 < np.abs(scores - wide.decision_function(X_test)).mean() < 0.015
    elmwood.save(narrow, tmp_path / "model.elm")
    for copy in elmwood.load(tmp_path / "model.elm"), pickle.loads(pickle.dumps(narrow)):
        np.testing.assert_array_equal(copy.decision_function(X_test), scores)


def test_a_row_scores_alike_alone_in_a_batch_and_on_any_machine(table, monkeypatch, device):
    X, y, X_test, _ = table
    model = ELMClassifier(300, precision="int8", random_state=0).fit(X, y)
    scores = model.decision_function(X)
    np.testing.assert_allclose(model.decision_function(X[:1]), scores[:1], atol=1e-4)
    monkeypatch.setattr(runtime, "has_int8_products", lambda: False)
    elsewhere = model.set_params(device=device).decision_function(X)
    assert np.quantile(np.abs(elsewhere - scores), 0.99) < 1e-4
    assert model.partial_fit(X_test, y[:1000]).precision_ == "float32"


def test_an_exported_model_quantizes_as_the_original(table, tmp_path):
    import onnxruntime

    X, y, X_test, _ = table
    model = ELMClassifier(200, precision="int8", direct_links=True, random_state=0).fit(X, y)
    elmwood.to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    X_test = X_test.astype(np.float32)
    found = session.run(["probabilities"], {session.get_inputs()[0].name: X_test})[0]
    assert np.quantile(np.abs(found - model.predict_proba(X_test)), 0.99) < 1e-4


def test_a_stream_goes_on_in_8_bits_and_learns_a_newly_varying_column(rng):
    X = rng.normal(size=(14000, 100))
    X[:9000, 0] = 0
    y = X[:, 0] + 0.1 * rng.normal(size=len(X))
    model = ELMRegressor(200, alpha=1.0, weight_scale=1.0, precision="int8", random_state=0)
    model.fit(X[:9000], y[:9000]).partial_fit(X[9000:13000], y[9000:13000])
    assert model.precision_ == "int8"
    assert model.score(X[13000:], y[13000:]) > 0.8


@pytest.mark.usefixtures("all_work_is_large")
def test_under_auto_later_rows_dilute_the_noise_as_they_do_the_penalty(rng):
    X = rng.normal(size=(27000, 5))
    y = X[:, 0] + rng.normal(size=len(X))
    model = ELMRegressor(200, alpha=1.0, random_state=0).fit(X[:9000], y[:9000])
    before = model._training.learner.statistics.moments[0].noise
    after = model.partial_fit(X[9000:], y[9000:])._training.learner.statistics.moments[0].noise
    assert before.min() > 0
    np.testing.assert_allclose(after, before / 3)


@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("all_work_is_large")
def test_auto_takes_8_bits_for_a_noisy_task(table, as_input):
    X, y, *_ = table
    assert ELMClassifier(200, alpha=1.0, random_state=0).fit(as_input(X), y).precision_ == "int8"


@pytest.mark.parametrize("alpha", ["auto", 1e-6])
@pytest.mark.parametrize("task", ["smooth", "faint direction", "linear"])
@pytest.mark.usefixtures("all_work_is_large")
def test_auto_loses_nothing_where_rounding_would_limit_the_fit(rng, task, alpha):
    X = rng.normal(size=(5000, 1 if task == "smooth" else 100))
    y = np.sinc(X[:, 0])
    if task == "linear":
        y = X.sum(axis=1)
    if task == "faint direction":
        y, X = X[:, 0] - X[:, 1], rng.normal(size=(5000, 1)) + 0.003 * X
    auto, wide = (
        ELMRegressor(300, alpha=alpha, precision=name, random_state=0).fit(X[:4000], y[:4000])
        for name in ("auto", "float32")
    )
    errors = [1 - model.score(X[4000:], y[4000:]) for model in (auto, wide)]
    assert errors[0] < 1.02 * errors[1]


@pytest.mark.parametrize("name", ["auto", "int8"])
@pytest.mark.usefixtures("all_work_is_large")
def test_a_cpu_that_saturates_gets_float32(table, monkeypatch, name):
    def saturating(left, right):
        pairs = (left[:, :, None] * right.astype(int)).reshape(len(left), -1, 2, right.shape[1])
        return pairs.sum(2).clip(-(2**15), 2**15 - 1).sum(1) - 128 * right.sum(0)

    monkeypatch.setattr(runtime, "int8_product", saturating)
    monkeypatch.setattr(runtime, "has_int8_products", runtime.has_int8_products.__wrapped__)
    model = ELMClassifier(200, alpha=1.0, precision=name, random_state=0).fit(*table[:2])
    assert model.precision_ == "float32"


@pytest.mark.parametrize("chosen", ["int8", "float32"])
def test_a_chosen_precision_gets_a_weight_scale_that_it_can_resolve(chosen):
    X, y = make_friedman1(4000, noise=0.5, random_state=0)
    model = ELMRegressor(400, precision=chosen, random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.92  # The best scale for float64 gives under 0.87.
