"""What users get with no settings, on awkward data."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_friedman1
from threadpoolctl import threadpool_info

from elmwood import ELMClassifier, ELMRegressor, MultilayerELMClassifier, MultilayerELMRegressor


@pytest.fixture(params=["one layer", "stack"])
def regressor(request):
    model = ELMRegressor(150) if request.param == "one layer" else MultilayerELMRegressor((30, 150))
    return model.set_params(random_state=0)


@pytest.fixture(params=["one layer", "stack"])
def classifier(request):
    one_layer = request.param == "one layer"
    model = (
        ELMClassifier(300) if one_layer else MultilayerELMClassifier((40, 300), autoencoder="plain")
    )
    return model.set_params(random_state=0)


@pytest.fixture
def start_in_float32(monkeypatch):
    """Treat small jobs as large ones are treated."""
    monkeypatch.setattr("elmwood.selection.precision.SMALL_WORK", 0)


@pytest.mark.parametrize(
    ("activation", "weights"),
    [
        *((activation, "data") for activation in ("tanh", "sigmoid", "relu", "sine", "rbf")),
        ("sine", "random"),
        ("rbf", "random"),
        ("sigmoid", "uniform"),
        ("rbf", "uniform"),
    ],
)
def test_every_kind_of_node_works_untuned(digits, friedman, activation, weights):
    settings = {"activation": activation, "weights": weights, "random_state": 0}
    X, X_test, y, y_test = digits
    assert ELMClassifier(400, **settings).fit(X, y).score(X_test, y_test) > 0.95
    X, X_test, y, y_test = friedman
    assert ELMRegressor(200, **settings).fit(X, y).score(X_test, y_test) > 0.85


@given(st.lists(st.integers(-6, 6), min_size=5, max_size=5), st.integers(0, 4))
def test_units_and_offsets_change_nothing(exponents, shifted):
    X, y = make_friedman1(200, n_features=5, noise=1.0, random_state=0)
    changed = (X + 1e8 * (np.arange(5) == shifted)) * 10.0 ** np.array(exponents)
    expected = ELMRegressor(50, random_state=0).fit(X, y).predict(X)
    actual = ELMRegressor(50, random_state=0).fit(changed, y + 1e9).predict(changed)
    assert_allclose(actual - 1e9, expected, atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_units_and_offsets_change_nothing_on_sampled_rows(regressor, precision):
    X, y = make_friedman1(12000, n_features=5, noise=1.0, random_state=0)
    changed = X * [1e-6, 1, 1e6, 1e-60, 1e60] + [0, 1e8, 0, 0, 0]
    expected = regressor.set_params(precision=precision).fit(X, y).predict(X)
    assert_allclose(regressor.fit(changed, y + 1e9).predict(changed) - 1e9, expected, atol=0.1)


def test_constant_columns_are_ignored(friedman):
    X, X_test, y, _ = friedman
    expected = ELMRegressor(100, random_state=0).fit(X, y).predict(X_test)
    model = ELMRegressor(100, random_state=0).fit(np.column_stack([X, np.full(len(X), 0.1)]), y)
    assert_allclose(model.predict(np.column_stack([X_test, X_test[:, 0]])), expected, atol=1e-6)


def test_near_constant_pixels_do_not_become_noise(classifier, digits, rng):
    X, X_test, y, y_test = digits
    clean = classifier.fit(X, y).score(X_test, y_test)
    X, X_test = (np.hstack([A, 16 * (rng.random((len(A), 100)) < 0.002)]) for A in (X, X_test))
    assert classifier.fit(X, y).score(X_test, y_test) > clean - 0.015


def test_a_wild_value_does_not_crush_its_column(regressor, friedman):
    X, X_test, y, y_test = friedman
    clean = regressor.fit(X, y).score(X_test, y_test)
    X[:2, 3] = 999999
    assert regressor.fit(X, y).score(X_test, y_test) > clean - 0.03
    assert np.isfinite(regressor.set_params(precision="float32").fit(X, y).predict(X * 1e300)).all()


def test_repeated_rows_and_huge_weights_change_nothing(regressor, friedman):
    X, X_test, y, _ = friedman
    expected, alpha = regressor.fit(X, y).predict(X_test), regressor.alpha_
    regressor.fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert regressor.alpha_ == pytest.approx(3 * alpha)
    assert_allclose(regressor.predict(X_test), expected, atol=1e-5)
    assert_allclose(regressor.fit(X, y, np.full(len(y), 1e10)).predict(X_test), expected, atol=1e-5)


@pytest.mark.parametrize("copies", ["thrice", "thirty times", "bootstrap"])
def test_copies_among_many_rows_do_not_fool_the_penalty(rng, copies):
    X, y = make_friedman1(6000, noise=6.0, random_state=0)
    index = {
        "thrice": np.tile(np.arange(5000), 3),
        "thirty times": np.tile(np.arange(500), 30),
        "bootstrap": rng.integers(2000, size=2000),
    }[copies]
    model = ELMRegressor(600, random_state=0).fit(X[index], y[index])
    assert model.loo_error_ == pytest.approx(1 - model.score(X[5000:], y[5000:]), abs=0.1)


def test_one_overwhelming_weight(friedman):
    X, X_test, y, y_test = friedman
    model = ELMRegressor(150, random_state=0).fit(X, y, np.r_[1e10, np.ones(len(y) - 1)])
    assert model.predict(X[:1])[0] == pytest.approx(y[0], abs=1e-4)
    assert model.score(X_test, y_test) > 0.8


def test_rows_of_zero_weight_are_not_there(regressor, friedman):
    X, X_test, y, _ = friedman
    expected = regressor.fit(X[100:], y[100:]).predict(X_test)
    X[:100], y[:100] = 1e30, -1e30
    assert_allclose(regressor.fit(X, y, np.arange(len(y)) >= 100).predict(X_test), expected, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_xor(classifier, regressor, seed):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(classifier.set_params(random_state=seed).fit(X, y).predict(X), y)
    assert_allclose(regressor.set_params(random_state=seed).fit(X, y).predict(X), y, atol=1e-3)


def test_collinear_columns_and_one_feature(regressor, rng):
    x = rng.uniform(-3, 3, (200, 1))
    for X in x, np.hstack([x, 2 * x, -x, x + 1]):
        assert regressor.fit(X[:100], np.sin(x[:100, 0])).score(X[100:], np.sin(x[100:, 0])) > 0.999


def test_nothing_to_learn_from(classifier, regressor, rng):
    X = rng.random((60, 2))
    assert_allclose(regressor.fit(X, np.full(60, 0.1)).predict(X), 0.1)
    assert_allclose(regressor.fit(np.ones((60, 2)), X[:, 0]).predict(X), X[:, 0].mean(), 1e-6)
    assert_allclose(regressor.fit(X[:1], [3.0]).predict(X), 3)
    assert_array_equal(classifier.fit(X, ["only"] * 60).predict_proba(X), 1)
    assert set(classifier.fit(np.ones((60, 2)), np.arange(60) < 40).predict(X)) == {True}


def test_a_class_with_one_row(classifier, digits):
    X, X_test, y, y_test = digits
    classifier.fit(X, np.r_[99, y[1:]])
    assert classifier.predict_proba(X_test).shape[1] == 11
    assert classifier.score(X_test, y_test) > 0.95


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_smooth_regression_is_not_limited_by_rounding(start_in_float32, n_rows, seed):
    x = np.random.default_rng(seed).uniform(-10, 10, (n_rows, 1))
    model = ELMRegressor(200, random_state=seed).fit(x, np.sinc(x[:, 0] / np.pi))
    grid = np.linspace(-9.5, 9.5, 500)
    assert np.sqrt(np.mean((model.predict(grid[:, None]) - np.sinc(grid / np.pi)) ** 2)) < 1e-5


def test_float32_is_kept_only_where_it_costs_nothing(start_in_float32, digits):
    X, _, y, _ = digits
    for alpha in "auto", 1.0, 1e-6:
        assert ELMClassifier(200, alpha=alpha, random_state=0).fit(X, y).precision_ != "float64"
    x = np.linspace(-3, 3, 500)
    assert ELMRegressor(100, alpha=1e-9).fit(x[:, None], np.sin(x)).precision_ == "float64"


def test_a_signal_below_float32_rounding_is_found(start_in_float32, rng):
    common, signal = rng.normal(size=(2, 2000))
    X, y = np.column_stack([common, common + 1e-5 * signal]), signal + rng.normal(0, 0.3, 2000)
    model = ELMRegressor(100, weights="random", random_state=0)
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.7


def test_targets_in_unlike_units(friedman):
    X, X_test, y, _ = friedman
    Y = np.column_stack([y, X[:, 0] ** 2])
    expected = ELMRegressor(100, random_state=0).fit(X, Y).predict(X_test)
    model = ELMRegressor(100, random_state=0).fit(X, Y * [1e-40, 1e40])
    assert_allclose(model.predict(X_test) / [1e-40, 1e40], expected, atol=1e-6)


def test_direct_links_extrapolate_a_line(rng):
    X = rng.normal(size=(200, 3))
    model = ELMRegressor(20, direct_links=True, random_state=0).fit(X, X @ [1, 2, 3])
    assert_allclose(model.predict(10 * X), 10 * X @ [1, 2, 3], atol=1e-2)


def test_the_input_format_changes_nothing(classifier, digits):
    X, X_test, y, _ = (part[:200] for part in digits)
    expected = classifier.fit(X, y).predict_proba(X_test)
    for convert in np.uint8, np.float32, np.asfortranarray, sparse.csr_matrix, sparse.coo_array:
        actual = classifier.fit(convert(X), y).predict_proba(convert(X_test))
        assert_allclose(actual, expected, 0, 1e-5, err_msg=convert.__name__)


@pytest.mark.parametrize(
    ("classifier", "kind"), [("one layer", "sparse"), ("stack", "bytes")], indirect=["classifier"]
)
def test_memory_does_not_follow_the_rows(classifier, rng, kind):
    def peak(n_rows):
        if kind == "bytes":
            X = rng.integers(256, size=(n_rows, 100), dtype=np.uint8)
        else:
            X = sparse.random_array((n_rows, 100), density=0.015, format="csr", rng=rng)
        y = rng.integers(3, size=n_rows)
        tracemalloc.start()
        classifier.set_params(precision="float32").fit(X, y)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(150_000) < 1.3 * peak(15_000)


def test_no_global_state_or_input_is_touched(classifier, digits):
    X, _, y, _ = (part[:200] for part in digits)
    copy, state, pools = X.copy(), np.random.get_state(), threadpool_info()  # noqa: NPY002
    classifier.set_params(random_state=None, scale_inputs=False).fit(X, y).predict(X)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    assert threadpool_info() == pools
    assert_array_equal(X, copy)


def test_progress_is_shown_only_on_request(classifier, digits, capsys):
    X, _, y, _ = (part[:400] for part in digits)
    classifier.fit(X, y)
    assert capsys.readouterr() == ("", "")
    classifier.set_params(verbose=True).fit(X, y)
    assert "readout: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "n_rows"), [("uneven copies", 300), ("replicates", 300), ("replicates", 3000)]
)
def test_duplicates_are_left_out_together(rng, kind, n_rows):
    X, y = make_friedman1(5000, noise=6.0, random_state=0)
    model = ELMRegressor(600, random_state=0)
    expected = model.fit(X[:n_rows], y[:n_rows]).score(X[3000:], y[3000:])
    index = np.arange(n_rows).repeat(rng.integers(9, 12, n_rows))
    noise = rng.normal(0, 0.1, len(index)) * (kind == "replicates")
    assert model.fit(X[index], y[index] + noise).score(X[3000:], y[3000:]) > expected - 0.04


@pytest.mark.parametrize(("seed", "wild"), list(enumerate([1e5, 1e9] * 3)))
def test_one_wild_cell_is_harmless_with_any_seed(seed, wild):
    X, y = make_friedman1(1000, n_features=5, noise=0.5, random_state=0)
    X[0, 0] = wild
    assert ELMRegressor(300, random_state=seed).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_a_few_noisy_rows_are_not_interpolated():
    rng = np.random.default_rng(11)
    x = rng.random((8, 1))
    model = ELMRegressor(random_state=0).fit(x, 2 * x[:, 0] + rng.normal(0, 0.2, 8))
    grid = np.linspace(x.min(), x.max(), 100)
    assert_allclose(model.predict(grid[:, None]), 2 * grid, atol=0.6)


def test_a_few_very_heavy_rows_do_not_choose_the_penalty():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    train, test, weight = order[:600], order[600:], np.where(np.arange(600) < 3, 1e6, 1)
    model = ELMClassifier(300, random_state=0).fit(X[train], y[train], weight)
    assert model.score(X[test], y[test]) > 0.9
