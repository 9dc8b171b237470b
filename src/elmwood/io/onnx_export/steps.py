"""A converter for each type of step, and for the predictors that are made of steps."""

from functools import singledispatch
from typing import Any, cast

import numpy as np

from elmwood.auto.ensemble import Blend
from elmwood.auto.regional import Regions
from elmwood.data.images import ImageFormat
from elmwood.features.augmentation import Augmentation
from elmwood.features.cascade import Cascade
from elmwood.features.kernels import KernelLayer
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.features.partition import Partition
from elmwood.features.receptive_fields import ReceptiveFields
from elmwood.io.onnx_export.graph import Value, concatenate
from elmwood.io.onnx_export.recorder import Recorder
from elmwood.predictor import Predictor
from elmwood.preprocessing.input_range import InputRange
from elmwood.preprocessing.piecewise_linear import PiecewiseLinear
from elmwood.preprocessing.preprocessor import Preprocessor
from elmwood.preprocessing.scaling import Scaler
from elmwood.quantization.layers import QuantizedLayer


@singledispatch
def convert(step: Any, X: Value, backend: Any) -> Value:
    """Add the nodes that apply `step` to X. `backend` is a `Recorder`."""
    raise ValueError(f"Cannot export this model: its {type(step).__name__} has no ONNX form.")


@convert.register
def _recorded(
    step: Partition
    | Scaler
    | Layer
    | QuantizedLayer
    | DirectLinks
    | ReceptiveFields
    | Augmentation,
    X: Value,
    backend: Any,
) -> Value:
    """These steps use only operators and the backend, so running them records their graph."""
    return step(X, backend)


@convert.register
def _kernel(step: KernelLayer, X: Value, backend: Any) -> Value:
    if callable(function := step.kernel.form):
        raise ValueError(
            f"Cannot export a callable kernel ({getattr(function, '__name__', function)}), since "
            "ONNX holds no Python. Fit with a kernel by name, such as kernel='rbf'."
        )
    return step(X, backend)


@convert.register
def _cascade(step: Cascade, X: Value, backend: Any) -> Value:
    first, *later = step.stages(X, backend)
    return concatenate([first, *(stage[:, step.n_inputs :] for stage in later)])


@convert.register
def _piecewise_linear(step: PiecewiseLinear, X: Value, backend: Any) -> Value:
    """Add up the pieces one by one, since all of them at once would take too much memory."""
    Z, features = X[:, step.columns], X.like(-step.offset)
    for start, slope, rise in zip(step.start, step.slope, step.rise, strict=True):
        features += ((Z - start) * slope).clip(0, 1) * rise
    return features


@convert.register
def _blend(step: Blend, X: Value, backend: Any) -> Value:
    pairs = zip(step.models, step.weights, strict=True)
    first, *later = (convert(model, X, backend) * weight for model, weight in pairs)
    return sum(later, first)


@convert.register
def _regions(step: Regions, X: Value, backend: Any) -> Value:
    """Every region's model sees every row, and all scores but one are dropped."""
    inside = convert(step.router, X, backend)
    first, *later = (
        convert(model, X, backend) * inside[:, [region]] for region, model in enumerate(step.models)
    )
    return sum(later, first)


@convert.register
def _preprocessor(step: Preprocessor, X: Value, backend: Any) -> Value:
    graph = X.graph
    missing: Any = X.is_nan()

    def imputed() -> Value:
        at_means: Any = X.astype(np.float64).replaced(missing, step.imputer.mean)
        Z = step.scaler(at_means, backend)
        if step.imputer.factors.size:
            Z += step.imputer.deviations(at_means, missing, backend) * step.deviation_gain
        return Z.clip(-step.scaler.limit, step.scaler.limit)

    Z = graph.node(
        "If",
        missing.astype(np.uint8).apply("ReduceMax", keepdims=0).astype(bool),
        dtype=backend.dtype,
        then_branch=graph.subgraph(imputed),
        else_branch=graph.subgraph(lambda: step.scaler(X, backend)),
    )
    if not len(step.indicator_columns):
        return Z
    return concatenate(
        [Z, missing[:, step.indicator_columns].astype(backend.dtype) * step.indicator_value]
    )


@convert.register
def _downscale(step: ImageFormat, X: Value, backend: Any) -> Value:
    if step.factor == 1:
        return X
    down, across = (
        np.arange(side) // step.factor == np.arange(small)[:, None]
        for side, small in zip(step.planar_shape[1:], step.size, strict=True)
    )

    def sums(rows: Value) -> Value:
        channels, height, width = step.planar_shape
        before, after = (channels, 1) if step.channels_first else (1, channels)
        lines = down @ rows.reshape(0, before, height, width * after)
        return (across @ lines.reshape(0, -1, width, after)).reshape(0, -1)

    missing = X.is_nan()
    return sums(X.replaced(missing, 0)) / sums(1 - missing.astype(X.dtype))


@convert.register
def _feature_map(step: FeatureMap, X: Value, backend: Any) -> Value:
    for each in step.steps:
        X = convert(each, X, backend)
    return X


@convert.register
def _predictor(step: Predictor, X: Value, backend: Any) -> Value:
    """The scores, in float64. A predictor has a precision of its own."""
    recorder: Any = Recorder(step.precision)
    if (input_range := step.input_range) is None:
        return cast(Value, step.readout(convert(step.features, X, recorder), recorder))
    inside, trend = _clip_to_range(input_range, X.astype(np.float64))
    scores = cast(Value, step.readout(convert(step.features, inside, recorder), recorder))
    low, high = map(scores.like, input_range.score_bounds)
    bounded = X.graph.node("Min", X.graph.node("Max", scores, low), high)
    return X.graph.node("Max", bounded + trend, scores.like(input_range.min_prediction))


def _clip_to_range(input_range: InputRange, X: Value) -> tuple[Value, Value]:
    """`InputRange.clip`. It selects with `Where`, since runtimes differ on the `Min` of NaN."""

    def compared(operator: str, limits: np.ndarray) -> Value:
        return X.graph.node(operator, X, X.like(limits), dtype=bool)

    X = X.replaced(compared("LessOrEqual", input_range.valid[0]), np.nan)
    inside = X = X.replaced(compared("GreaterOrEqual", input_range.valid[1]), np.nan)
    if input_range.clips:
        low, high = input_range.bounds
        inside = X.replaced(compared("Less", low), low).replaced(compared("Greater", high), high)
    excess = (X - inside).replaced(X.is_nan(), 0)
    below, above = input_range.slopes
    return inside, excess.clip(None, 0) @ below + excess.clip(0, None) @ above
