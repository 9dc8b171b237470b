import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import elmwood.backend
from elmwood import ELMClassifier, FisherAutoencoder, MultilayerELMClassifier, load, save
from elmwood.backend import select


@pytest.fixture(params=["float32", "float64"])
def backend(request, device):
    return select(device, request.param)


def assert_close(backend, actual, expected):
    tolerance = 300 * np.finfo(backend.dtype).eps * np.abs(expected).max()
    assert_allclose(backend.to_numpy(actual), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("order", "CF")
def test_products(backend, rng, order):
    X, W, b = rng.normal(size=(30, 7)), rng.normal(size=(7, 11)), rng.normal(size=11)
    placed = [backend.asarray(np.asarray(array, order=order)) for array in (X, W, b)]
    assert_close(backend, backend.project(*placed), X @ W + b)
    assert_close(backend, backend.matmul(placed[1].T, placed[0].T), W.T @ X.T)


@pytest.mark.parametrize("width", [1, 9, 1100])
def test_the_gram_update_accumulates_in_place(backend, rng, width):
    H = rng.normal(size=(20, width))
    gram = backend.zeros(width, width)
    backend.add_gram(gram, backend.asarray(H[:19]))
    backend.add_gram(gram, backend.asarray(H[19:]))
    assert_close(backend, np.tril(backend.to_numpy(gram)), np.tril(H.T @ H))


def test_factorisations_read_only_the_lower_triangle(backend, rng):
    H, rhs = rng.normal(size=(40, 6)), rng.normal(size=(6, 2))
    lower = backend.asarray(np.tril(H.T @ H) + np.triu(np.full((6, 6), 99.0), 1))
    factor = backend.cholesky(lower, 0.5)
    forward = backend.solve_lower(factor, backend.asarray(rhs))
    solution = backend.solve_lower(factor, forward, transposed=True)
    assert_close(backend, solution, np.linalg.solve(H.T @ H + 0.5 * np.eye(6), rhs))
    assert_close(backend, backend.eigh(lower)[0], np.linalg.eigvalsh(H.T @ H))
    assert backend.cholesky(lower, -1e3) is None


def test_a_factor_that_float32_cannot_compute(device):
    backend = select(device, "float32")
    factor = backend.cholesky(backend.asarray(np.ones((2, 2))), 1e-9)
    assert_allclose(backend.to_numpy(factor)[1, 1] ** 2, 2e-9, rtol=1e-4)


def test_an_offset_is_removed_before_rounding(backend):
    X = 1e12 + np.arange(6.0).reshape(3, 2)
    X.flags.writeable = False
    Z = backend.standardize(X[::-1], np.full(2, 1e12), np.array([1.0, 0.5]), limit=3)
    assert_close(backend, Z, [[3, 2.5], [2, 1.5], [0, 0.5]])


def test_sparse_rows_give_the_dense_result(backend, rng):
    X = sparse.random_array((50, 400), density=0.003, format="csr", rng=rng)
    center, gain = np.r_[0.5, np.zeros(399)], rng.random(400)
    W, b = rng.normal(size=(400, 3)), rng.normal(size=3)
    Z = backend.standardize(X, center, gain, limit=9)
    expected = (X.toarray() - center) * gain @ W + b
    assert_close(backend, backend.project(Z, backend.asarray(W), backend.asarray(b)), expected)


MODELS = [
    ELMClassifier(60),
    ELMClassifier(400, activation="sigmoid"),  # more nodes than rows
    ELMClassifier(60, activation="relu", direct_links=True, alpha=1.0),
    ELMClassifier(60, activation="rbf", weights="random", class_weight="balanced"),
    ELMClassifier(60, activation="sine", fit_intercept=False),
    MultilayerELMClassifier((12, 12, 60)),
    MultilayerELMClassifier((12, 60), autoencoder="plain"),
    MultilayerELMClassifier((12, 60), autoencoder=FisherAutoencoder(scatter="hidden")),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_one_seed_gives_one_model_on_every_device(cuda, digits, model):
    X, X_test, y, _ = (part[:300] for part in digits)
    on_cpu = clone(model).set_params(random_state=0).fit(X, y)
    on_gpu = clone(on_cpu).set_params(device=cuda).fit(X, y)
    assert_allclose(on_gpu.predict_proba(X_test), on_cpu.predict_proba(X_test), atol=1e-4)


def test_a_float32_gpu_stream_goes_on_without_a_gpu(cuda, digits, tmp_path):
    X, X_test, y, y_test = digits
    model = ELMClassifier(300, precision="float32", device=cuda, random_state=0)
    save(model.partial_fit(X.astype(np.uint8), y), tmp_path / "model")
    loaded = load(tmp_path / "model").set_params(device="cpu")
    assert_allclose(loaded.decision_function(X_test), model.decision_function(X_test), atol=1e-3)
    assert loaded.partial_fit(X, y).score(X_test, y_test) > 0.96


def test_missing_pytorch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "elmwood.backend.torch_backend", raising=False)
    monkeypatch.delattr(elmwood.backend, "torch_backend", raising=False)
    with pytest.raises(ImportError, match="`gpu` extra"):
        ELMClassifier(device="cuda").fit([[0], [1]], [0, 1])


def test_a_missing_gpu_is_named():
    pytest.importorskip("torch")
    with pytest.raises(RuntimeError, match="CUDA devices"):
        ELMClassifier(device="cuda:99").fit([[0], [1]], [0, 1])
