import json
import sys
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import elmwood
from elmwood import (
    AutoELMClassifier,
    AutoELMRegressor,
    ConvELMClassifier,
    DeepKernelELMClassifier,
    DeepKernelELMRegressor,
    DeepRVFLClassifier,
    DeepRVFLRegressor,
    ELMAutoencoder,
    ELMClassifier,
    ELMRegressor,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
    SemiSupervisedELMClassifier,
    SwarmSearchCV,
    load,
    save,
    to_onnx,
)
from elmwood.auto.ensemble import Blend
from elmwood.backend import HOST
from elmwood.cli import app
from elmwood.features.layers import FeatureMap
from elmwood.io.records import RECORDS
from elmwood.preprocessing.piecewise_linear import piecewise_linear_encoding, quantile_transform

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

X, labels = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
values = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
MODELS = [
    *(ELMRegressor(40, activation=name) for name in ["tanh", "sigmoid", "relu", "sine", "rbf"]),
    ELMClassifier(40, direct_links=True, scale_inputs=False, fit_intercept=False),
    MultilayerELMClassifier((8, 6, 40)),
    MultilayerELMRegressor((8, 40), autoencoder="kernel"),
    *(KernelELMRegressor(name, alpha=0.1) for name in ["rbf", "laplace", "polynomial", "linear"]),
    KernelELMClassifier("laplace", n_centers=40, learn_metric=True),
    IncrementalELMClassifier(10, method="b"),
    IncrementalELMRegressor(10, activation="rbf"),
    DeepKernelELMClassifier(max_hidden=5, optimizer=None),
    DeepKernelELMRegressor((5,), max_hidden=4, max_evals=60),
    DeepRVFLClassifier((20, 10, 15)),
    DeepRVFLRegressor((20,)),
    SemiSupervisedELMClassifier((40,)),
    ConvELMClassifier(n_filters=8),
    AutoELMClassifier("fast"),
    AutoELMRegressor("fast"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def run(model, X, path, **options):
    to_onnx(model, path, **options)
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    kind = onnx.load(path).graph.input[0].type.tensor_type.elem_type
    return session.run(None, {"X": np.asarray(X, onnx.helper.tensor_dtype_to_np_dtype(kind))})


def assert_agrees(model, X, path, tolerance=1e-4, **options):
    outputs, expected = run(model, X, path, **options), model.predict(X)
    assert outputs[0].shape == expected.shape
    if not is_classifier(model):
        assert_allclose(outputs[0], expected, rtol=0, atol=tolerance * expected.std())
        return
    assert_array_equal(outputs[0], expected)
    chances = model.predict_proba(X)
    for got, wanted in zip(outputs[1:], chances if len(outputs) > 2 else [chances], strict=True):
        assert_allclose(got, wanted, rtol=0, atol=tolerance)


def with_missing(X, share=0.15):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-8), ("float32", 2e-3)])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_onnxruntime_agrees_with_predict(path, model, precision, tolerance):
    model, y = clone(model).set_params(random_state=0), labels if is_classifier(model) else values
    if "precision" in model.get_params():
        model.set_params(precision=precision)
    model.fit(X[:200], y[:200])
    assert_agrees(model, X[200:], path, tolerance, input_dtype="float64")
    assert_agrees(model, with_missing(X[200:]), path, tolerance, input_dtype=precision)


def test_every_model_and_step_is_covered():
    from elmwood.io.onnx_export.steps import convert

    public = [getattr(elmwood, name) for name in elmwood.__all__]
    assert {cls for cls in public if hasattr(cls, "hidden_outputs")} == set(map(type, MODELS))
    stored = [resolve_name(record.location) for record in RECORDS.values()]
    steps = [cls for cls in stored if hasattr(cls, "to_backend") and hasattr(cls, "width")]
    assert len(steps) > 5
    assert [cls for cls in steps if convert.dispatch(cls) is convert.dispatch(object)] == []


def test_missing_indicators_are_exported(path):
    holed = with_missing(X)
    holed[labels == 1, 2] = holed[0] = np.nan
    model = ELMClassifier(40, random_state=0).fit(holed, labels)
    assert len(model.predictor_.features.steps[0].indicator_columns)
    assert_agrees(model, holed, path)
    assert_agrees(model, holed[:1], path)


@pytest.mark.parametrize(
    ("offset", "unit", "expected"),
    [
        (0, 1, "FLOAT"),
        (200, 1, "FLOAT"),
        (1.7e9, 1, "DOUBLE"),
        (0, 1e60, "DOUBLE"),
        (0, 1e-60, "DOUBLE"),
    ],
)
def test_the_input_is_as_wide_as_the_columns_need(path, offset, unit, expected):
    shifted = with_missing(X, 0.02)
    shifted[:, 1] = shifted[:, 1] * unit + offset
    model = ELMRegressor(40, precision="float32", random_state=0).fit(shifted, 1e12 + values)
    assert_agrees(model, shifted, path, 1e-3)
    kind = onnx.load(path).graph.input[0].type.tensor_type.elem_type
    assert onnx.TensorProto.DataType.Name(kind) == expected


@pytest.mark.parametrize("streamed", [False, True], ids=["rarely", "late"])
def test_a_timestamp_that_varies_rarely_or_late_gets_a_wide_input(path, rng, streamed):
    rows = np.c_[rng.normal(size=9000), np.full(9000, 1.7e9)]
    n_varying = 100 if streamed else 2
    rows[-n_varying:, 1] += rng.uniform(5, 10, n_varying)
    y, cut = rows.sum(axis=1) - 1.7e9, -n_varying if streamed else None
    model = ELMRegressor(10, direct_links=True, random_state=0).fit(rows[:cut], y[:cut])
    if streamed:
        model.partial_fit(rows[cut:], y[cut:])
    assert_agrees(model, rows[-200:], path, 1e-3)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_onnxruntime_has_nothing_to_warn_of(path, capfd, precision):
    holed = with_missing(X)
    holed[labels == 1, 2] = np.nan
    for model in ELMClassifier(10), ConvELMClassifier(n_filters=3):
        run(model.set_params(precision=precision).fit(holed, labels), holed, path)
    assert not capfd.readouterr().err


def test_a_precise_model_stays_precise(path):
    x = np.linspace(-3, 3, 400)[:, None]
    model = ELMRegressor(100, random_state=0).fit(x[::2], np.sinc(x[::2, 0]))
    predicted = run(model, x[1:-1:2], path, input_dtype="float64")[0]
    assert_allclose(predicted, np.sinc(x[1:-1:2, 0]), atol=1e-5)


@pytest.mark.parametrize(
    "y",
    [
        np.array(["größer", "b", ""])[labels],
        np.array(["x", "y", "z"], object)[labels],
        labels > 0,
        labels.astype(np.uint8),
        2**60 + labels,
        labels * 1.0,
        labels * 0,
        np.eye(3, dtype=int)[labels],
        np.column_stack([labels, labels % 2 + 5]),
        np.array([["a", "u"], ["b", "u"], ["c", "v"]])[labels],
    ],
)
def test_labels_come_back_as_they_were(path, y):
    assert_agrees(ELMClassifier(20, random_state=0).fit(X, y), X, path)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_several_targets_keep_their_shape(path, n_targets):
    assert_agrees(ELMRegressor(20, random_state=0).fit(X, X[:, :n_targets] ** 2), X, path)


def test_a_loaded_stream_with_a_late_class_exports(path, tmp_path):
    model = ELMClassifier(20, random_state=0)
    for label in 2, 0, 1:
        model.partial_fit(X[labels == label], labels[labels == label])
    assert_agrees(model, X, path)
    save(model, tmp_path / "model", trainable=False)
    assert_agrees(load(tmp_path / "model"), X, path)


def test_a_model_of_sparse_rows_exports(path):
    rows = sparse.random_array((60, 5000), density=0.005, rng=0, format="csr")
    model = KernelELMRegressor("rbf", random_state=0).fit(rows, values[:60])
    assert_agrees(model, with_missing(rows.toarray(), 0.001), path)


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ((9, 12), {"shift": 1, "flip": True}),
        ((100,), {"filters": "orthogonal", "pooling": "square", "precision": "float32"}),
        ((13, 17, 3), {"max_pixels": 70}),
        ((3, 13, 17), {"max_pixels": 30}),
        ((1, 1), {}),
    ],
)
def test_images_go_in_as_they_did_at_the_fit(path, rng, shape, parameters):
    images = rng.integers(100, size=(60, *shape), dtype=np.uint8)
    images[labels[:60] == 1] *= 2
    model = ConvELMClassifier(n_filters=10, random_state=0, **parameters).fit(images, labels[:60])
    assert_agrees(model, images, path, input_dtype="uint8")
    assert_agrees(model, with_missing(images, 0.4), path)


def test_names_of_columns_and_classes_are_noted(path):
    frame = pd.DataFrame(X).add_prefix("größe ")
    to_onnx(ELMClassifier(5).fit(frame, np.array(["a", "b", "c"])[labels]), str(path))
    notes = {note.key: json.loads(note.value) for note in onnx.load(path).metadata_props}
    assert notes == {"columns": list(frame), "classes": ["a", "b", "c"]}


@pytest.mark.parametrize("ramps_of", [quantile_transform, piecewise_linear_encoding])
def test_a_blend_of_two_precisions_and_of_ranks_exports(path, rng, ramps_of):
    model = ELMRegressor(20, precision="float32", random_state=0).fit(np.exp(X), values)
    single = model.predictor_
    inputs = FeatureMap(single.features.steps[:1])
    features = inputs.then(ramps_of(inputs.transform(np.exp(X), HOST)))
    readout = replace(single.readout, weights=rng.normal(size=(features.width, 1)))
    ranked = replace(single, features=features, readout=readout, precision="float64")
    blend = FeatureMap((Blend((single, ranked), np.array([0.25, 0.75])),))
    model._predictor = replace(ranked, features=blend, readout=replace(readout, weights=np.eye(1)))
    assert_agrees(model, with_missing(np.exp(1.5 * X)), path)


@pytest.mark.filterwarnings("ignore:These columns are not used")
def test_unused_columns_of_a_frame_keep_their_place(path):
    frame = pd.DataFrame(X).add_prefix("x").assign(flag=X[:, 3] > 0)
    frame.insert(0, "id", np.arange(300))
    model = AutoELMRegressor(random_state=0).fit(frame[:200], values[:200])
    assert "id" not in model.input_format_.encoder.used
    assert_agrees(model, frame[200:], path, 1e-3)


@pytest.mark.parametrize("options", [["--effort", "fast"], ["--model", "elm"]])
def test_the_model_of_the_command_line_exports(path, tmp_path, options):
    frame = pd.DataFrame(with_missing(X, 0.05)).add_prefix("x").assign(id=np.arange(300))
    frame.assign(kind=np.array(["a", "b", "c"])[labels]).to_csv(tmp_path / "t.csv", index=False)
    data, saved = str(tmp_path / "t.csv"), str(tmp_path / "t.elm")
    result = CliRunner().invoke(app, ["fit", data, "--target", "kind", "--out", saved, *options])
    assert result.exit_code == 0, result.output
    to_onnx(model := load(saved), path)
    assert json.loads(onnx.load(path).metadata_props[0].value) == list(frame)[:6]
    assert_agrees(model, frame.drop(columns="id"), path, 1e-3)


def test_columns_of_text_and_dates_are_named(path):
    frame = pd.DataFrame({"size": values, "shop": np.array(["a", "b", "c"])[labels]})
    frame["sold"] = pd.date_range("2020-01-01", periods=300)
    with pytest.raises(ValueError, match=r"'shop' \(3 categories\), 'sold' \(date"):
        to_onnx(AutoELMRegressor("fast").fit(frame[:60], values[:60]), path)


def test_a_search_exports_its_best_model(path):
    search = SwarmSearchCV(
        ELMRegressor(10, random_state=0), {"alpha": (0.1, 9.0)}, max_evals=2, cv=2
    )
    assert_agrees(search.fit(X, values), X, path)


def test_what_cannot_be_exported_is_named_and_the_old_file_stays(path, monkeypatch):
    from elmwood.io.onnx_export import graph

    def dot(A, B):
        return A @ B.T

    fitted, strange = (ELMRegressor(50).fit(X, values) for _ in range(2))
    strange._predictor = replace(strange._predictor, features=FeatureMap((slice(1),)))
    path.write_text("old")
    for model, error, message in [
        (KernelELMRegressor(dot).fit(X, values), ValueError, r"callable kernel \(dot\)"),
        (ELMClassifier(5).fit(X, labels.astype("M8[D]")), ValueError, "labels of type datetime64"),
        (strange, ValueError, "its slice has no ONNX form"),
        (ELMAutoencoder(3).fit(X), TypeError, "ELMAutoencoder"),
        (make_pipeline(fitted), TypeError, "Pipeline"),
        (ELMRegressor(), NotFittedError, "not fitted"),
    ]:
        with pytest.raises(error, match=message):
            to_onnx(model, path)
    with pytest.raises(ValueError, match="input_dtype"):
        to_onnx(fitted, path, input_dtype="half")
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="holds 2 GB"):
        to_onnx(fitted, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_missing_package_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "elmwood.io.onnx_export.estimators", raising=False)
    with pytest.raises(ImportError, match=r"elmwood\[onnx\]"):
        to_onnx(ELMRegressor(5).fit(X, values), path)
