"""What users get from the incremental ELMs and from HI-DKIELM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.utils import shuffle

from elmwood import (
    DeepKernelELMClassifier,
    DeepKernelELMRegressor,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    load,
    save,
)
from elmwood.growth.proposals import METHODS as INCREMENTAL_METHODS
from elmwood.growth.sample import GrowthSample
from elmwood.optimize import METHODS

DIGITS = shuffle(*load_digits(return_X_y=True), random_state=0)


@pytest.fixture
def friedman():
    """X, X_test, y, y_test, with enough rows that no fold models are needed, which is quicker."""
    X, y = make_friedman1(1800, n_features=6, noise=1.0, random_state=0)
    return X[:1300], X[1300:], y[:1300], y[1300:]


def incremental(max_hidden=15, kind=IncrementalELMRegressor, **settings):
    return kind(max_hidden, **{"weight_scale": 0.5, "random_state": 0} | settings)


def deep(*sizes, kind=DeepKernelELMRegressor, **settings):
    return kind(*sizes, **{"max_hidden": 8, "max_evals": 240, "random_state": 0} | settings)


@pytest.fixture(params=[incremental, deep])
def regressor(request):
    return request.param()


@pytest.fixture(params=[*INCREMENTAL_METHODS, "hcobso", None])
def any_method(request):
    if request.param in INCREMENTAL_METHODS:
        return incremental(method=request.param)
    return deep(optimizer=request.param, max_evals=60)


@pytest.mark.parametrize("method", INCREMENTAL_METHODS)
def test_every_method_learns_untuned(method, friedman):
    X, X_test, y, y_test = friedman
    model = IncrementalELMRegressor(20, method=method, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) > 0.5
    assert (np.diff(model.growth_curve_[:, 1]) <= 1e-12).all()
    assert model.hidden_outputs(X).shape == (len(X), model.n_hidden_)
    X, y = DIGITS
    model = incremental(22, IncrementalELMClassifier, method=method).fit(X[:1300], y[:1300])
    assert model.score(X[1300:], y[1300:]) > 0.7


@pytest.mark.parametrize(
    ("activation", "weights"),
    [
        ("sigmoid", "uniform"),
        ("relu", "uniform"),
        ("relu", "data"),
        ("sine", "random"),
        ("rbf", "data"),
        ("rbf", "uniform"),
    ],
)
def test_every_kind_of_node_grows(activation, weights, friedman):
    X, X_test, y, y_test = friedman
    settings = {"activation": activation, "weights": weights, "weight_scale": "auto"}
    for method in "em", "op" if activation == "rbf" else "b":
        assert incremental(25, method=method, **settings).fit(X, y).score(X_test, y_test) > 0.55


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_come_from_all_rows_not_the_sample(intercept):
    X, y = make_friedman1(9000, 5, noise=1.0, random_state=0)
    for model in incremental(), deep(alpha=0.1, max_evals=60):
        H = model.set_params(fit_intercept=intercept).fit(X, y).hidden_outputs(X)
        H, mean = H - intercept * H.mean(axis=0), intercept * y.mean()
        penalty = getattr(model, "alpha", 0) * np.eye(model.n_hidden_)
        expected = H @ np.linalg.solve(H.T @ H + penalty, H.T @ (y - mean)) + mean
        assert_allclose(model.predict(X), expected.clip(0), atol=1e-6)  # No target is negative.


def test_growth_stops_at_the_target_or_the_limit(regressor, friedman):
    X, _, y, _ = friedman
    errors = regressor.set_params(patience=None).fit(X, y).growth_curve_[:, 1]
    assert regressor.n_hidden_ == len(errors) == regressor.max_hidden
    assert regressor.set_params(target_error=errors[3] * 1.0001).fit(X, y).n_hidden_ == 4


@pytest.mark.parametrize(
    "model", [*(incremental(method=name) for name in INCREMENTAL_METHODS), deep()], ids=str
)
def test_a_small_noisy_set_is_not_overfitted(model, rng):
    X = rng.normal(size=(2080, 5))
    y = X[:, 0] + rng.normal(size=len(X))
    model = clone(model).set_params(max_hidden=150, patience=8).fit(X[:80], y[:80])
    assert model.n_hidden_ < 60
    assert model.score(X[80:], y[80:]) > 0.2  # The truth scores 0.5.


def test_hi_dkielm_keeps_the_largest_network_within_a_percent_of_the_best(rng):
    X = rng.normal(size=(1300, 3))
    y = X[:, 0] + rng.normal(size=1300)
    model = deep(max_hidden=20, optimizer=None, gamma=0.02).fit(X, y)
    sizes, _, errors = model.growth_curve_.T
    assert model.n_hidden_ == sizes[errors <= 1.01 * errors.min()].max() > sizes[errors.argmin()]


@pytest.mark.parametrize("method", INCREMENTAL_METHODS)
def test_a_warm_start_grows_the_fitted_nodes(method, friedman, tmp_path):
    X, _, y, _ = friedman
    model = incremental(6, method=method, patience=None, random_state=None).fit(X, y)
    H, curve = model.hidden_outputs(X), model.growth_curve_
    save(model, tmp_path / "model.elm")
    model = load(tmp_path / "model.elm").set_params(warm_start=True, max_hidden=14).fit(X, y)
    assert model.n_hidden_ > len(curve)
    assert model.growth_curve_[-1, 1] < curve[-1, 1]
    if method != "ag":  # It may swap its nodes for better ones.
        assert_allclose(model.hidden_outputs(X)[:, : len(curve)], H, atol=1e-12)
        assert_allclose(model.growth_curve_[: len(curve)], curve)


def test_xor_and_rows_with_nothing_to_learn(any_method, rng):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = clone(any_method)
    if hasattr(model, "method"):
        model.set_params(max_hidden=200, weight_scale=2.5, target_error=1e-4)
    assert_allclose(model.fit(X, y).predict(X), y, atol=0.02)
    X = rng.random((12, 2))
    assert_allclose(any_method.fit(X, np.full(12, 0.1)).predict(X), 0.1)
    assert_allclose(any_method.fit(np.ones((12, 2)), X[:, 0]).predict(X), X[:, 0].mean(), 1e-6)
    assert_allclose(any_method.fit(X[:1], [3.0]).predict(X), 3)
    assert np.isfinite(any_method.growth_curve_).all()


def test_b_elm_goes_on_when_no_line_fits_the_residual():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for seed in range(8):
        model = IncrementalELMClassifier(12, method="b", random_state=seed)
        assert model.fit(X, y).score(X, y) == 1


def test_a_search_takes_no_node_that_is_saturated_on_every_row(rng):
    X = rng.exponential(size=(400, 3))
    model = incremental(30, method="pc", weight_scale=6, patience=None).fit(X, rng.normal(size=400))
    assert model.hidden_outputs(X).std(axis=0).min() > 0.02


def test_few_distinct_rows_and_equal_columns(any_method, rng):
    x = rng.integers(3, size=300)
    X, y = np.column_stack([x, x, 2 * x]), np.array([1.0, 5.0, 2.0])[x]
    if hasattr(any_method, "method"):
        any_method.set_params(weight_scale=2.5)
    assert any_method.fit(X, y).score(X, y) > 0.9
    assert np.isfinite(any_method.predict(X + 0.5)).all()


@pytest.mark.parametrize("model", [incremental(20, method="op"), deep(max_hidden=20)], ids=str)
def test_a_contingency_table_is_learnt_cell_by_cell(model, rng):
    X = rng.integers(2, size=(2000, 3))
    parity = X.sum(axis=1) % 2
    assert_array_equal(model.fit(X, parity ^ (rng.random(2000) < 0.1)).predict(X).round(), parity)


@pytest.mark.parametrize("model", [incremental(40, weight_scale="auto"), deep(optimizer=None)])
def test_a_fast_wave_gets_narrow_nodes(model, rng):
    x = rng.uniform(-10, 10, (600, 1))
    assert model.fit(x, np.sin(2 * x[:, 0])).score(x, np.sin(2 * x[:, 0])) > 0.6


def test_weights_order_and_format_change_nothing(any_method, friedman, rng):
    X, X_test, y, _ = friedman
    weight = rng.integers(4, size=len(y))
    expected = any_method.set_params(max_hidden=4).fit(X, y, weight).predict(X_test)
    index = rng.permutation(np.arange(len(y)).repeat(weight))
    actual = any_method.fit(sparse.csr_array(X[index]), y[index]).predict(sparse.csr_array(X_test))
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("model", [incremental(5), deep((4,), max_hidden=3)], ids=str)
def test_every_device_grows_the_same_network(model, friedman, cuda):
    X, X_test, y, _ = friedman
    expected = clone(model).fit(X, y).predict(X_test)
    assert_allclose(clone(model).set_params(device=cuda).fit(X, y).predict(X_test), expected, 1e-6)


def with_flaw(flaw, rows, rng):
    X, X_test, y, y_test = (array.copy() for array in rows)
    weight = None
    if flaw == "wild cell":
        X[:2, 3] = 1e9
    elif flaw == "huge weight":
        weight = np.r_[1e10, np.ones(len(y) - 1)]
    elif flaw == "missing values":
        X[rng.random(X.shape) < 0.01] = np.nan
    elif flaw == "units":
        X, X_test = (A * 10.0 ** np.arange(-60, 120, 30) for A in (X, X_test))
        y, y_test = y * 1e40, y_test * 1e40
    else:
        index = rng.integers(len(y), size=3000)
        X, y = X[index], y[index] + rng.normal(0, 0.1, len(index))
    return (X, y, weight), (X_test, y_test)


def test_flawed_rows_cost_little(regressor, friedman, rng):
    X, X_test, y, y_test = friedman
    clean = regressor.fit(X, y).score(X_test, y_test)
    for flaw in "wild cell", "huge weight", "missing values", "units", "copies":
        train, test = with_flaw(flaw, friedman, rng)
        assert regressor.fit(*train).score(*test) > clean - 0.1, flaw


def test_probabilities_intervals_and_loo_error_hold_on_new_rows():
    X, y = make_classification(4400, 30, flip_y=0.3, random_state=0)
    for model in (
        deep(kind=DeepKernelELMClassifier, max_hidden=15, patience=None),
        incremental(40, IncrementalELMClassifier, method="b", patience=None),
    ):
        confidence = model.fit(X[:400], y[:400]).predict_proba(X[400:]).max(axis=1).mean()
        assert confidence == pytest.approx(model.score(X[400:], y[400:]), abs=0.06)
    X, y = make_friedman1(4400, noise=4.0, random_state=0)
    model = deep(max_hidden=15, patience=None).fit(X[:400], y[:400])
    low, high = model.predict_interval(X[400:]).T
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) == pytest.approx(0.9, abs=0.05)
    assert model.loo_error_ == pytest.approx(1 - model.score(X[400:], y[400:]), abs=0.12)


def test_the_search_finds_the_inputs_that_matter():
    X, y = make_friedman1(2000, 40, noise=0.5, random_state=0)
    searched, plain = (
        deep(max_hidden=12, max_evals=900, optimizer=name).fit(X[:1000], y[:1000])
        for name in ("hcobso", None)
    )
    assert searched.score(X[1000:], y[1000:]) > 0.9 > 0.75 > plain.score(X[1000:], y[1000:])


def test_without_a_search_nodes_sit_on_rows_and_share_a_width(friedman):
    X, _, y, _ = friedman
    model = deep(optimizer=None, gamma=0.7, scale_inputs=False).fit(X, y)
    H = model.hidden_outputs(X)
    distances = np.square(X[:, None] - X[H.argmax(axis=0)]).sum(axis=2)
    assert_allclose(H, np.exp(-0.7 * distances), atol=1e-9)


@pytest.mark.parametrize("name", METHODS)
def test_any_optimizer_searches_within_its_budget(name, friedman):
    told = []

    class Counted(METHODS[name]):
        def tell(self, values):
            told.append(len(values))
            super().tell(values)

    X, X_test, y, y_test = friedman
    model = deep(optimizer=Counted, max_hidden=4).fit(X, y)
    assert 4 * 80 <= sum(told) <= 4 * 240
    assert model.score(X_test, y_test) > 0.65


def test_a_faint_signal_under_a_common_factor_gets_a_weaker_penalty():
    rng = np.random.default_rng(0)
    detail = rng.normal(size=(1600, 10))
    X, y = rng.normal(size=(1600, 1)) + 0.01 * detail, detail[:, 0] - detail[:, 1]

    def score(alpha):
        return deep(max_evals=900, alpha=alpha).fit(X[:1300], y[:1300]).score(X[1300:], y[1300:])

    # While nothing has been learnt, the usual automatic penalty is about 10.
    assert score("auto") > score(10) + 0.2


def test_depth_is_kept_only_where_it_helps(rng):
    hidden, noise = rng.normal(size=(1250, 2)), rng.normal(size=(1250, 150))
    X = hidden @ rng.normal(size=(2, 150)) + 2 * noise
    y = np.sin(2 * hidden[:, 0]) + hidden[:, 0] * hidden[:, 1]
    assert deep(max_hidden=5, max_evals=120).fit(X, y).hidden_layer_sizes_ == (100,)
    assert (
        deep(max_hidden=5, max_evals=120)
        .fit(noise, noise[:, 0] + noise[:, 1] ** 2)
        .hidden_layer_sizes_
        == ()
    )
    assert deep((20, 5), max_hidden=1).fit(X[:300], y[:300]).hidden_layer_sizes_ == (20, 5)


def test_later_rows_change_the_weights_and_leave_the_nodes(rng):
    X, y = make_friedman1(12000, 5, noise=1.0, random_state=0)
    model = deep(max_hidden=4).fit(X[:9000], y[:9000])
    H = model.hidden_outputs(X)
    assert_array_equal(model.partial_fit(X[9000:], y[9000:]).hidden_outputs(X), H)
    H -= H.mean(axis=0)
    weights = np.linalg.solve(H.T @ H + model.alpha_ * np.eye(4), H.T @ y)
    assert_allclose(model.predict(X), H @ weights + y.mean(), atol=1e-6)
    X[y > 18, 0] = np.nan  # Informative missing values add an indicator input.
    assert model.partial_fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (incremental(method="x"), ValueError, "'method'.*'op'"),
        (incremental(method="pc", activation="rbf"), ValueError, "additive"),
        (incremental(method="b", fit_intercept=False), ValueError, "fit_intercept=True"),
        (incremental(patience=0), ValueError, "'patience'.*None or a positive"),
        (incremental(10**7), MemoryError, "max_hidden.*A width of"),
        (deep(max_hidden=10**7), MemoryError, "max_hidden.*A width of"),
        (deep((10**9,)), MemoryError, "hidden_layer_sizes"),
        (deep("deep"), ValueError, "'hidden_layer_sizes'.*'auto'"),
        (deep(optimizer="newton"), ValueError, "optimizer='newton'.*'hcobso'"),
        (deep(target_error=-1), ValueError, "'target_error'"),
    ],
)
def test_bad_settings_are_refused_with_a_remedy(model, error, words, friedman):
    with pytest.raises(error, match=words):
        model.fit(friedman[0], friedman[2])


def test_a_warm_start_refuses_another_network(friedman):
    X, _, y, _ = friedman
    model = incremental(5, warm_start=True).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=r"width of X is 5.*warm_start=False"):
        model.fit(X[:, :5], y)
    with pytest.raises(ValueError, match="max_hidden is 2"):
        model.set_params(max_hidden=2).fit(X, y)
    assert_array_equal(model.predict(X), expected)


def test_progress_is_shown_only_on_request(regressor, friedman, capsys):
    X, _, y, _ = friedman
    regressor.fit(X, y)
    assert capsys.readouterr() == ("", "")
    regressor.set_params(verbose=True).fit(X, y)
    assert "nodes: 100%" in capsys.readouterr().err


def test_a_target_that_is_reached_is_kept_and_ends_growth():
    X, y = make_friedman1(80, noise=0.1, random_state=0)
    model = IncrementalELMRegressor(target_error=0.15, warm_start=True, random_state=0).fit(X, y)
    assert model.score(X, y) >= 0.85
    assert model.n_hidden_ == model.fit(X, y).n_hidden_


def test_a_fold_model_replaces_a_network_whose_search_failed(monkeypatch):
    datasets = GrowthSample.datasets

    def hide_an_input_from_the_final_network(sample, features):
        final, *folds = datasets(sample, features)
        final.Z[:, 0] = 0
        return [final, *folds]

    monkeypatch.setattr(GrowthSample, "datasets", hide_an_input_from_the_final_network)
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.sin(X).sum(axis=1)
    model = DeepKernelELMRegressor(max_hidden=10, max_evals=90, random_state=0).fit(X[:99], y[:99])
    low, high = model.predict_interval(X[99:], 0.9).T
    assert model.score(X[99:], y[99:]) > 0.8
    assert np.mean((low <= y[99:]) & (y[99:] <= high)) > 0.8
