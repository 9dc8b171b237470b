"""int8 products against the same sums in float64."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_limits

from elmwood.backend import HOST, NumpyBackend, runtime, select
from elmwood.backend.int8_gram import Int8Gram
from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, RegressionTargets
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.preprocessing.scaling import Scaler
from elmwood.quantization.layers import QuantizedLayer, quantize
from elmwood.ridge.accumulate import sum_moments

INT8 = NumpyBackend("int8")
needs_int8 = pytest.mark.skipif(not INT8.has_int8_products, reason="no exact int8 products")


def random_map(rng, n_inputs=8, width=40, activation="tanh"):
    weights = rng.normal(size=(n_inputs, width)) / n_inputs**0.5
    layer = Layer(weights, rng.normal(size=width), activation)
    return FeatureMap((Scaler(np.zeros(n_inputs), np.ones(n_inputs)), layer))


def assert_like_float64(rows, features, targets, tolerance=2e-3):
    """Errors are in standard deviations, so that no column's size hides another's."""
    found, exact = (sum_moments(rows, features, targets, backend, None) for backend in (INT8, HOST))
    assert np.any(found.noise), "No row was summed in int8."
    nodes = np.sqrt(exact.covariance.diagonal()).clip(0.1)
    spread = np.sqrt(exact.target_variance)
    assert found.weight == pytest.approx(exact.weight)
    errors = (
        np.tril(found.covariance - exact.covariance) / np.outer(nodes, nodes),
        (found.cross - exact.cross) / np.outer(nodes, spread),
        (found.mean - exact.mean) / nodes,
        (found.target_mean - exact.target_mean) / spread,
        found.target_variance / exact.target_variance - 1,
    )
    np.testing.assert_array_less([np.abs(error).max() for error in errors], tolerance)


@needs_int8
@given(st.integers(1, 600), st.integers(1, 70), st.integers(0, 9))
def test_the_int8_gram_is_exact(width, n_rows, seed):
    gram = Int8Gram(width)
    codes = np.random.default_rng(seed).integers(-127, 128, (2, n_rows, gram.width), np.int8)
    for block in codes:
        gram.put(slice(n_rows), block)
        gram.add_block(n_rows)
    rows = np.concatenate(codes).astype(float)
    np.testing.assert_array_equal(np.tril(gram.sums), np.tril(rows.T @ rows))


@needs_int8
@pytest.mark.parametrize(
    ("activation", "weights"),
    [
        *product(["tanh", "relu"], ["equal", "two sizes", "log-normal", "half zero", "huge"]),
        *product(["sigmoid", "sine", "linear"], ["log-normal"]),
    ],
)
def test_moments_match_float64(rng, activation, weights):
    X = rng.normal(size=(9000, 8))
    weight = {
        "equal": np.ones(9000),
        "two sizes": np.where(X[:, 0] > 1, 50.0, 0.3),
        "log-normal": rng.lognormal(0, 1.5, 9000),
        "half zero": 1.0 * (X[:, 1] > 0),
        "huge": rng.uniform(1e200, 2e200, 9000),
    }[weights]
    y = np.c_[1e9 + X[:, 0], 1e-9 * X[:, 1] ** 2]
    features = random_map(rng, activation=activation)
    assert_like_float64(
        Rows(X, y, weight), features, RegressionTargets(2, flat=False), tolerance=4e-3
    )


@needs_int8
def test_outlying_rows_and_targets_are_summed_in_floating_point(rng):
    X = rng.normal(size=(5000, 8))
    y = X[:, :1].copy()
    X[::1000] *= 300
    y[7::900] = 1e6
    inputs, layer = random_map(rng, activation="relu").steps
    features = FeatureMap((inputs, DirectLinks(layer)))
    assert_like_float64(Rows(X, y, np.ones(5000)), features, RegressionTargets(1, flat=True))


@needs_int8
def test_saturated_nodes_do_not_overflow_the_sums(rng):
    n_rows = 2 * runtime.MAX_INT8_TERMS + 5
    X = rng.choice([-50.0, 50.0], (n_rows, 1), p=[0.1, 0.9])
    labels = ClassTargets.empty(1).including([np.arange(2)])
    features = FeatureMap(
        (Scaler(np.zeros(1), np.ones(1)), Layer(np.ones((1, 8)), np.zeros(8), "tanh"))
    )
    assert_like_float64(Rows(X, 1 * (X > 0), np.ones(n_rows)), features, labels, 1e-4)


@needs_int8
def test_the_noise_is_taken_off_the_diagonal(rng):
    """Nearly equal nodes differ by quantisation alone, so their difference has no variance."""
    bias = np.linspace(0, 0.02, 8)
    layer = Layer(np.ones((1, 8)), bias, "linear")
    X = rng.uniform(-1, 1, (60000, 1))
    features = FeatureMap((Scaler(np.zeros(1), np.ones(1)), layer))
    moments = sum_moments(
        Rows(X, X, np.ones(len(X))), features, RegressionTargets(1, True), INT8, None
    )
    smaller = np.linalg.eigvalsh(moments.covariance.astype(float))[:-1]
    assert abs(smaller.mean()) < 0.5 * moments.noise.mean()


@needs_int8
def test_the_sums_do_not_depend_on_the_threads(rng):
    X = rng.normal(size=(5000, 8))
    job = (
        Rows(X, X[:, :1], np.ones(5000)),
        random_map(rng, width=300),
        RegressionTargets(1, True),
        INT8,
        None,
    )
    with threadpool_limits(1):
        alone = sum_moments(*job)
    with threadpool_limits(3):
        np.testing.assert_array_equal(
            np.tril(sum_moments(*job).covariance), np.tril(alone.covariance)
        )


@pytest.mark.parametrize("has_int8", [True, False])
def test_a_quantized_layer_is_its_formula_on_every_backend(rng, monkeypatch, device, has_int8):
    if not has_int8:
        monkeypatch.setattr(runtime, "has_int8_products", lambda: False)
    layer = QuantizedLayer.from_layer(random_map(rng, 100, 130).steps[1])
    X = rng.integers(-126, 127, (50, 100)) + rng.uniform(-0.4, 0.4, (50, 100))
    X[:, 0], X[0] = 127, 0
    units = rng.lognormal(-5, 1, (50, 1))
    expected = np.tanh(np.rint(X) * units @ layer.weights + layer.bias)
    backend = select(device, "int8")
    found = backend.to_numpy(layer.to_backend(backend)(backend.asarray(X * units), backend))
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_inputs_are_quantized_only_where_that_keeps_their_detail(rng):
    features, X = random_map(rng, 100, 130), rng.normal(size=(200, 100))

    def is_quantized(X):
        return isinstance(quantize(features, X).steps[-1], QuantizedLayer)

    assert is_quantized(X)
    assert not is_quantized(X * np.r_[1000, np.ones(99)])
    assert not is_quantized(sparse.csr_array(X * (rng.random(X.shape) < 0.005)))
