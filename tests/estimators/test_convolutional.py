import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from elmwood import ConvELMClassifier, ELMClassifier, load, save
from elmwood.backend import convolution, select
from elmwood.backend.convolution import Convolution
from elmwood.data.images import ImageFormat
from elmwood.features.augmentation import augmented_maps


def small(**parameters):
    usual = {"n_filters": 16, "pool_grid": 3, "precision": "float64", "random_state": 0}
    return ConvELMClassifier(**usual | parameters)


def bars(n, shape, seed=0):
    """Noisy uint8 images with a bar somewhere, which lies (class 0) or stands (class 1)."""
    rng = np.random.default_rng(seed)
    X, y = rng.integers(60, size=(n, *shape), dtype=np.uint8), np.arange(n) % 2
    long, short = min(shape[:2]) // 2, max(1, min(shape[:2]) // 10)
    for image, label in zip(X, y, strict=True):
        i, j = rng.integers(shape[0] - long), rng.integers(shape[1] - long)
        image[i : i + (long if label else short), j : j + (short if label else long)] = 230
    return X, y


def naive(images, conv):
    responses = np.empty((len(images), conv.rows.shape[1], conv.columns.shape[1], len(conv.bias)))
    for n, i, j in np.ndindex(responses.shape[:3]):
        patch = images[n, :, i : i + conv.patch[0], j : j + conv.patch[1]].ravel()
        if conv.contrast_floor is not None:
            patch = patch / np.sqrt(patch.var() + conv.contrast_floor)
        responses[n, i, j] = patch @ conv.weights + conv.bias
    responses = responses**2 if conv.squared else responses.clip(0)
    return np.einsum("ai,bj,nijf->nabf", conv.rows, conv.columns, responses).reshape(
        len(images), -1
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("floor", "squared"), [(0.1, False), (None, True)])
def test_the_kernel_equals_its_equation(device, dtype, floor, squared, rng, monkeypatch):
    # Limits that leave a remainder in every loop, and work for two threads.
    monkeypatch.setattr(convolution, "SINGLE_THREAD_PRODUCT", 1)
    monkeypatch.setattr(convolution, "PATCH_BYTES", 13000)
    monkeypatch.setattr(convolution, "RESPONSE_BYTES", 7000)
    monkeypatch.setattr(convolution, "allowed_threads", lambda: 2)
    images, backend = rng.normal(size=(19, 2, 7, 9)), select(device, dtype)
    weights, bias, rows, columns = map(rng.standard_normal, [(12, 37), 37, (3, 6), (2, 7)])
    conv = Convolution((2, 3), weights, bias, floor, squared, rows, columns)
    pooled = backend.convolve(backend.asarray(images), conv.converted(backend.asarray))
    assert_allclose(backend.to_numpy(pooled), naive(images, conv), atol=3e4 * np.finfo(dtype).eps)


def test_the_kernel_obeys_the_thread_limit():
    with threadpool_limits(1):
        assert convolution.allowed_threads() == 1


@pytest.mark.parametrize("filters", ["patches", "orthogonal"])
@pytest.mark.parametrize("pooling", ["root", "square"])
def test_it_finds_a_shape_anywhere(filters, pooling):
    (X, y), (X_test, y_test) = bars(60, (20, 24)), bars(100, (20, 24), seed=1)
    assert small(filters=filters, pooling=pooling).fit(X, y).score(X_test, y_test) > 0.97
    plain = ELMClassifier(144, random_state=0).fit(X.reshape(60, -1), y)
    assert plain.score(X_test.reshape(100, -1), y_test) < 0.9


@pytest.mark.parametrize("n_filters", [5, 20])
def test_orthogonal_filters_are_orthogonal(digits, n_filters):
    model = small(filters="orthogonal", n_filters=n_filters).fit(digits[0][:50], digits[2][:50])
    W = model.predictor_.features.steps[-1].convolution.weights
    products = W.T @ W if n_filters < len(W) else W @ W.T
    assert_allclose(products / products[0, 0], np.eye(len(products)), atol=1e-12)


@pytest.mark.parametrize("max_pixels", [2304, 40])
def test_every_form_of_the_same_images_gives_one_model(max_pixels):
    X, y = bars(30, (12, 12, 3))
    X[..., 1] //= 2
    planar, flat = X.transpose(0, 3, 1, 2), X.reshape(30, -1)
    expected = small(max_pixels=max_pixels).fit(X, y).decision_function(X)
    for form, shape in [
        (flat, None),
        (flat, (12, 12, 3)),
        (list(X), [12, 12, 3]),
        (pd.Series(list(X)), None),
        (sparse.csr_array(flat), None),
        (X * 1e-3 + 1e5, None),
        (X * [1.0, 1e3, 1e-3], None),
    ]:
        scores = (
            small(image_shape=shape, max_pixels=max_pixels).fit(form, y).decision_function(form)
        )
        assert_allclose(scores, expected, atol=1e-4)
    for form in planar, planar.reshape(30, -1):
        model = small(max_pixels=max_pixels).fit(form, y)
        assert model.image_shape_ == (3, 12, 12)
        assert np.corrcoef(model.decision_function(form), expected)[0, 1] > 0.95


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 2, 3, 7]), st.integers(1, 90))
def test_brightness_alone_is_learnt_at_any_size(height, width, channels, max_pixels):
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    X = y[:, None, None, None] + rng.normal(0, 0.03, (150, height, width, channels))
    model = small(n_filters=100, max_pixels=max_pixels).fit(X[:90], y[:90])
    assert model.score(X[90:], y[90:]) > 0.9


@pytest.mark.parametrize("planar", [False, True])
def test_shrinking_averages_the_pixels_that_are_there(rng, planar):
    X = rng.random((4, 7, 11, 3))
    X[rng.random(X.shape) < 0.3] = X[0, :3, :3] = np.nan
    boxes = np.pad(X, [(0, 0), (0, 2), (0, 1), (0, 0)], constant_values=np.nan)
    expected = np.ma.masked_invalid(boxes.reshape(4, 3, 3, 4, 3, 3)).mean((2, 4)).filled(np.nan)
    if planar:
        X, expected = X.transpose(0, 3, 1, 2), expected.transpose(0, 3, 1, 2)
    shrunk = ImageFormat.from_shape(X.shape[1:], 12).downsample(X.reshape(4, -1))
    assert_allclose(shrunk, expected.reshape(4, -1))


def peak_bytes(model, X, y):
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_photographs_are_never_copied():
    X, y = bars(40, (600, 800, 3))
    model = small(max_pixels=400)
    assert peak_bytes(model, X[:30], y[:30]) < X[:30].nbytes / 2
    assert model.score(X[30:], y[30:]) == 1


def test_many_bands_get_small_filters():
    X, y = bars(12, (18, 18, 120))
    model = small()
    assert peak_bytes(model, X, y) < 1e8
    assert model.predictor_.features.steps[-1].convolution.patch == (1, 1)


def test_augmentation_takes_no_more_memory(digits):
    X, _, y, _ = digits
    assert peak_bytes(small(shift=1, flip="both"), X, y) < 1.2 * peak_bytes(small(), X, y)


def test_missing_pixels_are_filled(digits, rng):
    X, X_test, y, y_test = digits
    holed, holed_test = (np.where(rng.random(A.shape) < 0.2, np.nan, A) for A in (X, X_test))
    for training in X, holed:
        assert small(n_filters=40).fit(training, y).score(holed_test, y_test) > 0.94


def test_the_views_are_the_moved_and_mirrored_images():
    X, y = bars(10, (12, 14))
    X = np.pad(X, [(0, 0), (2, 2), (2, 2)])
    plain, augmented = small().fit(X, y), small(shift=1, flip=True).fit(X, y)
    copies = [
        plain.hidden_outputs(np.roll(images, shift, (1, 2)))
        for images in (X, X[:, :, ::-1])
        for shift in [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    ]
    assert_allclose(augmented.hidden_outputs(X), np.mean(copies, axis=0))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [11, 50], ids=["dual", "primal"])
def test_augmenting_equals_a_ridge_on_all_copies(device, n, intercept, rng):
    (X, y), weight = bars(n, (12, 12)), rng.uniform(0.5, 2, n)
    model = small(shift=1, flip="vertical", alpha=0.1, fit_intercept=intercept, device=device)
    model.fit(X, y, weight)
    rows, backend = X.reshape(n, -1), select("cpu", float)
    views = (view(rows, backend) for view in augmented_maps(model.predictor_.features))
    H = np.vstack(list(views))
    ridge = Ridge(0.1, fit_intercept=intercept)
    ridge.fit(H, np.tile(2.0 * y - 1, 10), np.tile(weight / 10, 10))
    assert_allclose(model.decision_function(X), ridge.predict(model.hidden_outputs(X)), atol=1e-7)


@pytest.mark.parametrize("n_filters", [60, 250], ids=["primal", "dual"])
def test_copies_do_not_vouch_for_each_other(digits, rng, n_filters):
    X, X_test, y, y_test = digits
    noise = small(n_filters=n_filters, shift=1, alpha=1e-3).fit(X[:150], rng.integers(2, size=150))
    assert noise.loo_error_ > 1
    model = small(n_filters=n_filters, shift=1, precision="float32").fit(X[:300], y[:300])
    T = np.eye(10)[y_test]
    held_out = np.square(model.decision_function(X_test) - T).mean() / T.var(axis=0).mean()
    assert model.loo_error_ == pytest.approx(held_out, rel=0.15)
    confidence = model.predict_proba(X_test).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_test, y_test), abs=0.03)


def test_shifts_help_with_shifted_images(digits):
    X, X_test, y, y_test = digits
    moved = np.roll(X_test.reshape(-1, 8, 8), 1, axis=2)
    plain, shifted = (small(pool_grid=5, shift=shift).fit(X, y) for shift in (0, 1))
    assert shifted.score(moved, y_test) > plain.score(moved, y_test) + 0.03


@pytest.mark.parametrize("shift", [0, 1])
def test_a_saved_stream_goes_on_like_one_fit(digits, tmp_path, shift):
    X, _, y, _ = digits
    X = X.reshape(-1, 8, 8)
    save(small(shift=shift).partial_fit(X[:200], y[:200]), tmp_path / "model", keep_rows=True)
    streamed = load(tmp_path / "model").partial_fit(X[200:400], y[200:400])
    whole = small(shift=shift).fit(X[:400], y[:400])
    assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_a_closed_stream_adds_to_its_sums():
    X, y = bars(8500, (6, 6))
    model = small(n_filters=4, alpha=1.0).fit(X[:8300], y[:8300])
    H = model.partial_fit(X[8300:], y[8300:]).hidden_outputs(X)
    assert_allclose(model.decision_function(X), Ridge().fit(H, 2.0 * y - 1).predict(H), atol=1e-7)


def test_one_seed_gives_one_model_on_every_device(cuda):
    X, y = bars(40, (10, 12, 3))
    on_cpu, on_gpu = (small(flip=True, device=device).fit(X, y) for device in ("cpu", cuda))
    assert_allclose(on_gpu.predict_proba(X), on_cpu.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("side", [12, 50])
def test_blank_and_wild_images_are_harmless(side):
    X, y = bars(40, (side, side))
    assert_array_equal(small().fit(0 * X, y).predict_proba(X), 0.5)
    X = X.astype(np.float32)
    X[0, :2, :2] = np.finfo(np.float32).min
    assert small(precision="float32").fit(X[:30], y[:30]).score(X[30:], y[30:]) == 1


@pytest.mark.parametrize(
    ("shape", "parameters", "message"),
    [
        ((64,), {"image_shape": (8, 9)}, r"image_shape=\(8, 9\) has 72 values.* has 64"),
        ((6, 8), {"image_shape": (8, 6)}, r"shape \(6, 8\), but image_shape is \(8, 6\)"),
        ((64,), {"image_shape": 64}, "'image_shape' parameter"),
        ((64,), {"image_shape": (-8, -8)}, "'image_shape' parameter"),
        ((64,), {"image_shape": ((8, 1), 8)}, "'image_shape' parameter"),
        ((63,), {}, "63 columns.*image_shape"),
        ((2, 4, 4, 3), {}, "not a stack of images"),
        ((8, 8), {"filter_size": 9}, "filter_size=9 is too large for images of 8 × 8"),
        ((8, 8), {"shift": 4, "max_pixels": 16}, "shift=4 .* after shrinking"),
        ((8, 8), {"shift": -1}, "'shift' parameter"),
        ((8, 8), {"flip": "diagonal"}, "'flip' parameter"),
    ],
)
def test_bad_settings_are_named(shape, parameters, message):
    with pytest.raises(ValueError, match=message):
        small(**parameters).fit(np.zeros((4, *shape)), [0, 1, 0, 1])


def test_other_images_than_were_fitted_are_named():
    X, y = bars(6, (6, 8))
    model = small().fit(X, y)
    assert_array_equal(model.predict(X[..., None]), model.predict(X.reshape(6, -1)))
    for other in X.transpose(0, 2, 1), X[:, :5]:
        with pytest.raises(ValueError, match=r"fitted image_shape is \(6, 8\)"):
            model.predict(other)
    with pytest.raises(ValueError, match=r"one image.*X\[None\]"):
        model.predict(X[0])
    with pytest.raises(ValueError, match="different shapes"):
        model.predict([X[0], X[0].T])
    with pytest.raises(MemoryError, match=r"n_filters=\d+ fits"):
        small(n_filters=10**9).fit(X, y)


@pytest.mark.parametrize("shape", [(13, 64, 64), (64, 64, 13)])
def test_many_bands_of_a_square_image_may_come_first_or_last(shape):
    assert ImageFormat.from_shape(shape, 2**20).planar_shape == (13, 64, 64)


@pytest.mark.parametrize(("side", "expected"), [(8, 3), (20, 6)])
def test_the_automatic_filter_size_is_reported(rng, side, expected):
    model = ConvELMClassifier(n_filters=2).fit(rng.random((6, side, side)), [0, 1] * 3)
    assert model.filter_size_ == expected
