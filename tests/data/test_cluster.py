import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

from elmwood import ELMClassifier, ELMRegressor, KernelELMClassifier, MultilayerELMClassifier


@pytest.fixture(scope="module", autouse=True)
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # Without a dashboard the scheduler still answers health checks, on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def watched(X, on_read):
    """X as a Dask array that calls `on_read` with the number of each chunk that is read."""

    def read(chunk, block_id):
        on_read(block_id[0])
        return chunk

    return da.from_array(X, (3000, -1)).map_blocks(read, meta=X[:0])


def assert_same(model, expected, X):
    assert model.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        ELMClassifier(30, class_weight="balanced"),
        MultilayerELMClassifier((6, 15), autoencoder="fisher", depth="full"),
        KernelELMClassifier(n_centers=20),
    ],
    ids=["elm", "fisher", "kernel"],
)
def test_workers_give_the_local_model(table, model, tmp_path):
    X, y, weight = table
    model = clone(model).set_params(random_state=0)
    lazy_X = watched(X, lambda _: (tmp_path / str(os.getpid())).touch())
    model.fit(lazy_X, da.from_array(y, 7000), da.from_array(weight, 5000))
    assert_same(model, clone(model).fit(*table), X)
    readers = {int(path.name) for path in tmp_path.iterdir()}
    assert readers
    assert os.getpid() not in readers


def test_a_frame_is_fitted_and_predicted_by_the_workers(table):
    X, y = pd.DataFrame(table[0]).add_prefix("x"), table[1]
    lazy_X = dd.from_pandas(X, npartitions=3)
    model = ELMRegressor(30, random_state=0).fit(lazy_X, y)
    bounds = model.predict_interval(lazy_X, coverage=0.5)
    assert isinstance(bounds, da.Array)
    expected = clone(model).fit(X, y).predict_interval(X, coverage=0.5)
    assert_allclose(bounds.compute(), expected, atol=1e-7)


def test_a_large_graph_raises_no_warning(table):
    X = da.random.default_rng(0).random((12_000, 3), chunks=6000)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 kB"}):
        assert ELMClassifier(10).fit(X, table[1]).n_features_in_ == 3


def test_a_worker_may_die_midway(table, tmp_path):
    X, y = np.delete(table[0], 5, axis=1), table[1]

    def die_in_the_second_pass(number):
        if number == 3:
            with (tmp_path / "reads").open("a") as reads:
                reads.write(".")
            if (tmp_path / "reads").read_text() == "..":
                os._exit(1)

    model = ELMClassifier(30, random_state=0).fit(watched(X, die_in_the_second_pass), y)
    assert len((tmp_path / "reads").read_text()) >= 3
    assert_same(model, clone(model).fit(X, y), X)
