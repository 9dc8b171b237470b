import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal, assert_equal
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood import (
    AutoELMClassifier,
    AutoELMRegressor,
    ConvELMClassifier,
    DeepKernelELMClassifier,
    DeepKernelELMRegressor,
    DeepRVFLClassifier,
    DeepRVFLRegressor,
    DenoisingAutoencoder,
    ELMAutoencoder,
    ELMClassifier,
    ELMRegressor,
    FisherAutoencoder,
    GraphAutoencoder,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    KernelAutoencoder,
    KernelELMClassifier,
    KernelELMRegressor,
    L21Autoencoder,
    ModelFileError,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
    SemiSupervisedELMClassifier,
    SparseAutoencoder,
    SwarmSearchCV,
    load,
    save,
)
from elmwood.io import model_file
from elmwood.io.checks import SHAPES
from elmwood.io.codec import Encoder, decode
from elmwood.io.records import ESTIMATORS, RECORDS

X, y = make_classification(13000, 8, n_informative=4, n_classes=3, random_state=0)
MODELS = [
    ELMClassifier(40, class_weight={0: 2.0}, activation="rbf"),
    ELMRegressor(400, direct_links=True, precision="float32"),
    MultilayerELMClassifier([10, 40], autoencoder=FisherAutoencoder(scatter="hidden")),
    MultilayerELMRegressor((10, np.int64(40))),
    IncrementalELMClassifier(10, method="ci"),
    DeepKernelELMRegressor((5,), max_hidden=3, max_evals=60),
    IncrementalELMRegressor(10, activation="rbf"),
    DeepKernelELMClassifier(max_hidden=3, optimizer=None),
    ConvELMClassifier((2, 4), n_filters=5, flip=True),
    KernelELMClassifier(n_centers=40),
    KernelELMRegressor("laplace", learn_metric=True),
    AutoELMClassifier("fast"),
    AutoELMRegressor("fast"),
    DeepRVFLClassifier((10, 10)),
    ELMAutoencoder(5),
    FisherAutoencoder(5),
    DenoisingAutoencoder(5),
    GraphAutoencoder(5),
    KernelAutoencoder(5),
    L21Autoencoder(5),
    SparseAutoencoder(5),
    DeepRVFLRegressor((10, 10)),
    SemiSupervisedELMClassifier((5, 20)),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.elm"


@pytest.fixture
def saved(path):
    save(ELMClassifier(10).fit(X[:50], y[:50]), path)
    return path


def outputs(model, X):
    methods = "predict", "predict_proba", "transform"
    return [getattr(model, name)(X) for name in methods if hasattr(model, name)]


@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_loaded_model_is_the_same(path, model, trainable):
    frame = pd.DataFrame(X[:300], columns=[f"größe {i}" for i in range(8)])
    model = clone(model).fit(frame, y[:300])
    save(model, path, trainable=trainable)
    loaded = load(path)
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.feature_names_in_, frame.columns)
    assert_equal(outputs(loaded, frame), outputs(model, frame))


@pytest.mark.parametrize("n_first", [1, 300, 9000])
@pytest.mark.parametrize("convert", [np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_a_loaded_model_goes_on_learning(path, model, convert, n_first):
    model = clone(model).partial_fit(convert(X[:n_first]), y[:n_first])
    save(model, path, keep_rows=True)
    loaded = load(path)
    for each in model, loaded:
        each.partial_fit(X[n_first:], y[n_first:] + 1)
    assert_equal(outputs(loaded, X[:50]), outputs(model, X[:50]))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["näh", "=1+1", ""]),
        np.array(["a", "b", "c"], dtype=object),
        np.array([True, False, True]),
        np.array([2**62 + 1, 2**62, -1]),
        np.array([3, 2, 1], dtype=np.uint8),
        np.array([2**60 + 1, 2**60, -1]).astype(np.longdouble),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], dtype="datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_were(path, labels):
    model = ELMClassifier(10).fit(X[:90], labels[y[:90]])
    save(model, path)
    assert_array_equal(load(path).classes_, np.unique(labels), strict=True)
    assert_array_equal(load(path).predict(X[:90]), model.predict(X[:90]), strict=True)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_generator_keeps_its_state(path, make):
    model = ELMRegressor(10, random_state=make(3)).fit(X[:50], y[:50])
    save(model, path)
    assert load(path).random_state.random() == model.random_state.random()


def test_a_file_for_prediction_is_small_and_cannot_learn(path):
    model = ELMClassifier(500).fit(X, y)
    save(model, path)
    full = path.stat().st_size
    save(model, path, trainable=False)
    assert path.stat().st_size < full / 20
    with pytest.raises(ValueError, match="trainable=False"):
        load(path).partial_fit(X, y)
    assert model.partial_fit(X, y).score(X, y) > 0.7


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
dtypes = st.sampled_from(["?", "u1", "i8", ">i4", "f2", "f4", "f8", "U3", "M8[s]"])
leaves = scalars | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0)).map(
    np.transpose
)


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.integers(), inner)))
def test_any_plain_value_survives_the_codec(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode(value), allow_nan=False)
    assert all(array.flags.c_contiguous for array in encoder.arrays.values())
    assert_equal(decode(json.loads(text), encoder.arrays), value)


def test_every_estimator_is_stored_and_tested_here():
    public = {name for name in elmwood.__all__ if hasattr(getattr(elmwood, name), "get_params")}
    assert set(ESTIMATORS.values()) == public - {
        "SwarmSearchCV",
        "TableModel",
    }  # The commands test the last.
    tested = {type(model).__name__ for model in MODELS}
    assert set(ESTIMATORS.values()) == tested


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.999])
def test_a_cut_off_file(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ModelFileError, match="cut off"):
        load(saved)


def test_a_damaged_file(saved):
    content = bytearray(saved.read_bytes())
    content[len(content) // 2] ^= 1
    saved.write_bytes(content)
    with pytest.raises(ModelFileError, match="damaged"):
        load(saved)


def test_foreign_files(path):
    path.write_bytes(pickle.dumps(ELMClassifier()))
    with pytest.raises(ModelFileError, match="not an elmwood model"):
        load(path)
    save_file({"weights": np.ones(3)}, path)
    with pytest.raises(ModelFileError, match="not an elmwood model"):
        load(path)
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


def test_a_newer_file(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        save(ELMRegressor(5).fit(X[:9], y[:9]), path)
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        load(path)


def edit(path, change):
    """Change the description of a file, and correct its checksum."""
    arrays = load_file(path)
    description = json.loads(arrays["description"].tobytes())
    change(description["state"]["fitted_state"]["state"])
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    metadata = {"format": "elmwood", "version": "2", "crc32": model_file.checksum(arrays)}
    save_file(arrays, path, metadata)


HUGE_TEXT = {"type": "array", "dtype": "<U500000000", "shape": [8], "items": ["a"] * 8}
EMPTY = {"type": "array", "dtype": "<f8", "shape": [0], "items": []}


def part(state, *fields):
    for field in fields:
        state = state[field]["state"]
    return state


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.update(n_features=10**12),
        lambda state: state.update(feature_names=HUGE_TEXT),
        lambda state: state.update(feature_names=[HUGE_TEXT | {"dtype": "<U5000000"}] * 100),
        lambda state: state.update(predictor=7),
        lambda state: state.update(seed=-1),
        lambda state: state.update(training="x"),
        lambda state: part(state, "training").update(n_learnt=5),
        lambda state: part(state, "training").update(learner=None),
        lambda state: part(state, "training", "learner").update(precision="float3"),
        lambda state: part(state, "training", "learner", "statistics").update(moments=[None]),
        lambda state: part(state, "training", "learner", "sampling_key").update(center=EMPTY),
        lambda state: part(state, "training", "learner", "earlier_fit").update(n_scored="x"),
        lambda state: state["predictor"]["state"].update(precision="float3"),
        lambda state: state["predictor"]["state"].update(calibration=None),
        lambda state: state["predictor"]["state"]["features"]["state"]["steps"]["items"].pop(),
    ],
)
def test_an_edited_file_is_refused_when_it_is_opened(saved, change):
    edit(saved, lambda state: None)
    load(saved)
    edit(saved, change)
    with pytest.raises(ModelFileError, match="edited"):
        load(saved)


def test_int8_weights_of_the_wrong_shape_never_reach_the_runtime(path):
    save(ELMClassifier(512, precision="int8").fit(np.tile(X[:500], 16), y[:500]), path)
    codes = {"type": "array", "dtype": "|i1", "shape": [128, 1], "items": [1] * 128}

    def change(state):
        layer = part(state, "training", "learner", "features")["steps"]["items"][1]
        assert layer["type"] == "quantized_layer"
        layer["state"]["codes"] = codes

    edit(path, change)
    with pytest.raises(ModelFileError, match="shape of quantized_layer"):
        load(path)


def test_shapes_are_listed_only_for_tags_that_exist():
    assert SHAPES.keys() <= RECORDS.keys()


def test_only_listed_types_are_built(saved, monkeypatch):
    monkeypatch.delitem(RECORDS, "scaler")
    with pytest.raises(ModelFileError, match=r"does not know.*scaler"):
        load(saved)


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(saved):
    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        save(ELMClassifier(), saved)
    with pytest.raises(TypeError, match=r"Pipeline.*joblib"):
        save(make_pipeline(ELMRegressor(5)).fit(X[:9], y[:9]), saved)
    search = SwarmSearchCV(ELMRegressor(5), {"alpha": [1.0]}, cv=2).fit(X[:9], y[:9])
    with pytest.raises(TypeError, match="Save its best_estimator_"):
        save(search, saved)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        save(load(saved), saved.parent / "absent" / "model")
    assert saved.read_bytes() == before


def test_an_interrupted_write_leaves_the_old_file(saved, monkeypatch):
    def write_half(arrays, path, metadata):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(model_file, "save_file", write_half)
    with pytest.raises(KeyboardInterrupt):
        save(load(saved), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_private_file_stays_private(saved):
    saved.chmod(0o600)
    mode = saved.stat().st_mode
    save(load(saved), saved)
    assert saved.stat().st_mode == mode
