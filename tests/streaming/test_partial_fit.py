import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import Ridge

from elmwood import (
    AutoELMClassifier,
    AutoELMRegressor,
    DeepKernelELMClassifier,
    ELMClassifier,
    ELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    MultilayerELMClassifier,
    load,
    save,
)
from elmwood.data.moments import MomentAccumulator


def streamed(model, X, y, cuts):
    model = clone(model)
    for X_part, y_part in zip(np.split(X, cuts), np.split(y, cuts), strict=True):
        model.partial_fit(X_part, y_part)
    return model


@pytest.fixture(scope="module")
def many_rows():
    X, y = make_classification(
        34000, 12, n_informative=8, n_classes=6, flip_y=0, class_sep=1.5, random_state=0
    )
    return X[:30000], X[30000:], y[:30000], y[30000:]


@given(st.sets(st.integers(1, 199), max_size=12))
def test_a_short_stream_equals_one_fit(cuts):
    X, y = make_friedman1(200, noise=1.0, random_state=0)
    model = ELMRegressor(40, random_state=0)
    assert_allclose(streamed(model, X, y, sorted(cuts)).predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize("n_distinct", [40, 12000], ids=["few distinct rows", "many"])
def test_a_long_stream_is_ridge_on_all_its_rows(rng, n_distinct):
    X, y = make_friedman1(15000, noise=1.0, random_state=0)
    index = np.r_[rng.integers(n_distinct, size=12000), 12000:15000]
    X, y, weight = X[index], y[index], rng.random(15000)
    model = ELMRegressor(60, alpha=2.0, random_state=0)
    for part in np.split(np.arange(15000), [1, 2, 500, 9000, 9001, 12000, 14990]):
        model.partial_fit(X[part], y[part], weight[part]).predict(X[:1])
    H = np.column_stack([model.hidden_outputs(X), np.ones(len(X))])
    B = np.linalg.solve(H.T * weight @ H + np.diag([2.0] * 60 + [0]), H.T * weight @ y)
    assert_allclose(model.predict(X), H @ B, atol=1e-7)


@pytest.mark.parametrize("order", ["shuffled", "by class", "by a column", "late classes"])
@pytest.mark.parametrize("model", [ELMClassifier(300), MultilayerELMClassifier((30, 300))], ids=str)
def test_any_order_ends_about_as_accurate_as_one_fit(many_rows, model, order):
    X, X_test, y, y_test = many_rows
    key = {"shuffled": 0 * y, "by class": -y, "by a column": X[:, 0], "late classes": y < 3}[order]
    index = np.argsort(key, kind="stable")
    model.set_params(random_state=0)
    stream = streamed(model, X[index], y[index], [1, 3, *range(700, 30000, 1100)])
    assert_array_equal(stream.classes_, range(6))
    assert stream.score(X_test, y_test) > model.fit(X, y).score(X_test, y_test) - 0.015


def test_predicting_midway_does_not_change_the_end(many_rows):
    X, X_test, y, _ = many_rows
    order = np.argsort(y[:14000], kind="stable")
    quiet, watched = ELMClassifier(50, random_state=0), ELMClassifier(50, random_state=0)
    for part in np.array_split(order, 25):
        quiet.partial_fit(X[part], y[part])
        watched.partial_fit(X[part], y[part]).predict(X[:1])
    assert_allclose(watched.predict_proba(X_test), quiet.predict_proba(X_test), atol=1e-6)


def test_a_tiny_fit_does_not_freeze_its_scaling(digits):
    X, X_test, y, _ = digits
    model = ELMClassifier(100, random_state=0)
    expected = model.fit(X, y).predict_proba(X_test)
    model.fit(X[:2], y[:2]).partial_fit(sparse.csr_array(X[2:]), y[2:])
    assert_allclose(model.predict_proba(X_test), expected, atol=1e-6)


def test_a_steady_stream_stops_growing(many_rows):
    X, _, y, _ = many_rows
    model = ELMClassifier(50, random_state=0).partial_fit(X[:10000], y[:10000])
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(model.partial_fit(X[10000:], y[10000:]))) < 1.05 * size


def test_epochs_do_not_fool_the_penalty(friedman):
    X, X_test, y, y_test = friedman
    model = ELMRegressor(600, random_state=0)
    once = model.fit(X, y).score(X_test, y_test)
    for _ in range(24):
        model.partial_fit(X, y)
    assert model.score(X_test, y_test) > once - 0.01


def test_declared_and_longer_labels():
    model = ELMClassifier(20, random_state=0).partial_fit([[0.0]], ["b"], classes={"c", "b"})
    assert model.predict_proba([[0.0]]).shape == (1, 2)
    model.partial_fit([[1.0], [2.0]], ["a longer label", "c"])
    assert list(model.predict([[0.0], [1.0], [2.0]])) == ["b", "a longer label", "c"]


def test_the_caller_may_reuse_its_buffers(friedman):
    X, X_test, y, _ = friedman
    model, X_buffer, y_buffer = ELMRegressor(50, random_state=0), X[:100].copy(), y[:100].copy()
    for start in range(0, 500, 100):
        X_buffer[:], y_buffer[:] = X[start : start + 100], y[start : start + 100]
        model.partial_fit(X_buffer, y_buffer)
    X_buffer[:] = 0
    assert_allclose(model.predict(X_test), clone(model).fit(X, y).predict(X_test))


def test_a_failure_leaves_the_model_as_it_was(many_rows, monkeypatch):
    X, _, y, _ = many_rows
    model = ELMClassifier(30, random_state=0).fit(X[:9000], y[:9000])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="Mix of label input types"):
        model.partial_fit(X[:1], ["text"])
    with pytest.raises(ValueError, match="sample_weight"):
        model.partial_fit(X[:1], [77], sample_weight=[-1])
    with pytest.raises(ValueError, match="infinity"):
        model.fit([[np.inf]], [1])

    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(MomentAccumulator, "result_on_backend", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y + 1)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("settings", [{}, {"activation": "rbf"}, {"direct_links": True}], ids=str)
def test_columns_that_start_to_vary_late_are_used(rng, settings):
    site = np.arange(40000) // 10000
    X = np.column_stack([rng.normal(size=(40000, 3)), np.eye(4)[site]])
    y = X[:, 0] + 3 * site + rng.normal(0, 0.1, 40000)
    model = ELMRegressor(100, alpha=0.01, random_state=0, **settings)
    model = streamed(model, X, y, range(1000, 40000, 1000))
    assert model.score(X, y) > 0.97
    H = model.hidden_outputs(X)
    assert_allclose(model.predict(X), Ridge(0.01).fit(H, y).predict(H), atol=1e-5)


@pytest.mark.parametrize("before", [0, np.nan])
@pytest.mark.parametrize("model", [ELMRegressor(30), KernelELMRegressor(n_centers=300)], ids=repr)
def test_single_rows_give_a_late_column_the_scale_of_many(rng, tmp_path, model, before):
    X, later = rng.normal(size=(200, 3))[np.arange(8400) % 200], rng.normal(size=(64, 3))
    X[:, 2], later[0, 2] = before, 1e-3
    model = clone(model).set_params(random_state=0).fit(X, X[:, 0])
    at_once = deepcopy(model).partial_fit(later, later.sum(axis=1))
    for number, row in enumerate(later[:, None]):
        model.partial_fit(row, row.sum(axis=1)).predict(row)
        if number == 10:
            save(model, tmp_path / "model.elm", keep_rows=True)
            model = load(tmp_path / "model.elm")
    # Sorted, since the centres of a kernel come in another order.
    found, expected = (np.sort(each.hidden_outputs(later)) for each in (model, at_once))
    assert_allclose(found, expected, atol=1e-6)


def test_a_first_batch_without_weight():
    model = ELMClassifier(10, class_weight={0: 0}).partial_fit([[0.0]], [0])
    with pytest.raises(ValueError, match="weight zero"):
        model.predict([[0.0]])
    assert "predict" in dir(model)  # A notebook lists the attributes to show the model.
    assert list(model.partial_fit([[0.0], [1.0]], [1, 2]).predict([[0.0], [1.0]])) == [1, 2]


def test_a_closed_stream_searches_again_only_once_it_has_grown(rng):
    X = rng.normal(size=(12000, 3))
    y = X[:, 0] + rng.normal(size=12000)
    model = ELMRegressor(30, random_state=0).fit(X[:9000], y[:9000])
    first = model.partial_fit(X[9000:9001], y[9000:9001]).penalty_path_
    fixed = pickle.loads(pickle.dumps(model)).set_params(alpha=model.alpha_)
    for each in model, fixed:
        each.partial_fit(X[9001:9050], y[9001:9050])
    assert_array_equal(model.penalty_path_, first)
    assert_allclose(model.predict(X[:50]), fixed.predict(X[:50]))
    assert not np.array_equal(model.partial_fit(X[9050:], y[9050:]).penalty_path_, first)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("n_rows", [80, 8400], ids=["open", "closed"])
@pytest.mark.parametrize(
    "model",
    [
        ELMClassifier(10),
        KernelELMClassifier(n_centers=100),
        KernelELMClassifier(n_centers=100, learn_metric=True),
        DeepKernelELMClassifier(max_hidden=5, optimizer=None),
        AutoELMClassifier("fast"),
    ],
    ids=repr,
)
def test_a_late_class_gets_a_column_whatever_its_weight(rng, model, n_rows, weight):
    X = rng.normal(size=(80, 4))[np.arange(n_rows) % 80]
    y = (X[:, 0] > 0).astype(int)
    model = clone(model).set_params(random_state=0).fit(X, y)
    model.partial_fit(np.full((1, 4), 3), [2], sample_weight=[weight])
    assert model.predict_proba(X[:80]).shape == (80, 3)
    assert model.score(X[:80], y[:80]) > 0.8


@pytest.mark.parametrize("model", [ELMRegressor(20), AutoELMRegressor("fast")], ids=repr)
def test_a_thread_that_is_solving_erases_no_rows_that_arrive_meanwhile(model, friedman):
    X, X_test, y, _ = friedman
    solving, resume = threading.Event(), threading.Event()

    class Slow(type(model)):
        def _solve_stream(self):
            if threading.current_thread() is not threading.main_thread():
                solving.set()
                resume.wait(30)
            return super()._solve_stream()

    shared = Slow(**model.get_params() | {"random_state": 0})
    alone = clone(model).set_params(random_state=0)
    for each in shared, alone:
        each.fit(X[:60], y[:60]).partial_fit(X[60:80], y[60:80])
    with ThreadPoolExecutor(1) as pool:
        predicting = pool.submit(shared.predict, X_test)
        assert solving.wait(30)
        shared.partial_fit(X[80:], y[80:])
        resume.set()
        predicting.result()
    assert_allclose(shared.predict(X_test), alone.partial_fit(X[80:], y[80:]).predict(X_test))


def test_threads_that_add_rows_at_once_lose_none(friedman):
    X, X_test, y, _ = friedman
    model = ELMRegressor(20, random_state=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, np.array_split(X, 100), np.array_split(y, 100)))
    assert_allclose(model.predict(X_test), clone(model).fit(X, y).predict(X_test), rtol=1e-6)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_forked_while_a_thread_fits_can_fit_too(friedman):
    X, _, y, _ = friedman
    reading, resume = threading.Event(), threading.Event()

    class SlowTargets:
        def __array__(self, dtype=None, copy=None):
            reading.set()
            resume.wait(30)
            return y

    model = ELMRegressor(5)
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(model.fit, X, SlowTargets())
        assert reading.wait(30)
        child = multiprocessing.get_context("fork").Process(target=model.partial_fit, args=(X, y))
        child.start()
        setting = threading.Thread(target=model.set_params, kwargs={"alpha": 3.0})
        setting.start()
        child.join(20)
        child.kill()
        resume.set()
        fitting.result()
        setting.join()
    assert child.exitcode == 0
    assert model.alpha == 3.0  # The end of the fit did not undo this.


def test_a_subclass_may_be_a_dataclass_and_keep_attributes_of_its_own(friedman):
    X, _, y, _ = friedman

    @dataclass  # It compares by value, so it has no hash.
    class InBatches(ELMRegressor):
        n_batches: int = 2

        def fit(self, X, y):
            self.n_rows_ = len(X)
            for batch in np.array_split(np.arange(len(X)), self.n_batches):
                self.partial_fit(X[batch], y[batch])
            return self

    model = InBatches(20, random_state=0).fit(X, y)
    assert model.n_rows_ == len(X)
    assert_allclose(model.predict(X), ELMRegressor(20, random_state=0).fit(X, y).predict(X))
