"""SS-ELM against its equations, and on graphs and labels that are awkward."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons

from elmwood import ELMClassifier, MultilayerELMClassifier, SemiSupervisedELMClassifier
from elmwood.graph.neighbours import MAX_CELL_SIZE


def hide(y, per_class):
    """-1 for all but the first rows of each class."""
    known = np.concatenate([np.flatnonzero(y == label)[:per_class] for label in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), known), y, -1)


def fit(X, y, sizes=(100,), sample_weight=None, **settings):
    return SemiSupervisedELMClassifier(sizes, random_state=0, **settings).fit(X, y, sample_weight)


@pytest.mark.parametrize(
    ("per_class", "intercept"),
    [(3, True), (15, False)],
    ids=str,
)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"graph": 0.3, "alpha": 0.1, "laplacian_power": 1},
        {"graph": 0.3, "alpha": 0.1, "laplacian_power": 2},
        {"graph": 0.3},
        {"alpha": 0.1},
        {"graph": 0},
    ],
    ids=str,
)
def test_scores_follow_the_equation(device, laplacian, given, per_class, intercept):
    X, y = make_blobs(90, 4, cluster_std=4, random_state=0)
    y = hide(y, per_class)
    settings = {"scale_inputs": False, "fit_intercept": intercept, "device": device}
    model = fit(X, y, (20,), n_neighbors=5, class_weight={0: 2}, **settings, **given)
    assert {name: getattr(model, f"{name}_") for name in given} == pytest.approx(given)
    H, weight, T = model.hidden_outputs(X), (y >= 0) + 1.0 * (y == 0), y[:, None] == np.arange(3)
    penalty = model.alpha_ * np.eye(20) + model.graph_ * H.T @ laplacian(X, 5) @ H
    if model.laplacian_power_ == 2:
        centred = H - intercept * H.mean(axis=0)
        penalty = penalty @ np.linalg.solve(centred.T @ centred, penalty)
    H, mean = H - intercept * np.average(H, 0, weight), intercept * np.average(T, 0, weight)
    B = np.linalg.solve(H.T * weight @ H + penalty, H.T * weight @ (T - mean))
    assert_allclose(model.decision_function(X), H @ B + mean, atol=1e-6)


@pytest.mark.parametrize("power", [1, 2])
def test_few_rows_are_solved_within_their_span(device, power):
    """Copies count as weights, but three of each make the rows too many for the span."""
    X, y = make_blobs(90, 4, cluster_std=4, random_state=0)
    settings, few = {"laplacian_power": power, "device": device}, hide(y[:40], 3)
    found = fit(X[:40], few, (100,), 3, **settings)
    expected = fit(X[:40].repeat(3, axis=0), few.repeat(3), (100,), **settings)
    assert found.alpha_ == pytest.approx(expected.alpha_, rel=1e-4)
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("per_class", [1, 3])
def test_a_label_or_three_cover_each_moon(per_class, precision):
    X, y = make_moons(600, noise=0.06, random_state=0)
    assert fit(X, hide(y, per_class), (200,), precision=precision).score(X, y) > 0.99


def test_float64_is_used_where_rounding_would_outweigh_the_penalty(digits):
    def precision(X, y, **settings):
        # So many copies make "auto" start in float32, and yet the graph stays small.
        copies = np.arange(65000) % len(X)
        return fit(X[copies], hide(y, 3)[copies], (400,), **settings).precision_

    assert precision(digits[0], digits[2]) == "float32"
    assert precision(digits[0], digits[2], graph=1, alpha=1e-9) == "float64"
    x = np.linspace(0, 1, 2000)
    assert precision(x[:, None], x > 0.5) == "float64"


@pytest.mark.parametrize("sizes", [(400,), (64, 400)], ids=str)
def test_unlabelled_digits_help(digits, sizes):
    X, X_test, y, y_test = digits
    few = hide(y, 4)
    alone = ELMClassifier(400, random_state=0).fit(X[few >= 0], y[few >= 0]).score(X_test, y_test)
    model = fit(X, few, sizes)
    assert model.score(X_test, y_test) > alone + 0.05
    confidence = model.predict_proba(X_test).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_test, y_test), abs=0.1)


@pytest.mark.parametrize("name", ["plain", "denoising", "graph", "l21", "sparse", "kernel"])
def test_unlabelled_rows_train_the_autoencoders(rng, name):
    X = rng.normal(size=(80, 5))
    hidden = [
        fit(X, hide(np.arange(80) % 2, count), (6, 30), autoencoder=name).hidden_outputs(X)
        for count in (2, 10)
    ]
    assert_allclose(*hidden)
    fewer = fit(X[:20], np.arange(20) % 2, (6, 30), autoencoder=name)
    assert not np.allclose(fewer.hidden_outputs(X), hidden[0], atol=0.01)
    assert [layer["alpha"] > 0 for layer in fewer.autoencoder_params_] == [True]


def test_a_disconnected_graph_with_a_part_and_a_class_that_have_no_label():
    X, y = make_blobs(300, centers=100 * np.eye(3), random_state=0)
    model = fit(X, np.where(y == 2, -1, hide(y, 2)))
    assert_array_equal(model.classes_, [0, 1])
    assert model.score(X[y < 2], y[y < 2]) == 1
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_copies_count_as_weights_and_do_not_crowd_out_neighbours(rng):
    X, y = make_moons(200, noise=0.06, random_state=0)
    few, copies = hide(y, 5), rng.integers(0, 8, 200) * 3
    index = rng.permutation(np.arange(200).repeat(copies))
    repeated, weighted = fit(X[index], few[index]), fit(X, few, sample_weight=copies)
    assert_allclose(repeated.decision_function(X), weighted.decision_function(X), atol=1e-4)
    assert repeated.score(X, y) > 0.95
    assert np.isfinite(fit(np.ones((200, 2)), few).predict_proba(X)).all()


def test_labels_spread_within_the_cells_of_a_large_graph():
    X, y = make_moons(MAX_CELL_SIZE + 2, noise=0.06, random_state=0)
    assert fit(X, hide(y, 3), (100,)).score(X, y) > 0.99


@pytest.mark.parametrize("dtype", [object, str])
def test_text_labels_and_missing_values(rng, dtype):
    X, y = make_blobs(200, 6, centers=2, random_state=0)
    X[rng.random(X.shape) < 0.1] = np.nan
    names = np.array(["no", "yes", -1], dtype)
    model = fit(X, names[hide(y, 3)], class_weight="balanced")
    assert model.classes_.tolist() == ["no", "yes"]
    assert (
        model.score(X, names[hide(y, 50)])
        == model.score(X[hide(y, 50) >= 0], names[y][hide(y, 50) >= 0])
        > 0.95
    )


@pytest.mark.parametrize(
    ("y", "settings", "cause"),
    [
        ([-1] * 6, {}, "Every label in y is -1"),
        ([-1, 1] * 3, {}, "if -1 is a class"),
        ([0, 1, -1] * 2, {"sample_weight": [0, 0, 1] * 2}, "Every labelled row has weight zero"),
        ([0, 1, -1] * 2, {"autoencoder": "fisher"}, "needs no labels"),
        ([0, 1, -1] * 2, {"laplacian_power": 3}, "laplacian_power"),
        ([0, 1, None] * 2, {}, "Mark unlabelled rows with -1"),
        ([0, 1, np.nan] * 2, {}, "Mark unlabelled rows with -1"),
        (np.array([0, 1, -1] * 2).astype(np.uint8), {}, "255, which is what -1 becomes"),
        (np.array(["a", "b", "-1"] * 2, "U1"), {}, "'-', which is what -1 becomes"),
        ([[0, 1]] * 6, {}, "1d array"),
    ],
)
def test_errors_name_their_cause(y, settings, cause):
    with pytest.raises(ValueError, match=cause):
        fit(np.eye(6), y, **settings)


def test_an_impossible_width_is_refused():
    with pytest.raises(MemoryError, match="hidden_layer_sizes"):
        fit(np.eye(6), [0, 1, -1] * 2, (10**12,))


def test_elsewhere_minus_one_is_a_class():
    model = MultilayerELMClassifier((3, 10)).fit(np.eye(6), [0, 1, -1] * 2)
    assert_array_equal(model.classes_, [-1, 0, 1])


@pytest.mark.parametrize("n_labels", [15, 16])
def test_one_label_for_each_of_many_classes(n_labels):
    X, y = make_blobs(300, 8, centers=15, cluster_std=2, shuffle=False, random_state=1)
    few, labelled = np.full(300, -1), [*range(0, 300, 20), 1][:n_labels]
    few[labelled] = y[labelled]
    model = fit(X, few, (600,))
    assert model.score(X, y) > 0.97
    assert model.predict_proba(X)[np.arange(300), y].mean() > 0.7
