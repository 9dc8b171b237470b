"""Let a fixed feature map use columns that were constant, or never missing, when it was drawn."""

from dataclasses import replace

import numpy as np

from elmwood.data.rows import Rows, column_extremes, has_missing, missing_mask
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import Targets
from elmwood.features.gaussians import GaussianLayer
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.preprocessing.missing_indicators import MAX_INDICATORS, rank_indicators
from elmwood.preprocessing.preprocessor import Preprocessor
from elmwood.preprocessing.scaling import inverse_spread
from elmwood.quantization.layers import QuantizedLayer, with_exact_inputs

# Every update tests for new indicators, so the chance of a needless one must be tiny.
INDICATOR_SIGNIFICANCE = 1e-6
# A column that starts to vary gets its lasting scale from at least this many rows.
MIN_ROWS_TO_SCALE = 64


def use_new_columns(
    features: FeatureMap, rows: Rows, seed: int, targets: Targets | None = None
) -> FeatureMap:
    """Give a scale and random weights to each constant column that varies in `rows`.

    In all earlier rows such a column scales to zero whatever its gain, so their sums stay exact.
    With `targets`, a column also gets a missing indicator if its missing values predict them. Any
    earlier missing values stay in the sums without that indicator.
    """
    if too_few_to_scale(features, rows):  # A wrong scale would last, and harm the other columns.
        return features
    preprocessor, *later = features.steps
    assert isinstance(preprocessor, Preprocessor)
    first = later[0] if later else None
    layer = first.layer if isinstance(first, DirectLinks) else first
    if not isinstance(layer, Layer | QuantizedLayer):  # Other steps have no weights to give.
        preprocessor, new = _scale_new_columns(preprocessor, rows, 1)
        return FeatureMap((preprocessor, *later)) if new.size else features

    # A smaller gain keeps the new rows within reach of RBF nodes.
    factor = 1 / 4 if layer.activation == "rbf" else 1
    preprocessor, new = _scale_new_columns(preprocessor, rows, factor)
    # With direct links, a new indicator would change the width of the sums.
    if targets is not None and layer is first and has_missing(rows.X):
        preprocessor = _add_indicators(preprocessor, rows, targets)
    new = np.r_[new, layer.n_inputs : preprocessor.width]
    if not new.size:
        return features

    layer = with_exact_inputs(layer)  # A new column may be too large to share a grid with others.
    padding = (0, preprocessor.width - layer.n_inputs), (0, 0)
    weights = np.pad(layer.weights, padding)
    n_used = np.count_nonzero(preprocessor.scaler.gain) + len(preprocessor.indicator_columns)
    usual_weight = np.sqrt(np.square(weights).sum() / layer.width / n_used)
    rng = np.random.default_rng([seed, *new])
    weights[new] = rng.normal(0, min(usual_weight or 1, 1) / 2, (len(new), layer.width))
    layer = replace(layer, weights=weights)
    if isinstance(layer, GaussianLayer):  # Its curvature has a row for each input too.
        layer = replace(layer, curvature=np.pad(np.asarray(layer.curvature), padding))
    first = DirectLinks(layer) if isinstance(first, DirectLinks) else layer
    return FeatureMap((preprocessor, first, *later[1:]))


def too_few_to_scale(features: FeatureMap, rows: Rows) -> bool:
    """Whether a constant column starts to vary in `rows`, but they are too few to fix its scale."""
    preprocessor = features.steps[0]
    assert isinstance(preprocessor, Preprocessor)
    constant = np.flatnonzero(preprocessor.scaler.gain == 0)
    if not (constant.size and 0 < len(rows) < MIN_ROWS_TO_SCALE):
        return False
    low, high = column_extremes(rows, constant)
    center = preprocessor.scaler.center[constant]
    return bool(((low < center) | (high > center)).any())


def _scale_new_columns(
    preprocessor: Preprocessor, rows: Rows, factor: float
) -> tuple[Preprocessor, np.ndarray]:
    """Scale the constant columns that vary in `rows`, and say which they are."""
    scaler, imputer = preprocessor.scaler, preprocessor.imputer
    constant = np.flatnonzero(scaler.gain == 0)
    if not constant.size:
        return preprocessor, constant
    center, gain, mean = scaler.center.copy(), scaler.gain.copy(), imputer.mean.copy()
    low, high = column_extremes(rows, constant)

    # A column that was all missing has no centre yet. It needs two different values to get one.
    was_empty = np.isin(constant, scaler.empty)
    filled = was_empty & (low < high)
    center[constant[filled]] = mean[constant[filled]] = low[filled] / 2 + high[filled] / 2

    middle = center[constant]
    spread = (np.maximum(high, middle) - np.minimum(low, middle)) / 4
    gain[constant] = np.where(was_empty & ~filled, 0, factor * inverse_spread(spread, middle))
    scaler, imputer = replace(scaler, center=center, gain=gain), replace(imputer, mean=mean)
    return replace(preprocessor, scaler=scaler, imputer=imputer), constant[gain[constant] > 0]


def _add_indicators(preprocessor: Preprocessor, rows: Rows, targets: Targets) -> Preprocessor:
    known, n_columns = preprocessor.indicator_columns, preprocessor.scaler.width
    some = rows[:: -(-len(rows) // max_subsample_size(n_columns))]
    # Columns with an indicator go first, so that one that is always missing with them gets none.
    order = np.r_[known, :n_columns]
    columns, is_significant = rank_indicators(
        missing_mask(some.X)[:, order], targets.expand(some.y), INDICATOR_SIGNIFICANCE
    )
    new = order[columns[is_significant & (columns >= len(known))]]
    return replace(preprocessor, indicator_columns=np.r_[known, new][:MAX_INDICATORS])
