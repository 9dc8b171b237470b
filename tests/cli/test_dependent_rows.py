"""Time series and near-duplicates, on which a shuffled split would flatter the model."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import elmwood

DAYS = np.datetime64("2020-01-01") + np.arange(1000)
WIDE = "--set n_hidden=150 --set weight_scale=auto"


def slow_noise(rng, *shape):
    return lfilter([0.2], [1, -0.98], rng.normal(size=shape), axis=0)


@pytest.fixture
def sensors(rng):
    """Drifting sensors, of which one follows the target. The others only tell the day."""
    X = slow_noise(rng, 1000, 4)
    return pl.DataFrame(X).with_columns(date=DAYS, y=X[:, 0] + slow_noise(rng, 1000))


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def coverage(rows):
    lower, upper = elmwood.load("m.elm").predict_interval(rows, 0.9).T
    return rows["y"].is_between(pl.Series(lower), pl.Series(upper)).mean()


@pytest.mark.parametrize(
    ("change", "options", "name"),
    [
        (lambda frame: frame, "", "date"),
        (lambda frame: frame.reverse(), "", "date"),
        (shuffled, "", "date"),
        (lambda frame: shuffled(frame.with_columns(pl.col("date").dt.epoch("s"))), "", "date"),
        (lambda frame: frame, "--drop date", "date"),
        (lambda frame: frame.drop("date").with_row_index("day"), "", "day"),
    ],
    ids=["sorted", "newest first", "shuffled", "Unix time", "dropped", "numbered"],
)
def test_a_series_is_scored_on_its_latest_rows_with_no_option(
    shell, sensors, change, options, name
):
    summary = shell.fit(change(sensors[:600]), f"{WIDE} --set alpha=1e-3 {options}")
    assert (summary["validation"], summary["scored_rows"]) == (
        f"held out, the latest by {name!r}",
        120,
    )
    assert summary["r2"] < 0.6
    assert f"ordered by {name!r}" in summary["notes"][0]


@pytest.mark.parametrize(("n_shops", "n_days", "order"), [(4, 100, shuffled), (50, 8, None)])
def test_a_file_may_hold_a_series_for_each_shop(shell, rng, n_shops, n_days, order):
    shop, day = np.divmod(np.arange(n_shops * n_days), n_days)
    walks = rng.normal(size=(n_shops, n_days)).cumsum(axis=1).ravel()
    y = walks + 20 * (shop % 2) + 30 * np.sin(9 * day / n_days)
    frame = pl.DataFrame({"shop": shop % 2 * 100 + shop, "date": DAYS[day], "y": y})
    summary = shell.fit(order(frame) if order else frame, f"{WIDE} --set alpha=1e-3")
    assert summary["validation"] == "held out, the latest by 'date'"


@pytest.mark.parametrize(
    ("option", "rows"), [("", slice(600, 720)), ("--drop date", slice(700, None))]
)
def test_intervals_hold_on_later_rows_and_updates_keep_them(shell, sensors, option, rows):
    # A model that extrapolates the date is calibrated only as far ahead as the held-out rows reach.
    shell.fit(sensors[:600], f"{WIDE} {option}")
    assert coverage(sensors[rows]) > 0.75
    in_python = elmwood.load("m.elm")
    quantiles = in_python.estimator_.predictor_.calibration.quantiles
    in_python.partial_fit(sensors[600:700], sensors["y"][600:700])
    sensors[600:700].write_csv("new.csv")
    shell("update m.elm new.csv")
    assert not option or coverage(sensors[rows]) > 0.75
    for model in in_python, elmwood.load("m.elm"):
        np.testing.assert_array_equal(model.estimator_.predictor_.calibration.quantiles, quantiles)


def test_without_a_date_the_same_intervals_are_too_narrow(shell, sensors):
    shell.fit(sensors[:600].drop("date"), WIDE)
    assert coverage(sensors[600:720]) < 0.7
    assert coverage(sensors[700:]) < 0.6


def test_a_gain_on_the_latest_stretch_alone_changes_no_choice(shell, rng):
    # A trend that stops in the last fifth, where a model would do better without the date.
    x, level = rng.normal(size=200), np.r_[np.arange(160) / 20, np.full(40, 4)]
    frame = pl.DataFrame({"date": DAYS[:200], "x": x, "y": x + level})
    assert shell.fit(frame, "--time date")["columns"]["date"].startswith("date")


def test_the_rise_of_a_random_walk_scores_near_chance_and_is_not_claimed_surely(shell, rng):
    price = rng.normal(size=1020).cumsum()
    frame = pl.DataFrame({"date": DAYS, "close": price[:1000], "y": price[20:] > price[:1000]})
    assert shell.fit(frame[:800], WIDE)["accuracy"] < 0.75
    assert elmwood.load("m.elm").predict_proba(frame[800:]).max(axis=1).mean() < 0.75


def test_later_rows_choose_a_model_that_carries_a_trend(shell, rng):
    x = rng.normal(size=300)
    frame = pl.DataFrame({"date": DAYS[:300], "x": x, "y": np.arange(300) / 20 + x})
    frame[:200].write_csv("data.csv")
    shell("fit data.csv --target y --out m.elm --effort fast --time date")
    assert elmwood.load("m.elm").score(frame[200:], frame["y"][200:]) > 0.9


def test_time_changes_no_choice_where_later_rows_give_no_reason(shell, rng):
    x = rng.normal(size=300)
    frame = pl.DataFrame({"date": DAYS[:300], "x": x, "y": np.sin(2 * x) + rng.normal(0, 0.3, 300)})
    frame[:200].write_csv("data.csv")
    predictions = []
    for option, validation in [("", "in 5 folds"), ("--time date", "the latest")]:
        summary = shell.json(f"fit data.csv --target y --out m.elm --effort fast {option}")
        assert validation in summary["validation"]
        predictions.append(elmwood.load("m.elm").predict(frame[200:]))
    np.testing.assert_array_equal(*predictions)


def test_a_date_of_birth_or_a_month_does_not_order_the_rows(shell, rng):
    age = rng.permutation(600)
    frame = pl.DataFrame({"born": DAYS[age], "month": np.arange(600) // 5 % 12 + 1})
    y = np.exp(age / 200) + 5 * (frame["month"].to_numpy() > 9) + rng.normal(size=600)
    assert "folds" in shell.fit(frame.with_columns(y=y))["validation"]


def test_the_margin_of_r2_is_at_most_one(shell, rng):
    x = rng.normal(size=60)
    frame = pl.DataFrame({"step": np.arange(60), "x": x, "y": np.r_[99 * x[:48], x[48:]]})
    assert shell.fit(frame, "--time step")["margin"] == 1


@pytest.mark.parametrize(
    ("n_copies", "n_columns", "noise"), [(4, 6, 0.01), (2, 40, 0.1), (10, 3, 0.001)]
)
def test_near_duplicates_stay_on_one_side(shell, rng, n_copies, n_columns, noise):
    X = np.repeat(rng.normal(size=(80, n_columns)), n_copies, axis=0)
    y, colour = np.repeat(rng.normal(size=(2, 80)), n_copies, axis=1)
    frame = pl.DataFrame(X + noise * rng.normal(size=X.shape)).with_columns(
        y=y, colour=np.where(colour > 0, "red", "blue"), id=pl.format("r{}", pl.int_range(len(X)))
    )
    summary = shell.fit(shuffled(frame), f"{WIDE} --set alpha=1e-3")
    assert "near-duplicate rows" in summary["validation"]
    assert summary["r2"] < 0.15


@pytest.mark.parametrize(("n_clusters", "n_classes"), [(6, 2), (20, 20)])
def test_tight_clusters_and_classes_are_no_near_duplicates(shell, rng, n_clusters, n_classes):
    cluster = np.arange(10 * n_clusters) % n_clusters
    X = rng.normal(size=(n_clusters, 8))[cluster] + rng.normal(0, 0.05, (len(cluster), 8))
    frame = pl.DataFrame(X).with_columns(y=cluster % n_classes)
    assert shell.fit(frame, "--task classification")["accuracy"] > 0.95


def test_a_few_close_pairs_in_a_small_table_are_no_near_duplicates(shell, blobs):
    assert shell.fit(blobs)["validation"] == "held out in 5 folds"


@pytest.mark.parametrize("noise", [0, 0.3])
def test_rows_that_are_near_by_chance_are_independent(shell, rng, noise):
    x = rng.normal(size=300)
    frame = pl.DataFrame({"x": x, "y": np.sin(2 * x) + noise * rng.normal(size=300)})
    assert shell.fit(frame)["validation"] == "held out in 5 folds"
