import tracemalloc
from functools import partial
from itertools import count

import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import elmwood
from elmwood import ELMClassifier, ELMRegressor, MultilayerELMClassifier
from elmwood.backend import NumpyBackend
from elmwood.data import lazy

assert_close = partial(assert_allclose, atol=1e-7)


class Sliced:
    """An array that can only be sliced, and counts the rows that were read."""

    def __init__(self, X):
        self._X, self.shape, self.dtype, self.n_read = X, X.shape, X.dtype, 0

    def __getitem__(self, part):
        self.n_read += len(range(*part.indices(len(self._X))))
        return self._X[part].copy()


@pytest.fixture(params=["memmap", "hdf5", "zarr", "dask", "unknown sizes"])
def store(request, tmp_path):
    def mapped(X):
        np.save(path := tmp_path / f"{X.ndim}{X.dtype}.npy", X)
        return np.load(path, mmap_mode="r")

    with h5py.File(tmp_path / "data.h5", "w") as file:
        yield {
            "memmap": mapped,
            "hdf5": lambda X: file.create_dataset(str(len(file)), data=X, chunks=True),
            "zarr": lambda X: zarr.array(X, chunks=(2000, 5)[: X.ndim]),
            "dask": lambda X: da.from_array(X, (1700, 5)[: X.ndim]),
            "unknown sizes": lambda X: da.from_array(X, 3000)[da.ones(len(X), chunks=3000) > 0],
        }[request.param]


def elm(weight_scale=1.0, **parameters):
    return ELMClassifier(30, weight_scale=weight_scale, random_state=0, **parameters)


def frame(X, y):
    table = pd.DataFrame(X).add_prefix("x").assign(label=np.array(["a", "b", "c"])[y])
    return dd.from_pandas(table, npartitions=7)


def test_every_store_gives_the_model_that_memory_gives(table, store):
    X = table[0]
    expected = elm("auto", class_weight="balanced").fit(*table)
    lazy_X, *others = map(store, table)
    model = elm("auto", class_weight="balanced").fit(lazy_X, *others)
    assert model.alpha_ == pytest.approx(expected.alpha_)
    assert_close(np.asarray(model.predict_proba(lazy_X)), expected.predict_proba(X))
    assert model.score(lazy_X, *others) == pytest.approx(expected.score(*table))


@pytest.mark.parametrize("wrap", [Sliced, partial(da.from_array, chunks=(6000, 4))])
def test_every_method_predicts_in_chunks(table, wrap):
    X, y, _ = table
    model = elm().fit(X[::40], y[::40])
    for method in model.predict, model.decision_function, model.hidden_outputs:
        assert_close(np.asarray(method(wrap(X))), method(X))


@pytest.mark.parametrize(
    "model",
    [
        ELMRegressor(30, alpha=1.0, fit_intercept=False),
        MultilayerELMClassifier((6, 6, 15), depth="full"),
        elmwood.MultilayerELMRegressor((6, 15), autoencoder="denoising", depth="full"),
        elmwood.MultilayerELMRegressor((6, 15), autoencoder="sparse"),
        elmwood.KernelELMClassifier(n_centers=20),
        elmwood.DeepRVFLClassifier((20, 20)),
        elmwood.IncrementalELMRegressor(5),
        elmwood.DeepKernelELMClassifier(max_hidden=4, optimizer=None),
        elmwood.FisherAutoencoder(5, scatter="hidden"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_stream(table, model, monkeypatch):
    monkeypatch.setattr(lazy, "MAX_LOADED_BYTES", 0)
    X, y, weight = table
    model = clone(model).set_params(random_state=0)
    expected, model = clone(model).fit(*table), model.fit(Sliced(X), y, weight)
    methods = ["predict_proba", "predict_interval", "transform"]
    for method in (name for name in methods if hasattr(model, name)):
        assert_close(getattr(model, method)(Sliced(X)), getattr(expected, method)(X))


def test_a_stack_of_images_streams(table, monkeypatch):
    monkeypatch.setattr(lazy, "MAX_LOADED_BYTES", 0)
    images, y = table[0].reshape(-1, 3, 3), table[1]
    model = elmwood.ConvELMClassifier(n_filters=4, random_state=0)
    expected, lazy_images = clone(model).fit(images, y), da.from_array(images, (3000, 2, 3))
    found = model.fit(lazy_images, y).predict_proba(lazy_images)
    assert_close(found.compute(), expected.predict_proba(images))


def test_sparse_chunks(table):
    X, y = np.where(table[0] > 1, table[0], 0), table[1]
    model = elm().fit(da.from_array(X, (1100, -1)).map_blocks(sparse.csr_matrix), y)
    assert_close(model.predict_proba(X), elm().fit(sparse.csr_array(X), y).predict_proba(X))


def test_few_distinct_rows_end_in_the_dual_system(table):
    X, y = (np.concatenate([values[::600]] * 600) for values in table[:2])
    assert_close(elm().fit(Sliced(X), y).predict_proba(X), elm().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("rows", ["x0 > -1.4", "x0 > 1"], ids=["streamed", "loaded"])
def test_a_frame_keeps_its_names_and_may_have_empty_partitions(table, rows):
    data = frame(*table[:2]).query(rows)
    X, y = data.drop(columns="label"), data["label"]
    model, expected = elm().fit(X, y), elm().fit(X.compute(), y.compute())
    assert_array_equal(model.feature_names_in_, X.columns)
    assert_array_equal(model.predict(X).compute(), expected.predict(X.compute()))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X.rename(columns={"x1": "other"}))
    with pytest.raises(ValueError, match=r"not of a numeric type.*label"):
        elm().fit(data, y)


@pytest.mark.parametrize("n_rows", [500, 12_000])
def test_a_frame_whose_order_changes_is_refused(table, n_rows):
    seeds = count()
    data = frame(table[0][:n_rows], table[1][:n_rows])
    data = data.map_partitions(lambda df: df.sample(frac=1, random_state=next(seeds)))
    with pytest.raises(ValueError, match=r"another order.*persist"):
        elm().fit(data.drop(columns="label"), data["label"])


def test_a_fit_reads_twice_and_holds_a_few_chunks(rng):
    X = Sliced(values := rng.random((200_000, 40)))
    y = (values[:, 0] > 0.5).astype(np.int8)
    tracemalloc.start()
    elm().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert X.n_read < 2.01 * len(values)
    assert peak < values.nbytes / 4


def test_predict_on_dask_reads_nothing_and_outlives_a_refit(table):
    X, y, _ = table
    reads = []
    lazy_X = da.from_array(X, 4000).map_blocks(lambda x: reads.append(1) or x, meta=X[:0])
    model = elm().fit(X[::40], np.c_[y, y % 2][::40])
    expected, found = model.predict_proba(X), model.predict_proba(lazy_X)
    assert [part.shape for part in found] == [(12_000, 3), (12_000, 2)]
    assert not reads
    model.fit(X[:50], y[:50])
    assert_close(np.hstack(da.compute(*found)), np.hstack(expected))


def test_partial_fit_and_save_follow_a_lazy_fit(table, tmp_path):
    X, y, _ = table
    elmwood.save(elm().fit(da.from_array(X, 3000), y), tmp_path / "model", keep_rows=True)
    model = elmwood.load(tmp_path / "model").partial_fit(Sliced(X[:99]), y[:99])
    expected = elm().fit(X, y).partial_fit(X[:99], y[:99])
    assert_close(model.predict_proba(X), expected.predict_proba(X))


def test_changes_to_a_copy_on_write_map_are_kept(table, tmp_path):
    X, y, _ = table
    np.save(tmp_path / "X.npy", np.zeros_like(X))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="c")
    mapped[:] = X
    elm().fit(mapped, y)
    assert_array_equal(mapped, X)


@pytest.mark.parametrize("wrap", [Sliced, partial(da.from_array, chunks=3000)])
def test_bad_input_is_refused_and_leaves_the_model_alone(table, wrap):
    X, y, _ = table
    with pytest.raises(NotFittedError):
        elm().predict(wrap(X))
    model = elm().fit(X[::40], y[::40])
    before = model.predict_proba(X[:9])
    with pytest.raises(ValueError, match="12000 and 11999"):
        model.fit(wrap(X), y[1:])
    with pytest.raises(ValueError, match="X has 8 features"):
        model.predict(wrap(X[:, 1:]))
    X[-2, 3] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.fit(wrap(X), y)
    assert_array_equal(model.predict_proba(X[:9]), before)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (elmwood.AutoELMClassifier().fit, "AutoELMClassifier"),
        (elmwood.SemiSupervisedELMClassifier().fit, "SemiSupervisedELMClassifier"),
        (MultilayerELMClassifier(autoencoder="graph").fit, "autoencoder='graph'"),
        (elmwood.L21Autoencoder().fit, "L21Autoencoder"),
        (elmwood.KernelAutoencoder().fit, "KernelAutoencoder"),
        (elm().partial_fit, "partial_fit"),
    ],
)
def test_what_cannot_stream_refuses_a_large_input_unread(call, name):
    X = Sliced(np.broadcast_to(0.0, (625_000, 1000)))
    with pytest.raises(ValueError, match=rf"{name}.* needs all of X.* 5\.0 GB"):
        call(X, np.arange(625_000) % 2)
    assert X.n_read == 0


def test_what_cannot_stream_reads_a_small_input(table):
    X, y = table[0][::40], table[1][::40]
    model = MultilayerELMClassifier((10, 30), autoencoder="graph", random_state=0)
    expected = clone(model).fit(X, y).transform(X)
    assert_array_equal(model.fit(da.from_array(X, 100), y).transform(X), expected)


def test_what_must_be_in_memory_is_checked(table, monkeypatch):
    X, y, _ = table
    model = elm().fit(X[::40], y[::40])
    monkeypatch.setattr(NumpyBackend, "free_memory", lambda self: 10**5)
    with pytest.raises(MemoryError, match="targets and weights of 12,000 rows"):
        elm().fit(Sliced(X), y)
    with pytest.raises(MemoryError, match="partial_fit needs all of X"):
        model.partial_fit(Sliced(X), y)
    with pytest.raises(MemoryError, match=r"The result needs.*Dask"):
        model.hidden_outputs(Sliced(X))
