"""Convert a fitted estimator to a graph, from the raw input to labels or predictions."""

import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
from sklearn.utils.validation import check_is_fitted

from elmwood import __version__
from elmwood.base import BaseELM
from elmwood.data.images import ImageFormat
from elmwood.data.targets import ClassTargets, RegressionTargets
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.io.onnx_export.graph import Graph, Shape, Value, concatenate
from elmwood.io.onnx_export.steps import convert
from elmwood.preprocessing.preprocessor import Preprocessor
from elmwood.tabular.encoder import UNCHANGED, ColumnEncoder
from elmwood.tabular.frame_encoder import FrameEncoder
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import listed
from elmwood.tuning import SwarmSearchCV
from elmwood.uncertainty.calibration import Calibration

ROWS = "rows"
# Inputs are float32 unless that rounds a column by more than this share of its spread.
MAX_ROUNDING = 1e-4

Outputs = dict[str, tuple[Value, Shape]]


def convert_estimator(estimator: Any, input_dtype: str) -> onnx.ModelProto:
    model, encoders = _unwrap(estimator)
    predictor = model.predictor_
    if input_dtype == "auto":
        input_dtype = (
            "float64" if any(map(_needs_float64, _preprocessors(predictor))) else "float32"
        )
    raw = Graph().variable(input_dtype, "X")
    X = raw.astype(np.result_type(input_dtype, np.float32))
    shape: Shape = (len(encoders[0].encodings) if encoders else model.n_features_in_,)
    for encoder in encoders:
        X = _numeric_columns(encoder, X)
    if isinstance(images := model.input_format_, ImageFormat):
        shape = shape if encoders else images.given_shape or shape
        X = convert(images, X.reshape(0, -1), None)
    scores, targets = convert(predictor, X, None), predictor.targets
    if isinstance(targets, ClassTargets):
        assert isinstance(predictor.calibration, tuple)
        outputs = _classification_outputs(scores, targets, predictor.calibration)
    else:
        outputs = _regression_outputs(scores, targets)

    graph = raw.graph.to_model(type(model).__name__, raw, (ROWS, *shape), outputs)
    graph.producer_name, graph.producer_version = "elmwood", __version__
    metadata = {
        "columns": getattr(model, "feature_names_in_", None),
        "classes": getattr(model, "classes_", None),
    }
    if isinstance(estimator, TableModel):
        metadata["columns"] = list(estimator.encoder_.encodings)
    for key, value in metadata.items():
        if value is not None:
            graph.metadata_props.add(key=key, value=json.dumps(value, default=np.ndarray.tolist))
    return graph


def _unwrap(estimator: Any) -> tuple[BaseELM, list[ColumnEncoder]]:
    """The model inside, and the encoders that a table passes on its way there."""
    if not isinstance(estimator, Classifier | Regressor | TableModel | SwarmSearchCV):
        raise TypeError(
            f"Cannot export a {type(estimator).__name__}: to_onnx takes one of elmwood's "
            "classifiers or regressors. They scale and impute by themselves, so need no pipeline."
        )
    check_is_fitted(estimator)
    if isinstance(estimator, SwarmSearchCV):
        if not hasattr(estimator, "best_estimator_"):
            raise ValueError("Cannot export a SwarmSearchCV that kept no model. Use refit=True.")
        return _unwrap(estimator.best_estimator_)
    if isinstance(estimator, TableModel):
        model, inner = _unwrap(estimator.estimator_)
        return model, [estimator.encoder_, *inner]
    encoder = estimator.input_format_
    return estimator, [encoder.encoder] if isinstance(encoder, FrameEncoder) else []


def _numeric_columns(encoder: ColumnEncoder, X: Value) -> Value:
    if encoder.is_identity:
        return X
    described, positions = encoder.describe(), {n: k for k, n in enumerate(encoder.encodings)}
    used = [positions[name] for name in encoder.used]
    if names := [name for name in encoder.used if encoder.encodings[name] not in UNCHANGED]:
        others = [f"{name!r} ({described[name]})" for name in names]
        raise ValueError(
            f"Cannot export a model with columns of text or dates: {listed(others, 8)}. "
            "Turn them into numbers or drop them, and refit."
        )
    return X[:, used]


def _preprocessors(part: Any) -> Iterator[Preprocessor]:
    """All preprocessors within a predictor. A blend has one for each of its models."""
    if isinstance(part, Preprocessor):
        yield part
    elif isinstance(part, tuple):
        for item in part:
            yield from _preprocessors(item)
    elif is_dataclass(part):
        yield from _preprocessors(tuple(getattr(part, field.name) for field in fields(part)))


def _needs_float64(inputs: Preprocessor) -> bool:
    # The imputer knows a column's spread even if it is not scaled, unless it is nearly constant.
    gain = np.where(inputs.imputer.gain > 0, inputs.imputer.gain, inputs.scaler.gain)
    varies, float32 = gain > 0, np.finfo(np.float32)
    size, spread = np.abs(inputs.imputer.mean[varies]), 1 / gain[varies]
    rounding = np.maximum(size * (float(float32.eps) / 2), float(float32.tiny))
    return bool(
        (rounding > MAX_ROUNDING * spread).any() or (spread > MAX_ROUNDING * float32.max).any()
    )


def _regression_outputs(scores: Value, targets: RegressionTargets) -> Outputs:
    if targets.flat:
        return {"prediction": (scores[:, 0], [ROWS])}
    return {"prediction": (scores, [ROWS, targets.n_columns])}


def _classification_outputs(
    scores: Value, targets: ClassTargets, calibrations: tuple[Calibration, ...]
) -> Outputs:
    graph, labels = scores.graph, []
    probabilities: list[tuple[Value, Shape]] = []
    for classes, columns, calibration in zip(
        targets.classes, targets.columns, calibrations, strict=True
    ):
        class_scores = scores[:, columns]
        best = graph.node("ArgMax", class_scores, dtype=np.int64, axis=1, keepdims=0)
        names = graph.constant(_as_onnx_labels(classes))
        labels.append(graph.node("Gather", names, best, dtype=names.dtype))
        probabilities.append((_probabilities(class_scores, calibration), [ROWS, len(classes)]))
    if len(labels) == 1:
        return {"label": (labels[0], [ROWS]), "probabilities": probabilities[0]}
    shape: Shape = ROWS, len(labels)
    outputs: Outputs = {"label": (concatenate([label[:, None] for label in labels]), shape)}
    if targets.multilabel:
        return outputs | {
            "probabilities": (concatenate([p[:, 1:] for p, _ in probabilities]), shape)
        }
    return outputs | {f"probabilities_{k}": pair for k, pair in enumerate(probabilities)}


def _probabilities(scores: Value, calibration: Calibration) -> Value:
    pieces = zip(calibration.slopes, pairwise([None, *calibration.knots, None]), strict=True)
    first, *later = (scores.clip(*edges) * slope for slope, edges in pieces)
    return sum(later, first).apply("Softmax", axis=1)


def _as_onnx_labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "UO":
        return classes.astype(object)
    if classes.dtype.kind not in "biuf":
        raise ValueError(
            f"Cannot export labels of type {classes.dtype}. Fit with labels of text or numbers."
        )
    return classes.astype(classes.dtype.newbyteorder("="))
