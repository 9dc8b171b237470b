"""From a fitted estimator to a whole graph: its input, its scores and what it makes of them."""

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
from elmwood.tuning import SwarmSearchCV
from elmwood.uncertainty.calibration import Calibration

ROWS = "rows"
# Inputs are float32 unless that rounds a column by more than this share of its spread.
MAX_BLUR = 1e-4

Outputs = dict[str, tuple[Value, Shape]]


def convert_estimator(estimator: Any, input_dtype: str) -> onnx.ModelProto:
    model, encoders = _unwrapped(estimator)
    predictor = model.predictor_
    if input_dtype == "auto":
        input_dtype = "float64" if any(map(_needs_float64, _inputs(predictor))) else "float32"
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
        outputs = _classes(scores, targets, predictor.calibration)
    else:
        outputs = _values(scores, targets)

    graph = raw.graph.finished(type(model).__name__, raw, (ROWS, *shape), outputs)
    graph.producer_name, graph.producer_version = "elmwood", __version__
    notes = {
        "columns": getattr(model, "feature_names_in_", None),
        "classes": getattr(model, "classes_", None),
    }
    if isinstance(estimator, TableModel):
        notes["columns"] = list(estimator.encoder_.encodings)
    for key, value in notes.items():
        if value is not None:
            graph.metadata_props.add(key=key, value=json.dumps(value, default=np.ndarray.tolist))
    return graph


def _unwrapped(estimator: Any) -> tuple[BaseELM, list[ColumnEncoder]]:
    """The model inside, and the encoders that a table passes on its way there."""
    if not isinstance(estimator, Classifier | Regressor | TableModel | SwarmSearchCV):
        raise TypeError(
            f"Cannot export a {type(estimator).__name__}: to_onnx takes one of elmwood's "
            "classifiers or regressors. They scale and fill their input, so need no pipeline."
        )
    check_is_fitted(estimator)
    if isinstance(estimator, SwarmSearchCV):
        if not hasattr(estimator, "best_estimator_"):
            raise ValueError("Cannot export a SwarmSearchCV that kept no model. Use refit=True.")
        return _unwrapped(estimator.best_estimator_)
    if isinstance(estimator, TableModel):
        model, inner = _unwrapped(estimator.estimator_)
        return model, [estimator.encoder_, *inner]
    encoder = estimator.input_format_
    return estimator, [encoder.encoder] if isinstance(encoder, FrameEncoder) else []


def _numeric_columns(encoder: ColumnEncoder, X: Value) -> Value:
    if encoder.is_identity:
        return X
    described, positions = encoder.describe(), {n: k for k, n in enumerate(encoder.encodings)}
    used = [positions[name] for name in encoder.used]
    if others := [(n, described[n]) for n in encoder.used if encoder.encodings[n] not in UNCHANGED]:
        listed = ", ".join(f"{name!r} ({text})" for name, text in others[:8])
        raise ValueError(
            f"Cannot export a model with columns of text or dates: {listed}"
            f"{' and others' * (len(others) > 8)}. Turn them into numbers or drop them, and refit."
        )
    return X[:, used]


def _inputs(part: Any) -> Iterator[Preprocessor]:
    """The input steps within a predictor."""
    if isinstance(part, Preprocessor):
        yield part
    elif isinstance(part, tuple):
        for item in part:
            yield from _inputs(item)
    elif is_dataclass(part):
        yield from _inputs(tuple(getattr(part, field.name) for field in fields(part)))


def _needs_float64(inputs: Preprocessor) -> bool:
    # The filler knows a column's spread even if it is not scaled, unless it varied rarely or late.
    gain = np.where(inputs.imputer.gain > 0, inputs.imputer.gain, inputs.scaler.gain)
    varies, single = gain > 0, np.finfo(np.float32)
    size, spread = np.abs(inputs.imputer.mean[varies]), 1 / gain[varies]
    rounding = np.maximum(size * (float(single.eps) / 2), float(single.tiny))
    return bool((rounding > MAX_BLUR * spread).any() or (spread > MAX_BLUR * single.max).any())


def _values(scores: Value, targets: RegressionTargets) -> Outputs:
    if targets.flat:
        return {"prediction": (scores[:, 0], [ROWS])}
    return {"prediction": (scores, [ROWS, targets.n_columns])}


def _classes(
    scores: Value, targets: ClassTargets, calibrations: tuple[Calibration, ...]
) -> Outputs:
    graph, labels = scores.graph, []
    chances: list[tuple[Value, Shape]] = []
    for classes, columns, calibration in zip(
        targets.classes, targets.columns, calibrations, strict=True
    ):
        own = scores[:, columns]
        best = graph.node("ArgMax", own, dtype=np.int64, axis=1, keepdims=0)
        names = graph.constant(_storable(classes))
        labels.append(graph.node("Gather", names, best, dtype=names.dtype))
        chances.append((_probabilities(own, calibration), [ROWS, len(classes)]))
    if len(labels) == 1:
        return {"label": (labels[0], [ROWS]), "probabilities": chances[0]}
    shape: Shape = ROWS, len(labels)
    outputs: Outputs = {"label": (concatenate([label[:, None] for label in labels]), shape)}
    if targets.multilabel:
        return outputs | {"probabilities": (concatenate([p[:, 1:] for p, _ in chances]), shape)}
    return outputs | {f"probabilities_{k}": pair for k, pair in enumerate(chances)}


def _probabilities(scores: Value, calibration: Calibration) -> Value:
    pieces = zip(calibration.slopes, pairwise([None, *calibration.knots, None]), strict=True)
    first, *later = (scores.clip(*edges) * slope for slope, edges in pieces)
    return sum(later, first).apply("Softmax", axis=1)


def _storable(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "UO":
        return classes.astype(object)
    if classes.dtype.kind not in "biuf":
        raise ValueError(
            f"Cannot export labels of type {classes.dtype}. Fit with labels of text or numbers."
        )
    return classes.astype(classes.dtype.newbyteorder("="))
