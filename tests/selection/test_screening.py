"""Wild targets, missing-value codes and inputs outside the training range."""

import dask.array as da
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy import sparse
from sklearn.base import clone

import elmwood
from elmwood import AutoELMRegressor, ELMRegressor, OutlierWarning, load, save
from elmwood.backend import HOST

MODELS = [
    ELMRegressor(100),
    elmwood.KernelELMRegressor(),
    elmwood.MultilayerELMRegressor((10, 100)),
    elmwood.DeepRVFLRegressor((30, 30)),
    elmwood.IncrementalELMRegressor(40),
    elmwood.DeepKernelELMRegressor(max_hidden=5, optimizer=None),
    AutoELMRegressor("fast"),
]


def name(model):
    return type(model).__name__


def elm(**parameters):
    return ELMRegressor(100, random_state=0, **parameters)


@pytest.fixture
def homes(rng):
    """Area, age and a useless column, and a price."""
    X = rng.uniform([30, 0, 0], [220, 80, 1], (600, 3))
    return X, 2000 * X[:, 0] * (1.5 - X[:, 1] / 100) + rng.normal(0, 10_000, 600)


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_a_mistyped_target_is_bounded(homes, model):
    X, y = homes
    y[2] *= 100
    with pytest.warns(OutlierWarning, match="in 1 row.*handle_outliers=False"):
        model = clone(model).set_params(random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.95


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize("model", [elm(), AutoELMRegressor("fast", random_state=0)], ids=name)
def test_a_saved_model_bounds_a_mistyped_target_in_a_batch(homes, tmp_path, model, batch_size):
    X, y = homes
    save(clone(model).fit(X[:300], y[:300]), tmp_path / "model.elm")
    y[300] *= 100
    batch = slice(300, 300 + batch_size)
    with pytest.warns(OutlierWarning):
        model = load(tmp_path / "model.elm").partial_fit(X[batch], y[batch])
    assert model.score(X[400:], y[400:]) > 0.97


@pytest.mark.filterwarnings("ignore::elmwood.OutlierWarning")
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_short_stream_with_mistakes_equals_one_fit(homes, start):
    X, y = homes
    y[1] *= 1000
    y[[50, 70, 90]], X[[10, 60, 80], 1] = -200, -200
    model = getattr(elm(), start)(X[:40], y[:40])
    for row in range(40, 100):
        model.partial_fit(X[[row]], y[[row]])
        if row % 25 == 0:
            model.predict(X[:1])
    assert_allclose(model.predict(X), elm().fit(X[:100], y[:100]).predict(X))
    assert model.score(X[100:], y[100:]) > 0.9


def test_a_new_level_is_learnt_after_three_rows(homes, tmp_path):
    X, y = homes
    save(elm().fit(X[:300], y[:300]), tmp_path / "model.elm")
    model = load(tmp_path / "model.elm")
    for row in range(300, 303):
        with pytest.warns(OutlierWarning):
            model.partial_fit(X[[row]], y[[row]] + 1e7)
    for row in range(303, 310):
        model.partial_fit(X[[row]], y[[row]] + 1e7)
    assert model.predict(X).mean() - y.mean() == pytest.approx(7 * 1e7 / 310, rel=0.3)
    whole_batch = load(tmp_path / "model.elm").partial_fit(X[300:], y[300:] + 1e7)
    assert whole_batch.predict(X).mean() - y.mean() == pytest.approx(1e7 / 2, rel=0.1)


def test_a_mistake_is_found_in_a_skewed_target(rng):
    X = rng.normal(size=(600, 3))
    y = np.exp(X[:, 0] + rng.normal(0, 0.2, 600))
    y[np.argsort(y[:300])[150]] *= 100
    with pytest.warns(OutlierWarning, match=f"{y.max():.10g}"):
        assert elm().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.7


def test_screening_can_be_turned_off(homes, tmp_path):
    X, y = homes
    y[[2, 400]] *= 100
    X[:9, 1] = y[10:19] = -9999
    save(elm(handle_outliers=False).fit(X[:300], y[:300]), tmp_path / "model.elm")
    model = load(tmp_path / "model.elm").partial_fit(X[300:], y[300:])
    # Least squares with an intercept keeps the mean of the targets that it has learnt.
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=1e-3)


def test_a_weight_counts_like_copies_of_a_wild_row(homes):
    X, y = homes
    y[2] *= 100
    weight = 1 + (np.arange(600) % 2 == 0)
    with pytest.warns(OutlierWarning):
        weighted, repeated = (
            elm().fit(X, y, weight),
            elm().fit(X.repeat(weight, axis=0), y.repeat(weight)),
        )
    assert_allclose(weighted.predict(2 * X), repeated.predict(2 * X), rtol=1e-4)


def test_chunks_are_screened_like_rows_in_memory(rng, tmp_path):
    X = rng.uniform(size=(9000, 2))
    y = 1 + X.sum(axis=1) + rng.normal(0, 0.1, 9000)
    y[5] *= 1000
    X[::7, 0] = -9999
    with pytest.warns(OutlierWarning):
        chunked, expected = elm().fit(da.from_array(X, 4000), y), elm().fit(X, y)
    assert_allclose(chunked.predict(3 * X[:50]), expected.predict(3 * X[:50]), rtol=1e-4)


def test_a_mistake_does_not_spoil_the_encoding_of_its_category(rng):
    town = rng.integers(60, size=900)
    X, y = pd.DataFrame({"town": [f"town {k}" for k in town]}), 5 + rng.normal(size=60)[town]
    y += rng.normal(0, 0.1, 900)
    y[0] *= 100
    with pytest.warns(OutlierWarning):
        model = AutoELMRegressor("fast", random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.95


@pytest.mark.parametrize("kind", ["far input", "rare regime", "heavy tail", "mostly zero", "price"])
def test_large_targets_that_are_real_are_kept(rng, kind):
    X = rng.normal(size=(500, 3))
    y = X[:, 0] + rng.normal(0, 0.1, 500)
    if kind == "far input":
        X[0, 0] = y[0] = 40
    elif kind == "rare regime":
        X[:, 1] = np.arange(500) < 6
        y += 100 * X[:, 1]
    elif kind == "price":
        X[:, 1] = np.arange(500) < 20
        y = np.where(X[:, 1], 999, 50 + 10 * y)
    elif kind == "heavy tail":
        y = rng.lognormal(0, 2, 500)
        y[0] = 3 * y.max()
    else:
        y = np.where(np.arange(500) < 50, rng.lognormal(0, 1.2, 500), 0)
        y[0] = 3 * y.max()
    assert_array_equal(elm().fit(X, y).predict(X), elm(handle_outliers=False).fit(X, y).predict(X))


@pytest.mark.parametrize(("code", "scale"), [(-200, 1), (-200, 200), (-200, 20000), (9999, 1)])
def test_a_code_among_the_targets_is_missing(rng, code, scale):
    X, is_coded = rng.uniform(size=(400, 2)), rng.random(400) < 0.3
    y = scale * (1 + 7 * X[:, 0])
    coded = np.where(is_coded, code, y)
    with pytest.warns(OutlierWarning, match=str(code)):
        model = elm().fit(X[:300], coded[:300])
    assert model.score(X, y) > 0.999
    with pytest.warns(OutlierWarning):
        assert model.partial_fit(X[300:], coded[300:]).score(X, y) > 0.999


@pytest.mark.parametrize("direct_links", [False, True])
def test_a_code_among_the_inputs_is_the_same_as_nan(homes, rng, direct_links):
    X, y = homes
    X[rng.random(600) < 0.1, 0] = np.nan
    coded = np.nan_to_num(X, nan=-200)
    expected = elm(direct_links=direct_links).fit(X[:300], y[:300])
    with pytest.warns(OutlierWarning, match="-200"):
        model = clone(expected).fit(coded[:300], y[:300])
    with pytest.warns(OutlierWarning, match="-200"):
        predicted = model.partial_fit(coded[300:400], y[300:400]).predict(coded)
    assert_allclose(predicted, expected.partial_fit(X[300:400], y[300:400]).predict(X))
    assert not np.isnan(coded).any()


def test_an_absurd_input_is_missing_and_a_trend_stops_at_zero(homes):
    model = elm().fit(*homes)
    missing, *absurd = model.predict([[area, 40, 0.5] for area in (np.nan, -9999, -200, 99999)])
    assert_allclose(absurd, missing)
    assert model.predict([[100, 500, 0.5]]) == 0


@pytest.mark.parametrize("slope", [0, 0.01])
@pytest.mark.parametrize("model", [MODELS[0], MODELS[1], MODELS[-1]], ids=name)
def test_a_row_number_carries_only_its_trend(rng, model, slope):
    X = np.column_stack([np.arange(1200), rng.normal(size=(1200, 2))])
    y = slope * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] + rng.normal(0, 0.1, 1200)
    model = clone(model).set_params(random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.9


@pytest.mark.parametrize(
    "model", [elmwood.ELMClassifier(200), elmwood.KernelELMClassifier()], ids=name
)
def test_a_timestamp_does_not_ruin_a_classifier(rng, model):
    X = np.column_stack([1.7e9 + 3600 * np.arange(2000), rng.normal(size=(2000, 2))])
    y = np.sin(2 * X[:, 1]) + X[:, 2] ** 2 > 1
    model = clone(model).set_params(random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8


def test_hidden_outputs_are_those_of_the_clipped_rows(homes):
    model = elm().fit(*homes)
    assert_allclose(*model.hidden_outputs([[100, 40, 2], [100, 40, 3]]))


def test_intervals_allow_for_a_trend_to_stop(rng):
    t = np.arange(800.0)[:, None]
    y = np.minimum(t[:, 0], 400) / 100 + rng.normal(0, 0.1, 800)
    lower, upper = elm().fit(t[:400], y[:400]).predict_interval(t[600:]).T
    assert np.mean((lower <= y[600:] + 0.3) & (y[600:] <= upper)) > 0.9


def test_the_range_follows_a_stream(tmp_path):
    t = np.linspace(0, 1.6, 800)[:, None]
    y = np.abs(t[:, 0] - 1)
    save(elm().fit(t[:500], y[:500]), tmp_path / "model.elm")
    model = load(tmp_path / "model.elm").partial_fit(t[500:], y[500:])
    assert model.score(t[600:], y[600:]) > 0.9


def test_every_form_of_a_model_treats_far_inputs_alike(homes, tmp_path):
    X, y = homes
    model = elm().fit(X, y)
    far = np.array([[400, 40, 3], [-9999, np.nan, 0], [np.nan, 500, -2], [100, 40, 0.5]])
    expected = model.predict(far)
    assert_allclose(model.predict(sparse.csr_array(far)), expected)
    save(model, tmp_path / "model.elm")
    assert_allclose(load(tmp_path / "model.elm").predict(far), expected)
    elmwood.to_onnx(model, tmp_path / "model.onnx", input_dtype="float64")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": far})
    assert_allclose(exported, expected, rtol=1e-5)


def test_a_file_holds_no_extreme_value(homes, tmp_path):
    X, y = homes
    save(elm().fit(X[:300], y[:300]).partial_fit(2 * X[300:], y[300:] + 1e5), tmp_path / "m.elm")
    parts = X[:300], 2 * X[300:], y[:300], y[300:] + 1e5
    extremes = np.hstack([extreme(part, axis=0) for part in parts for extreme in (np.min, np.max)])
    assert not any(
        np.isin(extremes, array).any() for array in load_file(tmp_path / "m.elm").values()
    )


def test_no_prediction_is_absurd_in_an_empty_corner_of_the_input_range(rng):
    # The columns rise together, as rooms and households do, so most of their box holds no row.
    size = rng.lognormal(size=(3000, 1))
    X = size * rng.lognormal(0, 0.05, (3000, 4))
    y = 100 * X[:, 0] / X[:, 1] + 10 * np.log(size[:, 0]) + rng.normal(0, 0.1, 3000)
    model = ELMRegressor(300, random_state=0).fit(X, y)
    corners = rng.uniform(X.min(axis=0), np.quantile(X, 0.99, axis=0), (500, 4))
    readout = model.predictor_.readout(model.hidden_outputs(corners), HOST)
    assert readout.min() < 0
    assert readout.max() > 3 * y.max()
    assert 0 <= model.predict(corners).min() < model.predict(corners).max() < 2 * y.max()
    model.partial_fit(np.tile(X, (3, 1)), np.tile(y, 3)).partial_fit(X, y - 2000)
    assert model.predict(X).mean() < -200
