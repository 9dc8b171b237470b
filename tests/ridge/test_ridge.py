"""Each fast path against the ridge equation written naively in float64."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from elmwood import ELMRegressor
from elmwood.backend import HOST, NumpyBackend
from elmwood.data.moments import MomentAccumulator
from elmwood.ridge import penalty as ridge
from elmwood.ridge.penalty import solve_system
from elmwood.ridge.systems import Dual, HiddenRows, Primal, prefers_dual


def naive_ridge(H, T, weight, alpha, intercept=True):
    """The function that maps hidden outputs to predictions."""

    def design(H):
        return np.column_stack([H, np.ones(len(H))]) if intercept else H

    A, penalty = design(H), np.diag([alpha] * H.shape[1] + [0] * intercept)
    B = np.linalg.solve(A.T * weight @ A + penalty, A.T * weight @ T)
    return lambda H: design(H) @ B


def system_of(form, H, T, weight, intercept=True):
    if form == "dual":
        return Dual(HiddenRows(H, T, weight), len(H), HOST, intercept, is_classification=False)
    total = MomentAccumulator(HOST)
    total.add(H.copy(), T, weight)
    return Primal(
        total.result(), HiddenRows(H, T, weight), HOST, intercept, is_classification=False
    )


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("alpha", [0.01, 30.0, "auto"])
@given(st.integers(0, 99), st.integers(10, 30), st.integers(1, 40), st.booleans(), st.booleans())
def test_fit_and_leave_one_out_equal_real_refits(
    form, alpha, seed, n_rows, width, intercept, collinear
):
    assume(form == "dual" or alpha != "auto" or not prefers_dual(n_rows, width))
    rng = np.random.default_rng(seed)
    H = rng.normal(1, 1, (n_rows, width))
    H = np.hstack([H, H]) if collinear else H
    T, weight = H[:, :1] + rng.normal(5, 1, (n_rows, 2)), rng.uniform(0.5, 2, n_rows)
    fit = solve_system(system_of(form, H, T, weight, intercept), alpha, np.ones(n_rows))
    assume(fit.alpha > 1e-4)  # Below this, the naive solve itself has few digits.
    tolerance = 1e-7
    expected = naive_ridge(H, T, weight, fit.alpha, intercept)(H)
    assert_allclose(fit.readout(H, HOST), expected, atol=tolerance)
    for row in range(0, n_rows, 4):
        others = weight * (np.arange(n_rows) != row)
        refit = naive_ridge(H, T, others, fit.alpha, intercept)
        assert_allclose(fit.residuals[row], (T - refit(H))[row], atol=tolerance)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_leaving_out_one_of_many_copies(form, rng):
    H, T, weight = rng.normal(size=(12, 4)), rng.normal(size=(12, 1)), np.full(12, 10.0)
    fit = solve_system(system_of(form, H, T, weight), 2.0, np.full(12, 0.1))
    refit = naive_ridge(H, T, np.r_[9, weight[1:]], 2.0)
    assert_allclose(fit.residuals[0], (T - refit(H))[0])


@pytest.mark.parametrize("largest_spectral", [0, 10**6], ids=["descent", "spectral"])
@pytest.mark.parametrize("n_hidden", [200, 800], ids=["primal", "dual"])
def test_the_chosen_penalty_is_near_the_best(monkeypatch, friedman, n_hidden, largest_spectral):
    monkeypatch.setattr(ridge, "MAX_SPECTRAL_SIZE", largest_spectral)
    X, _, y, _ = friedman
    model = ELMRegressor(n_hidden, weight_scale=1, random_state=0)
    fixed = [model.set_params(alpha=a).fit(X, y).loo_error_ for a in np.logspace(-6, 3, 19)]
    assert model.set_params(alpha="auto").fit(X, y).loo_error_ < 1.005 * min(fixed)
    assert model.penalty_path_[model.penalty_path_[:, 1].argmin(), 0] == pytest.approx(model.alpha_)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-8), ("float32", 5e-3)])
@pytest.mark.parametrize("n_hidden", [60, 700], ids=["primal", "dual"])
@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu", "sine", "rbf"])
def test_a_model_is_ridge_on_its_hidden_outputs(
    device, friedman, rng, activation, n_hidden, precision, tolerance
):
    X, X_test, y, _ = friedman
    weight = rng.uniform(0, 2, len(y))
    model = ELMRegressor(n_hidden, activation=activation, alpha=3.0, random_state=0)
    model.set_params(precision=precision, device=device).fit(X, y, weight)
    H, H_test = (model.hidden_outputs(rows).astype(float) for rows in (X, X_test))
    assert_allclose(model.predict(X_test), naive_ridge(H, y, weight, 3.0)(H_test), atol=tolerance)
    assert model.alpha_ == 3.0


@pytest.mark.parametrize("n_hidden", [20, 200])
def test_no_penalty_gives_the_pseudo_inverse(rng, n_hidden):
    X, y, X_test = rng.random((50, 8)), rng.random(50), rng.random((9, 8))
    papers = {"weights": "uniform", "weight_scale": 1, "scale_inputs": False, "alpha": 0}
    model = ELMRegressor(n_hidden, activation="sigmoid", fit_intercept=False, **papers)
    model.set_params(random_state=0).fit(X, y)
    B = np.linalg.pinv(model.hidden_outputs(X)) @ y
    assert_allclose(model.predict(X_test), model.hidden_outputs(X_test) @ B, atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_no_penalty_on_a_singular_layer_still_fits(precision):
    X = np.linspace(-1, 1, 400)[:, None]
    model = ELMRegressor(300, alpha=0, precision=precision, random_state=0).fit(X, X[:, 0] ** 2)
    assert_allclose(model.predict(X), X[:, 0] ** 2, atol=0.01)


def test_block_size_changes_only_rounding(monkeypatch, friedman):
    X, X_test, y, _ = friedman
    expected = ELMRegressor(100, random_state=0).fit(X, y).predict(X_test)
    monkeypatch.setattr(NumpyBackend, "block_rows", lambda self, width: 7)
    assert_allclose(ELMRegressor(100, random_state=0).fit(X, y).predict(X_test), expected, 1e-6)
