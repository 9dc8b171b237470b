"""Tables as they reach the estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from elmwood import AutoELMRegressor, ELMRegressor, load, save


def test_a_dask_frame_may_hold_dates_as_text(rng):
    dd = pytest.importorskip("dask.dataframe")
    days = rng.integers(300, size=60)
    X = pd.DataFrame(
        {"sold": (np.datetime64("2021-01-01") + days).astype(str), "x": rng.random(60)}
    )
    model = AutoELMRegressor("fast", random_state=0).fit(X, days)
    assert_allclose(model.predict(dd.from_pandas(X, 2)).compute(), model.predict(X), atol=1e-3)


@pytest.mark.parametrize(
    "table",
    [
        lambda at: at[:, None],
        lambda at: (at - at[0])[:, None],
        lambda at: pd.DataFrame({0: at, 1: 1.0}, index=np.arange(len(at))[::-1]),
        lambda at: pd.DataFrame({"at": pd.to_datetime(at, utc=True).tz_convert("Asia/Tokyo")}),
        lambda at: pl.DataFrame({"at": at, "n": 1}),
    ],
    ids=["dates", "durations", "pandas", "zone", "polars"],
)
def test_any_model_reads_dates_in_another_unit_as_the_same_instants(rng, tmp_path, table):
    seconds = rng.integers(10**6, size=60)
    at = np.datetime64("2024-01-01", "s") + seconds
    model = ELMRegressor(10, random_state=0).fit(table(at.astype("M8[ns]")), seconds)
    save(model, tmp_path / "model.elm")
    assert load(tmp_path / "model.elm").score(table(at.astype("M8[us]")), seconds) > 0.99


def test_a_plain_model_refuses_times_that_lost_their_zone():
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=20, freq="h", tz="Asia/Tokyo")})
    model = ELMRegressor(5).fit(X, np.arange(20))
    with pytest.raises(ValueError, match="time zone"):
        model.predict(X.assign(at=X["at"].dt.tz_localize(None)))


def test_a_plain_model_refuses_multiindex_columns_in_another_order(rng):
    X = pd.DataFrame({("a", "mean"): rng.random(30), ("a", "max"): rng.random(30)})
    model = ELMRegressor(10, random_state=0).fit(X, X["a", "mean"])
    assert model.score(X, X["a", "mean"]) > 0.99
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize("model", [ELMRegressor(5), AutoELMRegressor("fast")])
def test_an_integer_beyond_the_range_of_floats_is_refused(model):
    with pytest.raises(ValueError, match="too large"):
        model.fit(np.array([*range(30), 10**400], object)[:, None], np.arange(31))
