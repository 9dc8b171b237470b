import copy
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import make_friedman1
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, TimeSeriesSplit

from elmwood import AutoELMClassifier, AutoELMRegressor, ELMRegressor, load, save, to_onnx
from elmwood.auto import effort, entries, search
from elmwood.auto.blending import blend_weights
from elmwood.auto.tree_steps import find_steps
from elmwood.backend import HOST
from elmwood.base import can_learn_more
from elmwood.data.rows import Rows
from elmwood.data.targets import RegressionTargets
from elmwood.features.partition import Partition
from elmwood.kernel.setup import Capacity
from elmwood.preprocessing.piecewise_linear import piecewise_linear_encoding, quantile_transform
from elmwood.selection.validation import ValidationSet, merge_splits


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture
def small_efforts(monkeypatch):
    """Efforts for which some hundred rows are many."""
    for name, level in effort.EFFORTS.items():
        small = {"search_rows": 200, "validation_rows": 50, "capacity": Capacity(500, 0, 150)}
        monkeypatch.setitem(effort.EFFORTS, name, effort.Effort(**vars(level) | small))
    monkeypatch.setattr(search, "CHECK_ROWS", 200)


@pytest.fixture
def shop(rng):
    """Columns of every kind, and a price that depends on each."""
    size, town = rng.lognormal(3, 1, 400), rng.choice(["Oslo", "Lima", "Pune"], 400)
    sale, day = rng.random(400) < 0.5, rng.integers(0, 700, 400)
    price = np.log(size) + 2 * (town == "Lima") - sale + day / 300 + rng.normal(0, 0.1, 400)
    columns = {
        "size": [None if row % 20 == 0 else value for row, value in enumerate(size)],
        "town": town.tolist(),
        "sale": sale.tolist(),
        "day": [datetime.datetime(2020, 1, 1) + datetime.timedelta(int(d)) for d in day],
    }
    return columns, price


def test_frames_are_taken_as_they_are(shop, tmp_path):
    columns, price = shop
    frame = pd.DataFrame(columns)
    model = AutoELMRegressor("fast", random_state=0).fit(frame[:300], price[:300])
    assert model.score(frame[300:], price[300:]) > 0.9
    assert list(model.feature_names_in_) == list(columns)
    save(model, tmp_path / "model.elm")
    other = pl.DataFrame(columns).select(reversed(columns)).with_columns(extra=1)
    assert_allclose(load(tmp_path / "model.elm").predict(other), model.predict(frame))
    with pytest.raises(ValueError, match="town"):
        model.predict(frame.drop(columns="town"))


def test_it_beats_one_elm_on_skewed_and_idle_columns(rng):
    X = rng.lognormal(0, 2, (900, 12))
    y = np.sin(np.log(X[:, 0])) + (X[:, 1] > 0.3) + rng.normal(0, 0.1, 900)
    auto, plain = (
        m.fit(X[:400], y[:400]) for m in (AutoELMRegressor(random_state=0), ELMRegressor())
    )
    assert auto.score(X[400:], y[400:]) > max(0.85, plain.score(X[400:], y[400:]) + 0.2)
    board = auto.leaderboard_
    assert [entry["r2"] for entry in board] == sorted((e["r2"] for e in board), reverse=True)
    assert sum(entry["weight"] for entry in board) == pytest.approx(1)
    assert "metric" in board[0]["model"]


def test_the_best_effort_tries_every_family(friedman):
    X, _, y, _ = friedman
    model = AutoELMClassifier("best", random_state=0).fit(X[:60, :3], y[:60] > 14)
    assert {"wide ELM", "multilayer ELM", "HI-DKIELM"} < {e["model"] for e in model.leaderboard_}


@pytest.mark.usefixtures("small_efforts")
@pytest.mark.parametrize("n_rows", [450, 1500])
def test_many_rows_are_all_learnt_and_judged_at_full_size(n_rows, device):
    X, y = make_friedman1(4000, 6, noise=1, random_state=0)
    model = AutoELMRegressor("fast", device=device, random_state=0).fit(X[:n_rows], y[:n_rows])
    for network in (member.learner for member in model._training.learner.models):
        exact = n_rows < 500
        assert (network.n_rows if exact else network.statistics.moments[0].weight) == n_rows
    with pytest.raises(ValueError, match=r"at most 0\.995"):  # That takes 200 validation rows.
        model.predict_interval(X[:1], 0.998)
    assert 0.85 < coverage(model, X[2000:], y[2000:]) < 0.95


@pytest.mark.usefixtures("small_efforts")
def test_on_a_long_table_only_members_that_pay_learn_every_row(monkeypatch):
    X, y = make_friedman1(4000, 6, noise=1, random_state=0)
    model = AutoELMRegressor("fast", random_state=0).fit(X[:2000], y[:2000])
    assert len(model._training.learner.models) == 2
    monkeypatch.setattr(search, "MANY_ROWS", 1000)
    monkeypatch.setattr(search, "TRIAL_ROWS", 600)
    monkeypatch.setattr(entries, "BATCH_ROWS", 700)
    monkeypatch.setattr(entries, "MIN_GAIN_PER_MODEL", 1)
    (member,) = model.fit(X[:2000], y[:2000])._training.learner.models
    assert member.learner.statistics.moments[0].weight == 2000
    assert sum(entry["weight"] for entry in model.leaderboard_) == pytest.approx(1)
    assert 0.85 < coverage(model, X[2000:], y[2000:]) < 0.95


def test_groups_keep_the_intervals_honest(rng):
    groups = np.repeat(np.arange(400), 8)
    X = rng.normal(size=(400, 5))[groups] + rng.normal(0, 0.01, (3200, 5))
    y = X[:, 0] + rng.normal(size=400)[groups]
    model, new = AutoELMRegressor("fast", random_state=0), (X[480:], y[480:])
    assert coverage(model.fit(X[:480], y[:480]), *new) < 0.5
    assert coverage(model.fit(X[:480], y[:480], groups=groups[:480].astype(str)), *new) > 0.8


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(4), TimeSeriesSplit(30), LeaveOneOut(), LeaveOneGroupOut()]
)
def test_a_users_splits_are_respected(rng, cv):
    time = np.arange(120.0)
    rows, groups = Rows(time[:, None], time[:, None], np.ones(120)), time // 4
    splits = cv.split(rows.X, groups=groups if isinstance(cv, LeaveOneGroupOut) else None)
    held_out = ValidationSet.from_splits(
        rows, RegressionTargets(1, True), merge_splits(splits, 120), 1000, 1000, rng
    )
    assert 4 <= len(held_out.splits) <= 5
    for part in held_out.splits:
        seen, held = (held_out.rows_of(side).X[:, 0] for side in part)
        assert not np.intersect1d(seen, held).size
        if isinstance(cv, TimeSeriesSplit):
            assert seen.max() < held.min()
        if isinstance(cv, LeaveOneGroupOut):
            assert not np.intersect1d(seen // 4, held // 4).size


@pytest.mark.usefixtures("small_efforts")
def test_an_update_keeps_the_choices_and_outgrows_the_exact_fit(tmp_path):
    X, y = make_friedman1(2500, 6, noise=0.5, random_state=0)
    model = AutoELMRegressor("fast", cv=TimeSeriesSplit(2), random_state=0).fit(X[:100], y[:100])
    save(model, tmp_path / "model.elm")
    updated, scores = load(tmp_path / "model.elm"), [model.score(X[2000:], y[2000:])]
    for batch in slice(100, 400), slice(400, 2000):
        scores.append(updated.partial_fit(X[batch], y[batch]).score(X[2000:], y[2000:]))
    assert min(scores[1:]) > scores[0]
    assert updated.leaderboard_ == model.leaderboard_
    assert {member.learner.features.width for member in updated._training.learner.models} == {150}


def test_single_rows_wait_and_count_as_one_batch(friedman, tmp_path):
    X, X_test, y, _ = friedman
    model = AutoELMRegressor("fast", random_state=0).fit(X[:50], y[:50])
    expected = copy.deepcopy(model).partial_fit(X[50:60], y[50:60]).predict(X_test)
    assert not np.allclose(model.predict(X_test), expected)
    buffer = np.empty((1, X.shape[1]))
    for row in range(50, 60):
        buffer[:] = X[row]
        model.partial_fit(buffer, y[[row]])
    save(model, tmp_path / "model.elm", trainable=False)
    assert_array_equal(load(tmp_path / "model.elm").predict(X_test), expected)


@pytest.mark.parametrize("before", [0, np.nan])
def test_single_rows_give_a_late_column_the_scale_of_many(rng, tmp_path, before):
    X, later = rng.normal(size=(50, 3)), rng.normal(size=(64, 3))
    X[:, 2], later[0, 2] = before, 1e-3
    model = AutoELMRegressor("fast", random_state=0).fit(X, np.sin(X[:, 0]))
    expected = copy.deepcopy(model).partial_fit(later, later.sum(axis=1)).predict(later + 0.1)
    for number, row in enumerate(later[:, None]):
        model.partial_fit(row, row.sum(axis=1)).predict(row)
        if number == 10:
            save(model, tmp_path / "lean.elm", trainable=False)
            assert not can_learn_more(load(tmp_path / "lean.elm"))
            save(model, tmp_path / "model.elm", keep_rows=True)
            model = load(tmp_path / "model.elm")
    np.testing.assert_allclose(model.predict(later + 0.1), expected, atol=1e-6)


def test_a_stream_is_not_tied_to_its_first_rows(digits):
    X, X_test, y, y_test = digits
    order, model = np.argsort(y[:300]), AutoELMClassifier("fast", random_state=0)
    for batch in np.split(order, [1, 10, 50, 120, 250]):
        model.partial_fit(X[batch], y[batch])
    assert model.score(X_test, y_test) > 0.9
    assert_array_equal(model.predict_proba(X_test).argmax(axis=1), model.predict(X_test))


def test_a_failed_update_changes_nothing(friedman):
    X, X_test, y, _ = friedman
    model = AutoELMRegressor("fast").fit(X[:50], y[:50])
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:2], [1, np.nan])
    assert_array_equal(model.predict(X_test), before.predict(X_test))


@pytest.mark.parametrize("repeats", [1, 30])
def test_xor(repeats):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * repeats, [0, 1, 1, 0] * repeats
    assert_array_equal(AutoELMClassifier().fit(X, y).predict(X), y)


def test_wide_sparse_rows(rng):
    X = sparse.random_array((300, 3000), density=0.003, rng=rng, format="lil")
    y = rng.random(300) < 0.5
    X[:, :1] = y[:, None]
    model = AutoELMClassifier("fast", random_state=0).fit(X.tocsr()[:200], y[:200])
    assert model.score(X.tocsr()[200:], y[200:]) > 0.9
    dense = AutoELMClassifier("fast", random_state=0).fit(X.toarray()[:200], y[:200])
    assert "metric" in model.leaderboard_[0]["model"]
    assert_allclose(model.predict_proba(X.tocsr()), dense.predict_proba(X.toarray()), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"effort": "slow"}, None, "'fast', 'normal', 'best'"),
        ({}, [1, 2], "groups has 2 values"),
        ({}, [1] * 30, "one value"),
        ({"cv": []}, None, "no split"),
        ({"cv": [([0, 1], [1])]}, None, "both sides"),
        ({"cv": [([0, 1], [99])]}, None, "positions"),
    ],
)
def test_bad_settings_are_named(friedman, settings, groups, message):
    X, _, y, _ = friedman
    with pytest.raises(ValueError, match=message):
        AutoELMRegressor(**settings).fit(X[:30], y[:30], groups=groups)


def test_normal_scores_follow_the_ranks(rng):
    Z = np.column_stack([rng.lognormal(0, 3, 2000), np.zeros(2000)])
    scores = quantile_transform(Z)(Z, HOST)
    expected = stats.norm.ppf((stats.rankdata(Z[:, 0]) - 0.5) / 2000)
    assert np.corrcoef(scores[:, 0], expected)[0, 1] > 0.999
    assert not scores[:, 1].any()


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=80))
def test_bands_rise_and_stay_bounded(values):
    Z = np.array(values)[:, None]
    features = piecewise_linear_encoding(Z)(
        np.sort(np.vstack([Z, [[-1e15], [1e15]]]), axis=0), HOST
    )
    assert (np.diff(features, axis=0) >= -1e-12).all()
    assert np.linalg.norm(features[-1] - features[0]) <= 1 + 1e-9


def test_blending_averages_independent_errors_and_drops_poor_models(rng):
    residuals = [rng.normal(0, size, (50_000, 1)) for size in (1, 2, 50)]
    weight = np.ones(50_000)
    assert_allclose(blend_weights(residuals, weight, 3), [0.8, 0.2, 0], atol=0.01)
    assert_array_equal(blend_weights(residuals, weight, 1), [1, 0, 0])


@pytest.fixture
def by_region(small_efforts, monkeypatch):
    level = effort.Effort(**vars(effort.EFFORTS["fast"]) | {"region_rows": 400})
    monkeypatch.setitem(effort.EFFORTS, "fast", level)
    X = np.random.default_rng(0).random((4000, 2))
    y = (X * 6).astype(int).sum(axis=1) % 2
    return AutoELMClassifier("fast", random_state=0).fit(X[:2000], y[:2000]), X[2000:], y[2000:]


def test_regions_resolve_what_few_centres_blur(by_region, tmp_path):
    model, X, y = by_region
    assert max(model.leaderboard_, key=lambda entry: entry["weight"])["model"].endswith("by region")
    regional = model._training.learner.models[-1]
    sizes = [member.learner.n_rows for member in regional.models]
    assert sum(sizes) == 2000
    assert max(sizes) < 2 * min(sizes)
    assert model.score(X, y) > 0.88
    save(model, tmp_path / "model.elm")
    late = load(tmp_path / "model.elm").partial_fit([[3, 3]] * 5, [2] * 5)
    assert late.predict([[3, 3]]) == [2]
    assert late.score(X, y) > 0.88


def test_regions_are_exported(by_region, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, X, _ = by_region
    to_onnx(model, tmp_path / "model.onnx", input_dtype="float64")
    _, chances = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})
    assert_allclose(chances, model.predict_proba(X), atol=0.02)


@given(values=st.lists(st.integers(0, 9), min_size=1, max_size=60), n_regions=st.integers(2, 7))
def test_each_row_lies_in_one_region(values, n_regions):
    Z = np.array(values, float)[:, None]
    regions = Partition.fit(Z, n_regions)(np.arange(-2.0, 12)[:, None], HOST)
    assert_array_equal(np.sort(regions), np.tile(np.arange(n_regions) == n_regions - 1, (14, 1)))


def test_jumps_are_found_among_many_columns(rng):
    X = rng.random((1600, 140))
    y = 2 * (X[:, 0] > 0.3) + 2 * (X[:, 1] > 0.7) * (X[:, 2] < 0.4) + rng.normal(0, 0.3, 1600)
    assert (
        AutoELMRegressor("fast", random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:])
        > 0.88
    )


def test_noise_gets_no_steps(rng):
    assert not find_steps(rng.random((500, 50)), rng.normal(size=(500, 1)), np.ones(500))


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.filterwarnings("ignore:These columns are not used")
def test_a_category_does_not_leak_across_splits(rng, by_time):
    patient, x = np.repeat(np.arange(80), 8), rng.normal(size=640)
    y = x + 2 * rng.normal(size=80)[patient]
    frame = pd.DataFrame({"x": x, "patient": [f"p{number}" for number in patient]})
    model = AutoELMRegressor("fast", cv=TimeSeriesSplit() if by_time else None, random_state=0)
    assert model.fit(frame, y, groups=None if by_time else patient).leaderboard_[0]["r2"] < 0.5


def test_an_encoding_is_not_learnt_from_a_first_batch():
    rows, y = [[0.5, "a"], [1.5, "b"], [2.5, "a"]] * 4, [1, 2, 3] * 4
    with pytest.raises(ValueError, match="Call fit"):
        AutoELMRegressor("fast").partial_fit(rows, y)
    assert AutoELMRegressor("fast").fit(rows, y).partial_fit(rows, y).score(rows, y) > 0.9


@pytest.mark.parametrize("level", ["fast", "normal"])
def test_a_faint_signal_under_a_strong_factor_is_found(rng, tmp_path, level):
    amounts, wavelength = rng.random((300, 3)), np.linspace(0, 1, 60)
    peaks = np.exp(-np.square((wavelength - np.array([[0.3], [0.4], [0.7]])) / 0.1))
    baseline = rng.normal(size=(300, 2)) @ [np.ones(60), wavelength]
    X, y = 0.02 * amounts @ peaks + baseline + rng.normal(0, 1e-4, (300, 60)), amounts[:, 0]
    model = AutoELMRegressor(level, random_state=0).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.95
    save(model.partial_fit(X[100:200], y[100:200]), tmp_path / "model.elm")
    assert load(tmp_path / "model.elm").score(X[200:], y[200:]) > 0.95


def test_a_linear_model_is_not_tried_where_it_is_no_better():
    model = AutoELMRegressor("fast", random_state=0).fit(*make_friedman1(150, random_state=0))
    assert all(entry["model"].startswith("laplace") for entry in model.leaderboard_)
