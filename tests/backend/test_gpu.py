"""What stays on a GPU, what crosses, and what may be passed. Counts need the stand-in."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import elmwood as elm
from elmwood import base
from elmwood.backend import HOST, select
from elmwood.data.hashing import project_rows
from elmwood.data.moments import MomentAccumulator
from elmwood.data.rows import Rows, column_extremes
from elmwood.preprocessing.piecewise_linear import piecewise_linear_encoding
from elmwood.ridge import readout, statistics
from elmwood.streaming import warm_up

torch = pytest.importorskip("torch")

from elmwood.backend import tensor_cores, torch_backend, transfer  # noqa: E402


@pytest.fixture(autouse=True)
def few_rows_are_many(monkeypatch):
    monkeypatch.setattr(base, "MAX_SORTED_ROWS", 100)
    monkeypatch.setattr(warm_up, "WARM_UP_ROWS", 100)
    for module in readout, statistics:
        monkeypatch.setattr(module, "MAX_SCORED_ROWS", 128)


@pytest.fixture
def table(rng):
    X = rng.normal(size=(600, 16)).astype(np.float32)
    X[:, 1] += X[:, 0]
    X[:, 15] = 3
    return X, (X[:, 0] * X[:, 2] + X[:, 1] > 0).astype(int)


def on_gpu(values):
    values = torch.as_tensor(values)
    return torch.empty(values.shape, dtype=values.dtype, device="cuda").copy_(values)


def test_the_stand_in_refuses_what_cuda_does(stand_in):
    tensor = on_gpu(np.ones(3))
    for fault in np.tanh, lambda t: t.numpy(), lambda t: t + np.ones(3), torch.ones(3).mul:
        with pytest.raises((TypeError, RuntimeError), match=r"numpy|same device"):
            fault(tensor[:] * 2)
    with torch.cuda.stream(torch.cuda.Stream(tensor.device)):
        early = on_gpu(np.ones(3))
    with pytest.raises(RuntimeError, match="races"):
        early.sum()


MODELS = [
    elm.ELMClassifier(40),
    elm.ELMRegressor(40, direct_links=True, fit_intercept=False),
    elm.MultilayerELMClassifier((6, 6, 20), depth="full"),
    elm.MultilayerELMRegressor((6, 20), autoencoder="denoising", depth="full"),
    elm.MultilayerELMRegressor((6, 20), autoencoder="graph"),
    elm.KernelELMClassifier(n_centers=40, gamma=0.1),
    elm.KernelELMRegressor(gamma=0.1, alpha=0.1),
    elm.ConvELMClassifier(n_filters=4, flip=True),
    elm.DeepRVFLClassifier((20, 20)),
    elm.IncrementalELMRegressor(max_hidden=5),
    elm.DeepKernelELMClassifier((10,), max_hidden=5, optimizer=None),
    elm.SemiSupervisedELMClassifier((30,)),
    elm.FisherAutoencoder(5),
]


def outputs(model, X):
    methods = "decision_function", "predict", "transform"
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_tensors_on_a_gpu_give_the_model_of_arrays(cuda, table, rng, model):
    X, y = table
    X[rng.random(X.shape) < 0.02] = X[(y == 1) & (rng.random(len(y)) < 0.5), 3] = np.nan
    weight = rng.integers(3, size=len(y))
    expected = clone(model).set_params(random_state=0).fit(X, y, sample_weight=weight)
    found = clone(expected).set_params(device=cuda)
    found.fit(on_gpu(X), on_gpu(y), sample_weight=on_gpu(weight))
    assert_allclose(outputs(found, on_gpu(X)), outputs(expected, X), atol=1e-4)


@pytest.mark.parametrize("model", [MODELS[0], *MODELS[5:8]], ids=repr)
def test_a_stream_of_tensors_equals_one_of_arrays(cuda, table, model):
    X, y = table
    expected = clone(model).set_params(random_state=0)
    found = clone(expected).set_params(device=cuda)
    for each, given in (expected, np.array), (found, on_gpu):
        each.fit(given(X[:300]), y[:300])
        for part in slice(300, 301), slice(301, None):
            each.partial_fit(batch := given(X[part]), given(y[part]))
            batch *= 0
    assert_allclose(outputs(found, X), outputs(expected, X), atol=1e-4)


@pytest.mark.parametrize("name", ["bool", "uint8", "uint16", "int64", "bfloat16", "float8_e5m2"])
def test_tensors_of_any_type(device, cuda, table, name):
    X, y = torch.as_tensor(table[0]).clamp(0).mul(3).to(getattr(torch, name)), table[1]
    model = elm.ELMRegressor(20, alpha=1.0, random_state=0)
    expected = clone(model).fit(X.float().numpy(), y).predict(X.float().numpy())
    X = on_gpu(X).requires_grad_(X.is_floating_point())
    y = on_gpu(y).bfloat16().requires_grad_()
    found = model.set_params(device=device).fit(X, y).predict(X)
    assert type(found) is np.ndarray
    assert_allclose(found, expected, atol=1e-6)
    assert model.score(X, y) == model.score(X, table[1])


@pytest.mark.parametrize(("shape", "max_pixels"), [((4, 4), 16), ((3, 5, 2), 6), ((2, 5, 5), 9)])
def test_a_stack_of_images_on_a_gpu(cuda, table, shape, max_pixels):
    X, y = np.tile(table[0], 4)[:, : np.prod(shape)].reshape(-1, *shape), table[1]
    X[X > 1.5] = np.nan
    model = elm.ConvELMClassifier(n_filters=4, max_pixels=max_pixels, random_state=0)
    expected = clone(model).fit(X, y).decision_function(X)
    found = model.set_params(device=cuda).fit(on_gpu(X), y).decision_function(on_gpu(X))
    assert_allclose(found, expected, atol=1e-3)


def test_a_search_on_the_gpu_chooses_as_the_host_does(cuda, digits):
    model = elm.MultilayerELMClassifier((10, 10, 30), precision="float32", random_state=0)
    X, _, y, _ = (part[:400] for part in digits)
    expected, found = (clone(model).set_params(device=name).fit(X, y) for name in ("cpu", cuda))
    assert found.hidden_layer_sizes_ == expected.hidden_layer_sizes_
    assert found.autoencoder_params_[1] == pytest.approx(expected.autoencoder_params_[1], rel=1e-2)


def test_the_automatic_model_takes_tensors(cuda, table):
    X, y = (part[:60] for part in table)
    model = elm.AutoELMClassifier(effort="fast", device=cuda, random_state=0)
    found = clone(model).fit(on_gpu(X), on_gpu(y)).predict_proba(on_gpu(X))
    assert_allclose(found, model.fit(X, y).predict_proba(X), atol=1e-6)


def test_a_swarm_search_takes_tensors(cuda, table):
    X, y = table
    model, weight = elm.ELMClassifier(10, device=cuda, random_state=0), 1.0 + y
    search = elm.SwarmSearchCV(model, {"alpha": (0.1, 9.0)}, max_evals=3, cv=2, random_state=0)
    search.set_params(scoring="accuracy")
    expected = clone(search).fit(X, y, sample_weight=weight).score(X, y, sample_weight=weight)
    X, y, weight = map(on_gpu, (X, y, weight))
    assert search.fit(X, y, sample_weight=weight).score(X, y, sample_weight=weight) == expected


def test_cpu_tensors_dense_and_sparse(table):
    X, y = table
    model = elm.ELMClassifier(20, random_state=0)
    expected = clone(model).partial_fit(X, y).decision_function(X)
    for tensor in torch.tensor(X, requires_grad=True), torch.tensor(X).to_sparse():
        found = clone(model).partial_fit(tensor, torch.tensor(y), classes=torch.arange(2))
        assert_allclose(found.decision_function(tensor), expected, atol=1e-6)


def test_bad_tensors_get_the_errors_of_arrays(cuda, table):
    X, y = table
    model = elm.ELMClassifier(20, device=cuda).fit(on_gpu(X), y)
    infinite = np.where(X > 3, np.inf, np.where(X < -3, np.nan, X))
    for bad, cause in (
        (infinite, "infinity"),
        (X[0], "2D"),
        (X[:0], "0 sample"),
        (X[:, 1:], "15 feat"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.predict(on_gpu(bad))


@pytest.fixture
def tall(rng, monkeypatch):
    """Ten blocks, and far more rows than the subsample has."""
    monkeypatch.setattr(torch_backend.TorchBackend, "block_rows", lambda self, width: 4000)
    X = rng.integers(256, size=(40_000, 64), dtype=np.uint8)
    return X, X[:, 0] > X[:, 1]


def test_a_stack_uploads_its_rows_once_and_in_their_own_type(stand_in, tall):
    autoencoder = elm.ELMAutoencoder(alpha=1.0)
    model = elm.MultilayerELMClassifier((4, 4, 20), autoencoder=autoencoder, device="cuda")
    model.fit(*tall)
    with_room, stand_in.free_bytes = stand_in.uploaded, tall[0].nbytes
    stand_in.reset_counts()
    model.fit(*tall)
    assert stand_in.uploaded - with_room == pytest.approx(2 * tall[0].nbytes, rel=0.1)


def test_only_samples_and_results_come_to_the_host(stand_in, tall):
    X, y = on_gpu(tall[0]), tall[1]
    model = elm.ELMClassifier(20, alpha=1.0, device="cuda")
    stand_in.reset_counts()
    model.fit(X, y).predict(X)
    keys_and_scores = (8 + 16) * len(X)
    input_range_sample = 2048 * X.shape[1]
    assert stand_in.downloaded - keys_and_scores - input_range_sample < 0.1 * X.nbytes


def test_the_host_does_not_wait_for_each_block(stand_in, tall, monkeypatch):
    monkeypatch.setattr(transfer, "MIN_STREAMED_BYTES", 2**16)
    monkeypatch.setattr(transfer, "PIECE_BYTES", 2**16)
    X, y = tall
    stand_in.free_bytes, waits = 0, []
    for n_rows in 12_000, 40_000:
        stand_in.reset_counts()
        model = elm.ELMClassifier(20, alpha=1.0, device="cuda").fit(X[:n_rows], y[:n_rows])
        found = model.decision_function(X[:n_rows])
        waits.append(stand_in.waits)
    assert waits[0] == waits[1]
    assert stand_in.streamed >= 2 * X.nbytes
    assert_allclose(found, model.set_params(device="cpu").decision_function(X), atol=1e-9)


def test_incomplete_rows_cross_once_and_without_a_wait(stand_in, tall):
    X = np.where(tall[0] < 9, np.nan, tall[0]).astype(np.float32)
    model = elm.ELMRegressor(20, alpha=1.0).fit(X[:500], tall[1][:500])
    expected = model.predict(X)
    assert_allclose(model.set_params(device="cuda").predict(X), expected, atol=1e-6)
    assert stand_in.waits == 1
    assert stand_in.uploaded < 1.1 * X.nbytes


def test_a_denoising_pass_waits_once_a_block(stand_in, tall):
    X, waits = on_gpu(np.tile(tall[0][:8000], 3)), []
    for n_rows in 4000, 8000:
        stand_in.reset_counts()
        elm.DenoisingAutoencoder(4, device="cuda", random_state=0).fit(X[:n_rows])
        waits.append(stand_in.waits)
    assert waits[1] - waits[0] == 1


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("density", [0, 0.01])
def test_the_zeros_of_sparse_rows_do_not_cross(stand_in, rng, dtype, density):
    X = (100 * sparse.random_array((50, 400), density=density, format="csr", rng=rng)).astype(dtype)
    found = select("cuda", np.float64).asarray(X)
    assert stand_in.uploaded <= 16 * X.nnz
    assert_array_equal(found.cpu().numpy(), X.toarray())


def test_a_piecewise_linear_encoding_takes_a_block_in_few_operations(stand_in, rng):
    Z, backend = rng.normal(size=(8000, 16)), select("cuda", np.float64)
    encoding = piecewise_linear_encoding(Z)
    assert_allclose(
        backend.to_numpy(encoding.to_backend(backend)(Z, backend)), encoding(Z, HOST), atol=1e-12
    )
    assert stand_in.operations < 50


def test_checks_make_no_copy_of_all_rows(stand_in, monkeypatch):
    monkeypatch.setattr(torch_backend.TorchBackend, "values_at_a_time", 2**16)
    X, weight = np.ones((2**18, 8), np.float32), np.arange(2.0**18)
    X[5, 5] = np.nan
    tensor = on_gpu(X)
    stand_in.reset_counts()
    rows = Rows(select("cuda", np.float32).upload_if_fits(tensor), X[:, :1], weight)
    assert_array_equal(column_extremes(rows, np.arange(8)), np.ones((2, 8)))
    assert stand_in.largest < X.nbytes / 8


def test_sums_and_weights_stay_on_the_gpu_while_the_model_lives(stand_in, table):
    X, y = table
    model = elm.ELMClassifier(290, alpha=1.0, device="cuda")
    model.fit(X[:300], y[:300]).partial_fit(X[300:], y[300:]).predict(X[:1])
    assert stand_in.uploaded + stand_in.downloaded < 290**2 * 8
    stand_in.reset_counts()
    model.predict(X[:1])
    assert (stand_in.uploaded, stand_in.waits) == (X[0].nbytes, 1)
    del model
    gc.collect()
    assert not any(torch_backend._DEVICE_COPIES.values())


WITHOUT_PYTORCH = """
import pickle, sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import numpy, elmwood
pickled, path, X, y, expected = pickle.load(sys.stdin.buffer)
for model in pickled, elmwood.load(path):
    numpy.testing.assert_allclose(model.decision_function(X), expected, atol=1e-6)
    assert model.partial_fit(X, y).score(X, y) > 0.7
"""


def test_a_model_from_a_gpu_goes_on_without_pytorch(cuda, table, tmp_path):
    X, y = table
    model = elm.ELMClassifier(40, device=cuda, random_state=0).fit(on_gpu(X), y)
    job = model, tmp_path / "model", X, y, model.decision_function(X)
    elm.save(model, job[1])
    subprocess.run([sys.executable, "-c", WITHOUT_PYTORCH], input=pickle.dumps(job), check=True)


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_a_gpu_that_is_listed_but_cannot_start_is_left(stand_in, table, monkeypatch, name):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    pickled = pickle.dumps(elm.ELMClassifier(20, device=name).fit(*table))
    monkeypatch.setattr(torch.cuda, "current_device", start)
    assert pickle.loads(pickled).device == "cpu"


def test_chunks_of_dask_are_summed_on_the_gpu(cuda, tall):
    X, y = tall
    lazy = pytest.importorskip("dask.array").from_array(X, (20_000, -1))
    model = elm.ELMClassifier(20, alpha=1.0, random_state=0)
    expected = clone(model).fit(X, y).decision_function(X)
    found = model.set_params(device=cuda).fit(lazy, y).decision_function(lazy)
    assert_allclose(found.compute(), expected, atol=1e-8)


@pytest.mark.parametrize("width", [1, 7, 16])
def test_passes_on_the_gpu_equal_those_on_the_host(cuda, table, rng, width):
    X = np.where(table[0] > 1.5, np.nan, table[0])[:, :width]
    X[:, 5:6], X[300:] = np.nan, X[:300]
    rows = Rows(X, table[1][:, None], rng.integers(2, size=600))
    placed = Rows(select(cuda, np.float32).upload_if_fits(on_gpu(X)), rows.y, rows.weight)
    along = rng.normal(size=width), np.zeros(1), rng.normal(size=width)
    assert_allclose(found := project_rows(placed, *along), project_rows(rows, *along), atol=1e-12)
    assert_array_equal(found[:300], found[300:])
    assert_array_equal(*(column_extremes(each, np.arange(width)) for each in (placed, rows)))


@pytest.mark.parametrize("setting", ["nothing", "TF32", "autocast"])
def test_float32_is_exact_whatever_the_program_has_set(cuda, rng, monkeypatch, request, setting):
    is_real = torch.cuda.is_available()
    if setting == "TF32" and is_real:
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    elif setting == "TF32":
        request.getfixturevalue("stand_in").has_tf32 = True
    A, backend = rng.normal(size=(300, 300)).astype(np.float32), select(cuda, np.float32)
    F = np.tril(A) / 30 + np.eye(300, dtype=np.float32)

    def results(on):
        a, out = on.asarray(A), on.zeros(300, 300)
        on.subtract_product(out, a, a)
        products = on.matmul(a, a), on.project(a, a, a[0]), on.solve_lower(on.asarray(F), a), out
        return [*map(on.to_numpy, products), np.tril(on.to_numpy(on.gram(a)))]

    with torch.autocast("cuda" if is_real else "cpu", enabled=setting == "autocast"):
        for found, expected in zip(results(backend), results(HOST), strict=True):
            assert found.dtype == np.float32
            assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_sums_on_tensor_cores_are_those_of_float64(cuda, rng, monkeypatch):
    for name, value in ("MIN_NODES", 100), ("MIN_ROWS", 100), ("STRIP", 128):
        monkeypatch.setattr(tensor_cores, name, value)
    H = rng.normal(size=(1501, 300)).clip(0) * np.geomspace(1e-12, 1e12, 300)
    H[:, 5], H[7, 9] = 0, 1e6 * H[:, 9].max()
    T, weight, backend = rng.normal(size=(1501, 2)), rng.random(1501), select(cuda, np.float32)
    if not tensor_cores.suits(backend.asarray(H)):
        pytest.skip("This GPU has no 8-bit products.")
    found, expected = MomentAccumulator(backend), MomentAccumulator(HOST)
    for part in slice(700), slice(700, None):
        found.add(backend.asarray(H[part]), T[part], weight[part])
        expected.add(H[part].copy(), T[part], weight[part])
    found, expected = found.result().covariance, expected.result().covariance
    spread = np.sqrt(expected.diagonal()).clip(1e-30)
    assert_allclose(np.tril(found - expected) / np.outer(spread, spread), 0, atol=3e-5)


def test_digits_are_multiplied_exactly(stand_in, rng):
    H = rng.integers(-tensor_cores.MAX_CODE, tensor_cores.MAX_CODE, (50, 20)).astype(np.float32)
    H[0] = tensor_cores.MAX_CODE
    gram, placed = on_gpu(np.zeros((20, 20), np.float32)), on_gpu(H + 0.3 * (H < 0))
    tensor_cores.add_quantized_gram(gram, placed.float())
    assert_allclose(gram.cpu().numpy(), H.T.astype(float) @ H, atol=3e-7 * 50 * H.max() ** 2)
    assert stand_in.int8_products == 4


@pytest.mark.parametrize("model", [elm.ELMRegressor(20), elm.KernelELMRegressor()], ids=repr)
def test_a_model_that_moves_to_the_cpu_leaves_nothing_on_the_gpu(stand_in, model, friedman):
    X, X_test, y, _ = friedman
    model = clone(model).set_params(device="cuda").fit(X[:400], y[:400])
    expected = model.predict(X_test)
    model.set_params(device="cpu")
    stand_in.reset_counts()
    assert_allclose(model.predict(X_test), expected, rtol=1e-3)
    model.partial_fit(X[400:], y[400:]).predict(X_test)
    assert stand_in.operations == stand_in.uploaded == stand_in.downloaded == 0
