"""A server such as gunicorn loads a model and then forks. Polars' threads do not survive that."""

import multiprocessing
import sys

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import elmwood
from elmwood.cli import app

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forking is unsafe or impossible elsewhere"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


@pytest.fixture
def frame(rng):
    columns = {"x": rng.normal(size=60), "n": rng.integers(9, size=60), "kind": [*"abc"] * 20}
    dates = pl.Series("at", np.arange(60) * 10**11).cast(pl.Datetime("us", "Asia/Tokyo"))
    return pl.DataFrame(columns).with_columns(dates, y=2 * pl.col("x"))


def assert_predicts_after_a_fork(model, X):
    expected = model.predict(X)
    assert_runs_after_a_fork(lambda: np.testing.assert_array_equal(model.predict(X), expected))


def assert_runs_after_a_fork(function):
    worker = multiprocessing.get_context("fork").Process(target=function)
    worker.start()
    worker.join(60)
    worker.kill()  # in case it hangs
    assert worker.exitcode == 0


def test_a_loaded_table_model(frame, tmp_path):
    frame.write_parquet(data := tmp_path / "data.parquet")
    options = ["--target", "y", "--model", "elm", "--out", str(tmp_path / "model.elm")]
    assert CliRunner().invoke(app, ["fit", str(data), *options]).exit_code == 0
    model = elmwood.load(tmp_path / "model.elm")
    assert_predicts_after_a_fork(model, frame)
    assert_predicts_after_a_fork(model, np.array(frame.rows(), object))


@pytest.mark.parametrize("target", ["y", "kind", "n"])
def test_a_table_model_also_scores_and_learns(frame, tmp_path, target):
    frame.write_parquet(data := tmp_path / "data.parquet")
    options = ["--target", target, "--model", "elm", "--out", str(tmp_path / "model.elm")]
    assert CliRunner().invoke(app, ["fit", str(data), *options]).exit_code == 0
    here, there = (elmwood.load(tmp_path / "model.elm") for _ in range(2))
    X, y = frame.drop(target), frame[target].to_numpy()
    expected = here.partial_fit(X, y).score(X, y)
    assert_runs_after_a_fork(
        lambda: np.testing.assert_allclose(there.partial_fit(X, y).score(X, y), expected)
    )


@pytest.mark.parametrize("model", [elmwood.ELMRegressor(10), elmwood.AutoELMRegressor("fast")])
def test_an_estimator_given_a_polars_frame_of_numbers(frame, model):
    X = frame["x", "n"]
    assert_predicts_after_a_fork(model.fit(X, frame["y"]), X)
