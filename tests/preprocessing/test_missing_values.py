import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood import (
    ELMAutoencoder,
    ELMClassifier,
    ELMRegressor,
    MultilayerELMClassifier,
    load,
    save,
)
from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.data.targets import RegressionTargets
from elmwood.features import layers
from elmwood.preprocessing.imputation import MAX_SPARSE_WIDTH, N_SOLVER_STEPS
from elmwood.selection.context import FitContext

KINDS = ("Regressor", "Autoencoder", "SemiSupervisedELMClassifier")


def with_missing(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def correlated(n_rows, width=8, seed=0):
    """Columns of different units that share three causes, and a target that depends on those."""
    mixing = np.random.default_rng(99).normal(size=(3, width))
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(n_rows, 3))
    X = causes @ mixing + rng.normal(0, 0.2, (n_rows, width))
    return (X + 5) * np.logspace(-2, 3, width), np.sin(causes[:, 0]) + causes[:, 1] * causes[:, 2]


def input_step(X, y=None, **options):
    y = np.zeros(X.shape[0]) if y is None else y
    context = FitContext.from_rows(
        Rows(X, y[:, None], np.ones(len(y))), RegressionTargets(1, True), 2048, 0, HOST, False
    )
    return context.inputs(**{"scaled": False} | options).steps[0]


def test_an_imputed_value_is_the_gaussian_conditional_mean():
    X = with_missing(correlated(300)[0], 0.3)
    X = X[np.isnan(X).sum(axis=1) <= N_SOLVER_STEPS]
    step = input_step(X, indicators=False)
    mean, gain, factors = step.imputer.mean, step.imputer.gain, step.imputer.factors.astype(float)
    covariance = np.linalg.inv(np.eye(8) - factors @ factors.T)
    expected = (X - mean) * gain
    for u, missing in zip(expected, np.isnan(X), strict=True):
        u[missing] = covariance[missing][:, ~missing] @ np.linalg.solve(
            covariance[~missing][:, ~missing], u[~missing]
        )
    imputed = step(X, HOST)
    assert_allclose((imputed - mean) * gain, expected, atol=1e-4)
    assert_array_equal(imputed[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize("width", [8, 300])
@pytest.mark.parametrize("share_at_fit", [0, 0.2])
def test_imputed_values_are_near_the_hidden_values(width, share_at_fit):
    X, X_new = (correlated(600, width, seed)[0] for seed in (0, 1))
    step = input_step(with_missing(X, share_at_fit), indicators=False)
    incomplete = with_missing(X_new, seed=1)
    errors = (step(incomplete, HOST) - X_new) / X.std(axis=0)
    assert np.square(errors[np.isnan(incomplete)]).mean() < 0.2  # The mean would give 1.


def test_chance_correlations_do_not_steer_the_imputer(rng):
    step = input_step(with_missing(rng.normal(size=(80, 60))), indicators=False)
    incomplete = with_missing(rng.normal(size=(200, 60)), seed=1)
    assert np.square(step(incomplete, HOST)[np.isnan(incomplete)]).mean() < 0.05


def test_an_outlier_does_not_spoil_the_imputation_of_other_rows():
    X = correlated(600)[0]
    incomplete = with_missing(X)
    incomplete[0] = np.r_[1e200, np.nan, X[0, 2:]]
    imputed = input_step(incomplete, indicators=False)(incomplete, HOST)
    errors = (imputed[1:] - X[1:]) / X.std(axis=0)
    assert np.square(errors[np.isnan(incomplete[1:])]).mean() < 0.25
    assert np.isfinite(imputed).all()


@pytest.mark.parametrize("scale_inputs", [True, False])
def test_the_imputer_beats_the_mean(scale_inputs):
    (X, y), (X_test, y_test) = correlated(800), correlated(800, seed=1)
    X, X_test = (with_missing(A / X.std(axis=0), seed=seed) for seed, A in enumerate([X, X_test]))
    model = ELMRegressor(150, scale_inputs=scale_inputs, random_state=0)
    baseline = make_pipeline(SimpleImputer(), clone(model)).fit(X, y).score(X_test, y_test)
    assert model.fit(X, y).score(X_test, y_test) > baseline + 0.05


@pytest.mark.parametrize("model", [ELMClassifier(150), MultilayerELMClassifier((10, 150))], ids=str)
@pytest.mark.parametrize("rule", ["alone", "with another column", "in a column of one value"])
def test_informative_missingness_is_learnt(rng, model, rule):
    X, missing = with_missing(rng.normal(size=(1500, 4)), 0.03), rng.random(1500) < 0.5
    X[:, 0] = np.where(missing, np.nan, 1 if "one value" in rule else rng.normal(size=1500))
    y = missing ^ (X[:, 1] > 0) if "another" in rule else missing
    assert model.set_params(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_only_informative_columns_get_an_indicator_and_equal_patterns_share_one():
    X, y = correlated(1000)
    X = with_missing(X, 0.1)
    X[:, 5:7] = np.where(y[:, None] > 1, np.nan, correlated(1000)[0][:, 5:7])
    step = input_step(X, y)
    assert step.indicator_columns.tolist() == [5]
    assert_array_equal(step(X, HOST)[:, 8] > 0, y > 1)
    assert input_step(X, y, indicators=False).width == 8


@pytest.mark.parametrize("model", [ELMRegressor(60), ELMAutoencoder(6)], ids=str)
def test_columns_and_rows_without_values(model):
    X, y = correlated(200)
    X[:, 2] = X[7] = np.nan
    model.set_params(random_state=0).fit(X, y)
    apply = getattr(model, "predict", None) or model.transform
    expected = apply(X)
    assert np.isfinite(expected).all()
    X[:, 2] = 1e9
    assert_allclose(apply(X), expected, atol=1e-9)


def test_without_any_value_the_mean_is_predicted():
    model = ELMRegressor(10).fit(np.full((50, 3), np.nan), np.arange(50.0))
    assert_allclose(model.predict([[np.nan, 1, 2]]), 24.5)


def test_a_value_outside_the_subsample_gives_its_column_a_scale():
    X, y = correlated(9000)
    X[2:, 0], X[:2, 0] = np.nan, [1e6, 1e6 + 4]
    assert_allclose(np.abs(input_step(X, y, scaled=True)(X[:3], HOST)[:, 0]).max(), 4, atol=2.1)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        np.ma.masked_invalid,
        np.asfortranarray,
        lambda X: np.where(np.isnan(X), -np.nan, X).astype(np.float16),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
        lambda X: np.where(np.isnan(X), pd.NA, X),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.DataFrame(np.where(np.isnan(X), pd.NA, X)),
    ],
)
def test_every_spelling_of_a_missing_value_is_the_same(rng, convert):
    X = with_missing(rng.integers(4, size=(200, 5)).cumsum(axis=1))
    y, model = np.isnan(X[:, 0]) + rng.normal(0, 0.1, 200), ELMRegressor(40, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(convert(X), y).predict(convert(X)), expected, atol=1e-7)


def test_wide_sparse_rows_stay_sparse(rng):
    X = sparse.random_array((150, MAX_SPARSE_WIDTH + 1), density=0.002, rng=rng, format="lil")
    y = np.arange(150) % 2
    X[np.flatnonzero(y), 3] = np.nan
    X = X.tocsr()
    Z = input_step(X, y, scaled=True)(X, HOST)
    assert Z.nnz <= X.nnz + y.sum()
    assert np.isfinite(Z.data).all()
    assert_array_equal(Z[:, [-1]].toarray()[:, 0] > 0, y)
    assert np.isnan(X.data).sum() == y.sum()


@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 6), st.floats(0, 1))
def test_any_pattern_gives_finite_inputs_row_by_row(seed, n_rows, width, share):
    X = with_missing(correlated(n_rows, width, seed)[0], share, seed)
    step, before = input_step(X, scaled=True), X.copy()
    Z = step(X, HOST)
    assert np.isfinite(Z).all()
    assert_allclose(np.vstack([step(row[None], HOST) for row in X]), Z, atol=1e-6)
    assert_array_equal(X, before)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_many_rows_are_imputed_as_a_few_are(monkeypatch, convert):
    monkeypatch.setattr(layers, "IMPUTED_VALUES_AT_A_TIME", 50_000)
    X, y = correlated(9000)
    X = convert(with_missing(X))
    model = ELMRegressor(80, random_state=0).fit(X[:300], y[:300])
    few_at_a_time = [model.predict(X[start : start + 1000]) for start in range(0, 9000, 1000)]
    assert_allclose(model.predict(X), np.concatenate(few_at_a_time), atol=1e-6)


@pytest.mark.parametrize("n_rows", [300, 9000])
def test_units_and_offsets_do_not_matter(n_rows):
    X, y = correlated(n_rows)
    X, model = with_missing(X), ELMRegressor(40, random_state=0)
    moved = (X + 1000 * np.nanstd(X, axis=0)) * np.logspace(-30, 30, 8)
    assert_allclose(model.fit(moved, y).predict(moved), model.fit(X, y).predict(X), atol=1e-5)


def test_weights_repeats_order_and_streams_agree(rng):
    X, y = correlated(200)
    X, counts, model = with_missing(X), rng.integers(3, size=200), ELMRegressor(40, random_state=0)
    expected, streamed = model.fit(X, y, counts).predict(X), clone(model)
    for batch in np.array_split(rng.permutation(np.repeat(np.arange(200), counts)), 7):
        streamed.partial_fit(X[batch], y[batch])
    assert_allclose(streamed.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-7), ("float32", 2e-3)])
def test_devices_precisions_and_files_agree(device, tmp_path, precision, tolerance):
    X, y = correlated(400)
    X[y > 1, 0] = np.nan
    X[:100] = with_missing(X[:100])
    model = ELMRegressor(40, alpha=1, random_state=0)
    expected = model.fit(X, y).predict(X)
    model.set_params(device=device, precision=precision).fit(X, y)
    assert_allclose(model.predict(X), expected, atol=tolerance)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))


def test_missing_values_may_first_appear_late_in_a_stream():
    (X, y), (X_test, y_test) = correlated(14000), correlated(1000, seed=1)
    model, X_test = ELMRegressor(150, random_state=0).fit(X[:9000], y[:9000]), with_missing(X_test)
    assert model.score(X_test, y_test) > 0.7
    assert model.partial_fit(with_missing(X[9000:], seed=1), y[9000:]).score(X_test, y_test) > 0.7


def test_a_column_may_get_its_first_values_late_in_a_stream(rng):
    X = np.column_stack([rng.normal(size=30000), rng.normal(1e6, 1, 30000)])
    X[:9000, 1] = np.nan
    y = X[:, 0] + np.nan_to_num(X[:, 1] - 1e6)
    model = ELMRegressor(60, random_state=0).fit(X[:9000], y[:9000])
    assert model.partial_fit(X[9000:], y[9000:]).score(X[-500:], y[-500:]) > 0.95


@pytest.mark.parametrize("model", [ELMRegressor(60), ELMRegressor(60, activation="rbf")], ids=str)
def test_late_informative_missingness_gets_an_indicator_and_the_sums_stay_exact(rng, model):
    X, missing = rng.normal(size=(20000, 3)), (rng.random(20000) < 0.4) & (np.arange(20000) > 9000)
    X[missing, 1] = np.nan
    y = X[:, 0] + 3 * missing
    model.set_params(random_state=0).fit(X[:9000], y[:9000]).partial_fit(X[9000:], y[9000:])
    assert model.score(X[-500:], y[-500:]) > 0.95
    moments = model._training.learner.statistics.moments[0]
    assert_allclose(moments.mean, model.hidden_outputs(X).mean(axis=0), atol=1e-10)


def test_a_stream_keeps_warming_up_while_an_incomplete_column_drifts():
    X, y = correlated(9000)
    assert not ELMRegressor(10).partial_fit(with_missing(X), y)._training.warming_up
    order = np.argsort(X[:, 0])
    assert ELMRegressor(10).partial_fit(with_missing(X[order]), y)._training.warming_up


@pytest.mark.parametrize("name", [name for name in elmwood.__all__ if name.endswith(KINDS)])
def test_every_estimator_takes_missing_values(name):
    X, y = correlated(240, width=5)
    model, X = getattr(elmwood, name)(random_state=0), with_missing(X, 0.1)
    sizes = {"n_hidden": 60, "max_hidden": 5, "hidden_layer_sizes": (8, 60), "effort": "fast"}
    model.set_params(**{key: size for key, size in sizes.items() if key in model.get_params()})
    missing = np.isnan(X[:, 0])
    y = 0.1 * y + 5 * missing if name.endswith("Regressor") else missing * 1
    if name.endswith("Autoencoder"):
        model = make_pipeline(model, ELMRegressor(60, random_state=0))
    assert model.fit(X[:180], y[:180]).score(X[180:], y[180:]) > (0.95 if "Semi" in name else 0.5)
    with pytest.raises(ValueError, match="infinit"):
        model.predict(np.where(missing[:, None], np.inf, X))


def test_a_missing_time_is_a_missing_value():
    X, y = correlated(100)
    X, model = with_missing(100 * X).round(), ELMRegressor(20, random_state=0)
    times = np.where(np.isnan(X), np.timedelta64("NaT", "s"), np.nan_to_num(X).astype("m8[s]"))
    assert_allclose(model.fit(times, y).predict(times), model.fit(X, y).predict(X))
