import copy
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.metrics.pairwise import sigmoid_kernel

from elmwood import KernelELMClassifier, KernelELMRegressor, load, save
from elmwood.estimators import kernel as kernel_module
from elmwood.kernel.factor import PANEL_ROWS
from elmwood.streaming import warm_up

FORMULAS = {
    "rbf": lambda A, B: np.exp(-0.3 * cdist(A, B, "sqeuclidean")),
    "laplace": lambda A, B: np.exp(-0.3 * cdist(A, B)),
    "polynomial": lambda A, B: (0.3 * A @ B.T + 1) ** 3,
    "linear": lambda A, B: A @ B.T,
}
FIXED = {"gamma": 0.3, "alpha": 0.2, "scale_inputs": False, "random_state": 0}


def naive(kernel, X, T, weight, X_new, intercept=True):
    """Solve the bordered system in one piece."""
    n = len(X)
    system = np.zeros((n + 1, n + 1))
    system[:n, :n] = kernel(X, X) + np.diag(FIXED["alpha"] / weight)
    system[n, :n] = system[:n, n] = intercept
    system[n, n] = not intercept
    solution = np.linalg.solve(system, np.vstack([T, 0 * T[:1]]))
    return kernel(X_new, X) @ solution[:n] + solution[n]


@pytest.fixture
def problem(rng):
    X = rng.normal(size=(150, 4))
    T = np.column_stack([np.sin(X[:, 0]) * X[:, 1], 100 + 5 * X[:, 2]]) + rng.normal(
        0, 0.1, (150, 2)
    )
    return X, T, rng.uniform(0.2, 3, 150), rng.normal(size=(20, 4))


@pytest.fixture
def closed_streams(monkeypatch):
    """Streams that fix their settings at once, as they do beyond some thousands of rows."""
    monkeypatch.setattr(warm_up, "WARM_UP_ROWS", 0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", [*FORMULAS, FORMULAS["rbf"]], ids=[*FORMULAS, "function"])
def test_an_exact_fit_is_its_equation(problem, kernel, intercept, device):
    X, T, weight, X_new = problem
    model = KernelELMRegressor(kernel, fit_intercept=intercept, device=device, **FIXED)
    expected = naive(FORMULAS.get(kernel, kernel), X, T, weight, X_new, intercept)
    assert_allclose(model.fit(X, T, weight).predict(X_new), expected, atol=1e-6)


def test_a_fit_of_several_panels_is_its_equation(rng, device):
    n_rows = 2 * PANEL_ROWS + 50
    X, T, X_new = rng.normal(size=(n_rows, 4)), rng.normal(size=(n_rows, 2)), np.eye(4)
    model = KernelELMRegressor(device=device, precision="float64", **FIXED).fit(X, T)
    expected = naive(FORMULAS["rbf"], X, T, np.ones(n_rows), X_new)
    assert_allclose(model.predict(X_new), expected, atol=1e-6)


def test_leave_one_out_equals_real_refits(problem):
    X, T, weight, _ = (part[:40] for part in problem)
    model = KernelELMRegressor(**FIXED).fit(X, T[:, :1], weight)
    missed = [
        T[i, 0] - naive(FORMULAS["rbf"], X[rest], T[rest], weight[rest], X[[i]])[0, 0]
        for i, rest in enumerate(~np.eye(40, dtype=bool))
    ]
    expected = np.average(np.square(missed), weights=weight) / np.cov(
        T[:, 0], aweights=weight, ddof=0
    )
    assert model.loo_error_ == pytest.approx(expected)


@pytest.mark.parametrize("kernel", FORMULAS)
def test_centres_are_penalised_by_their_own_kernel(problem, kernel, device):
    X, T, weight, X_new = problem
    model = KernelELMRegressor(kernel, n_centers=30, device=device, **FIXED).fit(X, T, weight)
    Z, k = model._layer.centers, FORMULAS[kernel]
    assert model.n_centers_ == len(np.unique(Z, axis=0)) == 30
    H = np.column_stack([k(X, Z), np.ones(len(X))])
    penalty = FIXED["alpha"] * np.pad(k(Z, Z), (0, 1))
    B = np.linalg.lstsq(H.T @ (weight[:, None] * H) + penalty, H.T @ (weight[:, None] * T))[0]
    assert_allclose(model.predict(X_new), k(X_new, Z) @ B[:-1] + B[-1], atol=1e-5)


@given(cuts=st.sets(st.integers(1, 89), min_size=1, max_size=12))
def test_extending_the_factor_equals_one_fit(cuts):
    X, y = make_friedman1(100, 5, random_state=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warm_up, "WARM_UP_ROWS", 0)
        first, *later = np.split(np.arange(90), sorted(cuts))
        model = KernelELMRegressor(**FIXED).fit(X[first], y[first])
        patch.setattr(model, "_train", None)  # A refit would fail.
        for batch in later:
            model.partial_fit(X[batch], y[batch]).predict(X[:1])
    expected = naive(FORMULAS["rbf"], X[:90], y[:90, None], np.ones(90), X[90:])[:, 0]
    assert_allclose(model.predict(X[90:]), expected, atol=1e-8)


@pytest.mark.usefixtures("closed_streams")
def test_late_classes_and_repeats_survive_a_file(digits, tmp_path, device):
    X, X_test, y, _ = digits
    settings = FIXED | {"gamma": 1e-3, "device": device}
    early = np.flatnonzero(y[:400] < 5)
    save(KernelELMClassifier(**settings).fit(X[early], y[early]), tmp_path / "model.elm")
    model = load(tmp_path / "model.elm").partial_fit(X[:400], y[:400])
    every = np.r_[early, :400]
    batch = KernelELMClassifier(**settings).fit(X[every], y[every])
    assert_allclose(model.decision_function(X_test), batch.decision_function(X_test), atol=1e-8)
    assert_array_equal(model.predict_proba(X_test).argmax(axis=1), model.predict(X_test))


@pytest.mark.usefixtures("closed_streams")
def test_a_repeated_batch_does_not_lower_the_error(friedman):
    X, _, y, _ = friedman
    model = KernelELMRegressor(random_state=0).fit(X, y)
    assert copy.copy(model).partial_fit(X, y).loo_error_ == pytest.approx(model.loo_error_)


@pytest.mark.usefixtures("closed_streams")
def test_a_stream_that_outgrows_the_exact_fit_moves_to_centres(friedman, monkeypatch):
    monkeypatch.setattr(kernel_module, "CAPACITY", kernel_module.Capacity(300, 0, 100))
    X, X_test, y, y_test = friedman
    model = KernelELMRegressor(random_state=0).fit(X[:250], y[:250])
    assert model.n_centers_ == 250
    assert model.partial_fit(X[250:], y[250:]).n_centers_ == 100
    assert model.score(X_test, y_test) > 0.85


@pytest.mark.usefixtures("closed_streams")
def test_a_new_penalty_takes_effect_in_a_stream(problem):
    X, T, weight, X_new = problem
    model = KernelELMRegressor(**FIXED | {"alpha": 50}).fit(X[:100], T[:100], weight[:100])
    model.set_params(**FIXED).partial_fit(X[100:], T[100:], weight[100:])
    assert_allclose(model.predict(X_new), naive(FORMULAS["rbf"], X, T, weight, X_new), atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "laplace", "polynomial"])
def test_xor(kernel):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(KernelELMClassifier(kernel).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_centers", [None, 100])
def test_a_smooth_function_is_fitted_closely(rng, n_centers):
    X, X_test = rng.uniform(-10, 10, (2, 400, 1))
    model = KernelELMRegressor(n_centers=n_centers, random_state=0).fit(X, np.sinc(X[:, 0] / np.pi))
    assert np.std(model.predict(X_test * 0.95) - np.sinc(X_test[:, 0] * 0.95 / np.pi)) < 1e-5


def test_fine_structure_is_found(rng):
    X = rng.random((1500, 2))
    y = (X * 6).astype(int).sum(axis=1) % 2
    model = KernelELMClassifier(random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.85


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("n_centers", [None, 60])
@pytest.mark.parametrize("kernel", FORMULAS)
def test_singular_kernels_without_a_penalty_stay_finite(rng, kernel, n_centers, precision):
    X = np.repeat(rng.normal(size=(40, 2)), 4, axis=0) + rng.normal(0, 1e-9, (160, 2))
    model = KernelELMRegressor(kernel, alpha=0, n_centers=n_centers, precision=precision)
    assert model.set_params(random_state=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99


def test_float32_gives_way_when_rounding_limits_it(rng, monkeypatch):
    monkeypatch.setattr("elmwood.selection.precision.SMALL_WORK", 0)
    X = rng.uniform(-3, 3, (300, 1))
    model = KernelELMRegressor(gamma=1, alpha=1e-9)
    assert model.fit(X, np.sin(X[:, 0])).precision_ == "float64"
    assert model.set_params(alpha=0.1).fit(X, rng.normal(size=300)).precision_ == "float32"


def test_duplicates_do_not_fool_the_search(friedman):
    X, X_test, y, _ = friedman
    once = KernelELMRegressor(random_state=0).fit(X, y, np.full(len(y), 3))
    thrice = KernelELMRegressor(random_state=0).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert thrice.n_centers_ == len(X)
    assert_allclose(thrice.predict(X_test), once.predict(X_test), atol=1e-6)


@pytest.mark.parametrize("n_centers", [None, 50])
def test_very_sparse_rows_stay_sparse(rng, n_centers):
    X = sparse.random_array((200, 2000), density=0.004, rng=rng, format="csr")
    y = X @ rng.normal(size=2000)
    model = KernelELMRegressor(n_centers=n_centers, random_state=0)
    dense = copy.copy(model).fit(X.toarray(), y)
    assert sparse.issparse(model.fit(X, y)._layer.centers)
    for rows in X, X.toarray():
        assert_allclose(model.predict(rows), dense.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "learn_metric"), [("rbf", "diagonal"), ("laplace", True), ("polynomial", True)]
)
def test_a_metric_finds_the_columns_that_matter(rng, kernel, learn_metric):
    X = rng.normal(size=(800, 20))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.1, 800)
    plain, learnt = (
        KernelELMRegressor(kernel, learn_metric=setting, degree=4, random_state=0)
        .fit(X[:500], y[:500])
        .score(X[500:], y[500:])
        for setting in (False, learn_metric)
    )
    assert 1 - learnt < 0.75 * (1 - plain)


def test_a_metric_does_not_flatter_the_intervals(rng):
    X = rng.normal(size=(2300, 60))
    y = X[:, :6].sum(axis=1) + rng.normal(0, 2, 2300)
    model = KernelELMRegressor("laplace", learn_metric=True, random_state=0).fit(X[:300], y[:300])
    low, high = model.predict_interval(X[300:]).T
    assert 0.86 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.95


def test_an_exact_kernel_too_large_is_refused_with_a_size_that_fits():
    X = np.broadcast_to(np.arange(3e6)[:, None], (3_000_000, 2))
    with pytest.raises(MemoryError, match=r"n_centers=\d+ fits") as refusal:
        KernelELMRegressor(n_centers=None).fit(X, X[:, 0])
    assert 1000 < int(re.search(r"n_centers=(\d+)", str(refusal.value))[1]) < 3_000_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "poly"}, "'polynomial'"),
        ({"n_centers": 0}, "n_centers"),
        ({"kernel": lambda x, z: 1.0}, r"shape \(n, m\)"),
        ({"kernel": lambda A, B: -sigmoid_kernel(A, B), "alpha": 1e-3}, "positive semi-definite"),
        ({"kernel": FORMULAS["rbf"], "learn_metric": True}, "gradient"),
    ],
)
def test_bad_settings_are_named(problem, settings, message):
    with pytest.raises(ValueError, match=message):
        KernelELMRegressor(**settings).fit(*problem[:2])


def test_a_function_is_not_saved(problem, tmp_path):
    with pytest.raises(TypeError, match="function"):
        save(KernelELMRegressor(FORMULAS["rbf"]).fit(*problem[:2]), tmp_path / "model.elm")


def test_centres_do_not_score_the_model(rng):
    X = rng.normal(size=(3000, 10))
    y = np.sin(X[:, 0]) + rng.normal(0, 0.3, 3000)
    model = KernelELMRegressor(gamma=0.3, alpha=1e-4, n_centers=300, random_state=0)
    model.fit(X[:1500], y[:1500])
    assert model.loo_error_ == pytest.approx(1 - model.score(X[1500:], y[1500:]), rel=0.15)


def test_rows_that_are_mostly_empty(rng):
    X = sparse.random_array((80, 20), density=0.02, rng=rng, format="csr")
    assert KernelELMRegressor(n_centers=10).fit(X, X.sum(axis=1)).n_centers_ == 10


def test_columns_share_a_scale_only_if_that_helps(rng):
    spread = rng.uniform(1, 3, 60)
    X = rng.normal(size=(400, 60)) * spread

    def distinct_gains(y):
        model = KernelELMRegressor(random_state=0).fit(X, y)
        return len(np.unique(model.predictor_.features.steps[0].scaler.gain))

    assert distinct_gains(X[:, spread > 2.5].sum(axis=1)) == 1
    assert distinct_gains(X[:, spread < 1.5].sum(axis=1)) == 60


def test_centres_take_float64_where_small_eigenvalues_matter(rng, monkeypatch):
    monkeypatch.setattr("elmwood.selection.precision.SMALL_WORK", 0)
    monkeypatch.setattr("elmwood.ridge.penalty.MAX_FLOAT_ERROR", np.inf)  # It cannot always tell.
    X = rng.normal(size=(1500, 10))
    model = KernelELMRegressor(n_centers=510, random_state=0)
    assert model.fit(X, X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 1500)).precision_ == "float64"
    assert model.fit(X, np.sign(X[:, 0]) + rng.normal(size=1500)).precision_ == "float32"
