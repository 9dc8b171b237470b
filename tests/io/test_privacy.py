"""A default file holds no training row, and its model still learns more."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics.pairwise import cosine_similarity

from elmwood import (
    AutoELMRegressor,
    ConvELMClassifier,
    DeepKernelELMRegressor,
    DeepRVFLRegressor,
    ELMClassifier,
    ELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    MultilayerELMRegressor,
    load,
    save,
)
from elmwood.data.hashing import hash_rows

X, y = make_friedman1(3000, n_features=6, noise=0.5, random_state=0)
labels = np.digitize(y, [12, 17])
REGRESSORS = [
    ELMRegressor(30),
    ELMRegressor(300),  # More nodes than rows.
    MultilayerELMRegressor((8, 30), depth="full"),
    DeepRVFLRegressor((30, 300)),
    DeepKernelELMRegressor(max_hidden=5, max_evals=60),
    KernelELMRegressor(n_centers=30),
    KernelELMRegressor("laplace", learn_metric=True),
    AutoELMRegressor("fast"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.elm"


def reloaded(model, path, **options):
    save(model, path, **options)
    return load(path)


def share_in_file(values, path):
    """The largest share of the values that one tensor holds."""
    return max(np.isin(values, tensor).mean() for tensor in load_file(path).values())


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_rows_targets_and_hashes_are_stored_only_on_request(model, path):
    model = clone(model).set_params(random_state=0).fit(X[:190], y[:190])
    model.partial_fit(X[190:200], y[190:200])
    hashes = hash_rows(X[:200])
    save(model, path)
    assert share_in_file(y[:200], path) == share_in_file(hashes, path) == 0
    assert share_in_file(X[:200, 0], path) <= 1 / 200  # The median is one of the values.
    save(model, path, keep_rows=True)
    assert share_in_file(y[:200], path) > 0.8  # Rows that are centres are not in the sample.


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_a_model_without_its_rows_gains_from_new_ones(model, path):
    model = reloaded(clone(model).set_params(random_state=0).fit(X[:60], y[:60]), path)
    before = model.score(X[2000:], y[2000:])
    for batch in slice(60, 61), slice(61, 100), slice(100, 600):
        model = reloaded(model.partial_fit(X[batch], y[batch]), path)
    assert model.score(X[2000:], y[2000:]) > before


@pytest.mark.parametrize("n_first", [50, 400])
@pytest.mark.parametrize(
    "model",
    [ELMRegressor(100, direct_links=True), ConvELMClassifier((2, 3), n_filters=40, flip=False)],
    ids=repr,
)
def test_the_stored_sums_give_the_ridge_fit_to_all_rows(model, path, n_first):
    target = y if isinstance(model, ELMRegressor) else labels
    model = clone(model).set_params(alpha=0.1, random_state=0).fit(X[:n_first], target[:n_first])
    model = reloaded(model, path).partial_fit(X[n_first:500], target[n_first:500])
    H = model.hidden_outputs(X[:500])
    T = y[:500] if target is y else np.eye(3)[labels[:500]]
    H -= H.mean(axis=0)
    expected = H @ np.linalg.solve(H.T @ H + 0.1 * np.eye(H.shape[1]), H.T @ T) + T.mean(axis=0)
    scores = model.predict if target is y else model.decision_function
    assert_allclose(scores(X[:500]), expected, atol=1e-6)


def test_the_sums_of_augmented_images_survive_without_the_images(path):
    model = ConvELMClassifier((2, 3), n_filters=40, flip=True, alpha=1.0, precision="float64")
    model.set_params(random_state=0).fit(X[:30], labels[:30])
    # A row of no weight to speak of makes the model solve from its sums.
    loaded = reloaded(model, path).partial_fit(X[30:31], labels[30:31], sample_weight=[1e-12])
    assert_allclose(loaded.decision_function(X[:99]), model.decision_function(X[:99]), atol=1e-6)


def test_an_exact_kernel_recovers_its_targets_from_its_readout(path):
    model = KernelELMRegressor(gamma=0.1, alpha=0.01, scale_inputs=False)
    weight = np.tile([1.0, 2.0], 100)  # Unequal weights keep the system, in place of a new fit.
    loaded = reloaded(clone(model).fit(X[:100], y[:100], weight[:100]), path)
    loaded.partial_fit(X[100:200], y[100:200], weight[100:])
    model.fit(X[:200], y[:200], weight)
    assert_allclose(loaded.predict(X[200:]), model.predict(X[200:]))


@pytest.mark.parametrize("model", [KernelELMRegressor(), KernelELMClassifier()], ids=repr)
def test_a_small_exact_kernel_learns_through_files_as_one_fit_does(model, path):
    target = labels if isinstance(model, KernelELMClassifier) else y
    model = clone(model).set_params(random_state=0)
    loaded = clone(model).fit(X[:1], target[:1])
    for batch in slice(1, 3), slice(3, 40), slice(40, 300):
        loaded = reloaded(loaded, path).partial_fit(X[batch], target[batch])
    expected = model.fit(X[:300], target[:300]).score(X[300:], target[300:])
    assert loaded.score(X[300:], target[300:]) == pytest.approx(expected, abs=0.015)


def test_few_rows_of_a_wide_layer_make_a_small_file(path):
    save(ELMRegressor(4000).fit(X[:20], y[:20]), path)
    assert path.stat().st_size < 8 * 4000 * 50


@pytest.mark.parametrize("model", [ELMRegressor(50), DeepRVFLRegressor((30, 30))], ids=repr)
def test_penalty_and_intervals_are_kept_until_new_rows_can_renew_them(model, path):
    model = clone(model).set_params(random_state=0).fit(X[:200], y[:200])

    def width(model):
        return np.diff(model.predict_interval(X[2000:])).mean()

    loaded = reloaded(model, path).partial_fit(X[200:205], y[200:205])
    assert (loaded.alpha_, loaded.loo_error_) == (model.alpha_, model.loo_error_)
    assert width(loaded) == pytest.approx(width(model), rel=0.01)
    noisier = y[205:2000] + np.random.default_rng(0).normal(0, 10, 1795)
    loaded.partial_fit(X[205:2000], noisier)
    assert loaded.alpha_ != model.alpha_
    assert width(loaded) > 3 * width(model)


@pytest.mark.parametrize("model", [ELMClassifier(30), KernelELMClassifier()], ids=repr)
def test_a_class_may_come_after_the_rows_are_gone(model, path):
    known = np.flatnonzero(labels[:300] < 2)
    model = reloaded(clone(model).set_params(random_state=0).fit(X[known], labels[known]), path)
    before = model.predict(X)
    model.partial_fit(X[:1], [2], sample_weight=[0])
    assert model.predict_proba(X).shape == (3000, 3)
    assert_array_equal(model.predict(X), before)
    assert model.partial_fit(X[300:700], labels[300:700]).score(X[700:], labels[700:]) > 0.7


def test_rows_cannot_be_kept_in_a_file_that_does_not_learn(path):
    with pytest.raises(ValueError, match="needs trainable=True"):
        save(ELMRegressor(5).fit(X[:9], y[:9]), path, trainable=False, keep_rows=True)


def test_a_single_row_does_not_fix_the_scale_of_a_column_that_starts_to_vary(path):
    late = np.column_stack([X, np.r_[np.zeros(300), 1e-6, np.random.default_rng(0).random(2699)]])
    model = reloaded(ELMRegressor(60, random_state=0).fit(late[:300], y[:300]), path)
    model = reloaded(model.partial_fit(late[300:301], y[300:301]), path)
    assert model.partial_fit(late[301:2000], y[301:2000]).score(late[2000:], y[2000:]) > 0.85


def test_the_sums_of_few_rows_hold_no_row_even_if_a_column_is_constant(path):
    inputs = np.column_stack([np.zeros(50), X[:50]])
    model = ELMRegressor(100, direct_links=True, random_state=0).fit(inputs, y[:50])
    save(model, path)
    H = model.hidden_outputs(inputs)
    (factor,) = (tensor for tensor in load_file(path).values() if tensor.shape == H.shape)
    assert np.abs(cosine_similarity(factor, H - H.mean(axis=0))).max() < 0.999


@pytest.mark.parametrize("model", [ELMRegressor(30), KernelELMRegressor()], ids=repr)
def test_the_sampling_key_does_not_hold_the_hash_of_a_row(model, path):
    origins = set()
    for rows in slice(50), slice(50, 100):
        save(clone(model).set_params(random_state=0).fit(X[rows], y[rows]), path)
        description = load_file(path)["description"].tobytes().decode()
        origins |= set(re.findall(r'"origin": ([^,]+)', description))
    assert len(origins) == 1


@pytest.mark.parametrize(
    "model", [ELMRegressor(150), KernelELMRegressor(learn_metric=True)], ids=repr
)
def test_small_updates_renew_the_intervals_once_the_model_has_doubled(model, path):
    model = clone(model).set_params(random_state=0).fit(X[:120], y[:120])
    for start in range(120, 1000, 110):
        model = reloaded(model, path).partial_fit(X[start : start + 110], y[start : start + 110])
    low, high = model.predict_interval(X[2000:]).T
    assert 0.83 < np.mean((low < y[2000:]) & (y[2000:] < high)) < 0.97


def test_a_model_that_outgrows_the_few_rows_it_was_saved_with_warns_once(path):
    model = reloaded(ELMRegressor(30).fit(X[:5], y[:5]), path)
    model = reloaded(model.partial_fit(X[5:40], y[5:40]), path)
    with pytest.warns(UserWarning, match="keep_rows=True"):
        model.partial_fit(X[40:70], y[40:70])
    model.partial_fit(X[70:], y[70:])
    kept = reloaded(ELMRegressor(30).fit(X[:5], y[:5]), path, keep_rows=True)
    kept.partial_fit(X[5:], y[5:])


def test_the_exact_kernels_of_a_loaded_automatic_model_can_move_to_centres(path):
    inputs, target = make_friedman1(4500, n_features=6, noise=0.5, random_state=0)
    model = reloaded(AutoELMRegressor("fast", random_state=0).fit(inputs[:300], target[:300]), path)
    before = model.score(inputs[4000:], target[4000:])
    model.partial_fit(inputs[300:4000], target[300:4000])
    assert model.score(inputs[4000:], target[4000:]) > before


def test_the_recovered_targets_of_a_float32_kernel_do_not_drift(path):
    model = KernelELMRegressor(precision="float32", alpha=1e-8, random_state=0)
    before = model.fit(X[:150], y[:150]).score(X[2000:], y[2000:])
    for row in range(150, 170):
        model = reloaded(model, path).partial_fit(X[[row]], y[[row]])
    assert model.score(X[2000:], y[2000:]) > before - 0.01
