"""Let a fixed feature map use what was not there when it was drawn: new variation and new gaps."""

from dataclasses import replace

import numpy as np

from elmwood.data.rows import Rows, column_extremes, has_missing, missing_mask
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import Targets
from elmwood.features.gaussians import GaussianLayer
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.preprocessing.missing_indicators import MAX_INDICATORS, rank_indicators
from elmwood.preprocessing.preprocessor import Preprocessor
from elmwood.preprocessing.scaling import gain_of
from elmwood.quantization.layers import QuantizedLayer, with_exact_inputs

# A stream looks again with every block, so the chance of a needless mark must be tiny.
FALSE_ALARMS = 1e-6
# A column that starts to vary late is given its lasting scale from at least this many rows.
WAKING_ROWS = 64


def wake_columns(
    features: FeatureMap, rows: Rows, seed: int, targets: Targets | None = None
) -> FeatureMap:
    """Give weights to each ignored column that varies in `rows`, and to gaps that tell the target.

    In all earlier rows such a column scales to zero whatever its gain, so their sums stay exact.
    Earlier gaps, if there were any, stay in the sums without their mark. Without `targets`, no
    mark is added.
    """
    inputs, *later = features.steps
    assert isinstance(inputs, Preprocessor)
    first = later[0] if later else None
    layer = first.layer if isinstance(first, DirectLinks) else first
    if not isinstance(layer, Layer | QuantizedLayer):  # Other steps have no weights to give.
        inputs, woken = _with_gains(inputs, rows, 1)
        return FeatureMap((inputs, *later)) if woken.size else features
    # The new rows must stay within the RBF nodes' reach.
    inputs, woken = _with_gains(inputs, rows, 1 / 4 if layer.activation == "rbf" else 1)
    # With direct links, a new mark would change the width of the sums.
    if targets is not None and layer is first and has_missing(rows.X):
        inputs = _with_indicators(inputs, rows, targets)
    woken = np.r_[woken, layer.n_inputs : inputs.width]
    if not woken.size:
        return features
    layer = with_exact_inputs(layer)  # A column that has just woken may dwarf the others.
    new_rows = (0, inputs.width - layer.n_inputs), (0, 0)
    weights = np.pad(layer.weights, new_rows)
    n_used = np.count_nonzero(inputs.scaler.gain) + len(inputs.indicator_columns)
    size = np.sqrt(np.square(weights).sum() / layer.width / n_used)
    rng = np.random.default_rng([seed, *woken])
    weights[woken] = rng.normal(0, min(size or 1, 1) / 2, (len(woken), layer.width))
    layer = replace(layer, weights=weights)
    if isinstance(layer, GaussianLayer):  # Its curvature has a row for each input too.
        layer = replace(layer, curvature=np.pad(np.asarray(layer.curvature), new_rows))
    first = DirectLinks(layer) if isinstance(first, DirectLinks) else layer
    return FeatureMap((inputs, first, *later[1:]))


def wakes_too_soon(features: FeatureMap, rows: Rows) -> bool:
    """Whether `rows` bring an ignored column to life, but are too few to fix its scale."""
    inputs = features.steps[0]
    assert isinstance(inputs, Preprocessor)
    ignored = np.flatnonzero(inputs.scaler.gain == 0)
    if not (ignored.size and 0 < len(rows) < WAKING_ROWS):
        return False
    (low, high), center = column_extremes(rows, ignored), inputs.scaler.center[ignored]
    return bool(((low < center) | (high > center)).any())


def _with_gains(inputs: Preprocessor, rows: Rows, factor: float) -> tuple[Preprocessor, np.ndarray]:
    """Scale the ignored columns that vary in `rows`, and say which they are."""
    scaler = inputs.scaler
    ignored = np.flatnonzero(scaler.gain == 0)
    if not ignored.size:
        return inputs, ignored
    center, gain, mean = scaler.center.copy(), scaler.gain.copy(), inputs.imputer.mean.copy()
    low, high = column_extremes(rows, ignored)
    arrived = np.isin(ignored, scaler.empty) & (low < high)
    center[ignored[arrived]] = mean[ignored[arrived]] = low[arrived] / 2 + high[arrived] / 2
    old = center[ignored]
    gain[ignored] = factor * gain_of((np.maximum(high, old) - np.minimum(low, old)) / 4, old)
    # One value is too little to centre a column on.
    gain[ignored[np.isin(ignored, scaler.empty) & ~arrived]] = 0
    woken = ignored[gain[ignored] > 0]
    scaler = replace(scaler, center=center, gain=gain)
    return replace(inputs, scaler=scaler, imputer=replace(inputs.imputer, mean=mean)), woken


def _with_indicators(inputs: Preprocessor, rows: Rows, targets: Targets) -> Preprocessor:
    some = rows[:: -(-len(rows) // max_subsample_size(inputs.scaler.width))]
    missing = missing_mask(some.X)
    # Marked columns go first, so that a column that is missing along with one is passed over.
    order = np.r_[inputs.indicator_columns, : inputs.scaler.width]
    columns, correlated = rank_indicators(missing[:, order], targets.expand(some.y), FALSE_ALARMS)
    new = order[columns[correlated & (columns >= len(inputs.indicator_columns))]]
    return replace(inputs, indicator_columns=np.r_[inputs.indicator_columns, new][:MAX_INDICATORS])
