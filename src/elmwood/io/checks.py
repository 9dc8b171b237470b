"""Check that the parts of a loaded model fit together.

A checksum catches damage, but not a file that was edited and summed again. Without these checks
such a file would fail in some later call, or crash a library that trusts the shapes it is given.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from math import prod
from numbers import Integral, Real
from operator import attrgetter
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from elmwood.backend import select
from elmwood.data.targets import ClassTargets
from elmwood.features.layers import Layer
from elmwood.io.records import ESTIMATORS, RECORDS, tag_of, to_record
from elmwood.quantization.layers import QuantizedLayer

# For each tag, the axes of its arrays. Axes with the same name must have the same length, and an
# integer counts as one axis. An attribute that ends in "?" may be None.
# fmt: off
SHAPES = {
    "predictor": {"features.width": "h", "readout.weights": "h t", "targets.n_columns": "t"},
    "readout": {"weights": "h t", "unit": "t", "intercept": "t"},
    "intervals": {"knots": "t k", "sizes": "t k", "quantiles": "c t", "coverages": "c"},
    "input_range": {"bounds": "2 d", "codes": "2 d", "slopes": "2 d t", "target_bounds": "2 t"},
    "target_range": {"bounds": "2 t", "codes": "c"},
    "preprocessor": {
        "scaler.center": "d", "scaler.gain": "d", "indicator_columns": "m",
        "imputer.mean": "d", "imputer.gain": "d", "imputer.factors": "d r",
    },
    "piecewise_linear": {
        "columns": "h", "start": "k h", "slope": "k h", "rise": "k h", "offset": "h"
    },
    "layer": {"weights": "d h", "bias": "h", "curvature?": "h"},
    "gaussian_layer": {"weights": "d h", "bias": "h", "curvature": "d h"},
    "quantized_layer": {"codes": "d h", "steps": "h", "bias": "h"},
    "kernel_layer": {"centers": "h d", "squared_norms": "h"},
    "convolution": {"weights": "p f", "bias": "f", "rows": "a i", "columns": "b j"},
    "rows": {"X": "n d", "y": "n t", "weight": "n"},
    "moments": {
        "mean": "h", "covariance": "r h", "cross": "h t", "target_mean": "t", "target_variance": "t"
    },
    "row_sample": {"rows.weight": "n", "copies": "n", "keys": "n", "priority": "n", "hashes": "n"},
    "out_of_sample": {"T": "n t", "residuals": "n t", "weight": "n"},
    "ridge_learner": {
        "features.n_inputs": "d", "sampling_key.center": "d", "sampling_key.x_direction": "d",
        "statistics.sample.rows.X": "n d",
        "statistics.sample.rows.y": "n y", "sampling_key.y_direction": "y",
    },
    "exact_kernel_learner": {
        "inputs.n_inputs": "d", "sampling_key.center": "d", "sampling_key.x_direction": "d",
        "inputs.width": "z", "system.points.Z": "n z", "readout.weights": "n t", "keys": "k",
    },
    "kernel_points": {"Z": "n z", "T": "n t", "weight": "n", "left_out": "n"},
}
# fmt: on
# What the commands need among the facts of a model from `elmwood fit`.
FACTS = {"rows": int, "fitted_rows": int, "usual": Any, "scores": dict}


def check_model(model: Any) -> None:
    """Raise an error if any record in a loaded model is malformed."""
    estimator = model.estimator_ if tag_of(model) == "table_model" else model
    _require(tag_of(estimator) in ESTIMATORS and estimator.__sklearn_is_fitted__(), "the model")
    _check_records(model)


def _check_records(value: Any) -> None:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_records(item)
    elif tag := tag_of(value):
        _check_records(to_record(value, keep_rows=True)[1])
        if tag in RECORDS:
            for name, hint in _type_hints(type(value)).items():
                _require(_has_type(getattr(value, name), hint), f"the type of {tag}.{name}")
        _check_shapes(tag, value)
        _require(_is_consistent(tag, value), tag)


def _require(is_right: bool, what: str) -> None:
    if not is_right:
        raise ValueError(f"Something is wrong with {what}.")


_type_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _has_type(value: Any, hint: Any) -> bool:
    """Whether a value is what its annotation says. No integer in a record is negative."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_has_type(value, option) for option in arguments)
    if origin in (tuple, list):
        item_hint = arguments[0] if origin is list or arguments[-1] is ... else Any
        return isinstance(value, tuple | list) and all(_has_type(x, item_hint) for x in value)
    if origin is dict:
        return isinstance(value, dict) and all(_has_type(x, arguments[1]) for x in value.values())
    if hint is Layer:  # A quantised layer can stand in for any.
        return isinstance(value, Layer | QuantizedLayer)
    if hint is int:
        return isinstance(value, Integral) and int(value) >= 0
    if hint in (float, bool):
        return isinstance(value, Real | np.bool_)
    try:
        return isinstance(value, origin or hint)
    except TypeError:  # Any, a protocol or a type variable.
        return True


def _check_shapes(tag: str, record: Any) -> None:
    lengths = {"2": 2}
    for name, axes in SHAPES.get(tag, {}).items():
        part = attrgetter(name.removesuffix("?"))(record)
        if part is None and name.endswith("?"):
            continue
        shape = (part,) if isinstance(part, int) else part.shape
        expected = tuple(map(lengths.setdefault, axes.split(), shape))
        is_numeric = isinstance(part, int) or part.dtype.kind in "biuf"
        is_right = is_numeric and len(shape) == len(axes.split()) and shape == expected
        _require(is_right, f"the shape of {tag}.{name}")


def _is_consistent(tag: str, record: Any) -> bool:
    """The conditions that types and shapes cannot express. Trying a step may also raise."""
    match tag:
        case "fitted_state":
            return _is_consistent_state(record)
        case "class_targets":
            columns = sorted(np.concatenate(record.columns))
            lengths = [*map(len, record.classes)], [*map(len, record.columns)]
            return columns == [*range(len(columns))] and lengths[0] == lengths[1]
        case "feature_map":
            return all(_takes(step, before.width) for before, step in pairwise(record.steps))
        case "cascade":
            pairs = zip(record.layers, record.widths[:-1], strict=True)
            return all(_takes(layer, record.n_inputs + width) for layer, width in pairs)
        case "image_format":
            return min(record.factor, *record.shape) > 0
        case "moments":
            noise = np.asarray(record.noise)
            return record.weight > 0 and noise.shape in ((), record.mean.shape) and noise.min() >= 0
        case "table_model":
            return _is_consistent_table(record)
        case "preprocessor":
            columns = [*record.indicator_columns, *record.scaler.empty]
            return all(0 <= column < record.n_inputs for column in columns)
        case "stream":
            is_counted = max(record.n_drawn_from, record.n_learnt) <= record.n_buffered
            learners = "ridge_learner", "exact_kernel_learner", "ensemble"
            return is_counted and tag_of(record.learner) in learners
        case "exact_kernel_learner":
            _try_features(record.inputs, record.precision)
            T = record.system.points.T if record.target_errors is None else record.target_errors
            return T.shape == record.readout.weights.shape
        case "ridge_learner":
            _try_features(record.features, record.precision)
            return _sums_match_features(record)
    return True


def _is_consistent_state(state: Any) -> bool:
    predictor, names = state.predictor, state.feature_names
    X = np.zeros((1, predictor.n_inputs))
    if isinstance(predictor.targets, ClassTargets):
        predictor.predict_proba(X)
        predictor.predict(X)
    elif predictor.targets.n_columns:
        predictor.predict(X)
        _require(len(predictor.calibration.knots) == predictor.targets.n_columns, "the intervals")
    else:
        predictor.hidden_outputs(X)

    match tag_of(state.input_format):
        case "image_format":
            n_features = prod(state.input_format.shape)
        case "frame_encoder":
            n_features = len(state.input_format.types)
        case _:
            _require(state.input_format is None, "the input format")
            n_features = predictor.n_inputs
    batches = state.training.batches if tag_of(state.training) == "stream" else ()
    return (
        state.n_features == n_features
        and (names is None or names.shape == (n_features,))
        and (state.training is None or tag_of(state.training) in ("stream", "growth_state"))
        and (predictor.target_range is None or tag_of(predictor.target_range) == "target_range")
        and all(batch.X.shape[1] == predictor.n_inputs for batch in batches)
    )


def _is_consistent_table(model: Any) -> bool:
    schema, encoder, facts = model.schema, model.encoder_, model.facts_
    return (
        encoder.encodings.keys() <= schema.types.keys() <= set(schema.layout)
        and len(encoder.output_names) == model.estimator_.n_features_in_
        and (facts == {} or all(_has_type(facts[key], hint) for key, hint in FACTS.items()))
    )


def _takes(step: Any, n_inputs: int) -> bool:
    """Whether a step takes this many columns. BLAS does not always check that for one row."""
    match tag_of(step):
        case "direct_links":
            return _takes(step.layer, n_inputs)
        case "layer" | "gaussian_layer" | "quantized_layer":
            return step.n_inputs == n_inputs
        case "kernel_layer":
            return step.centers.shape[1] == n_inputs
        case "partition":
            return len(step.normals) == n_inputs
    return True


def _try_features(features: Any, precision: str) -> None:
    features.transform(np.zeros((1, features.n_inputs)), select("cpu", precision))


def _sums_match_features(learner: Any) -> bool:
    from elmwood.ridge.accumulate import readout_columns  # Only a trainable file needs it.

    sample, earlier = learner.statistics.sample, learner.earlier
    for moments, columns in zip(
        learner.statistics.moments, readout_columns(learner.features), strict=True
    ):
        if moments is None:
            _require(sample.complete and len(sample.rows) > 0, "the row sample")
        else:
            _require(len(moments.mean) == len(columns), "the moments")
    has_penalty = not earlier or {"alpha", "penalty_path", "loo_error"} <= earlier.attributes.keys()
    return sample.capacity > 0 and sample.limit > 0 and has_penalty
