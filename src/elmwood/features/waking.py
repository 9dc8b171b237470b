"""Let a fixed feature map use columns that were constant when it was drawn."""

from dataclasses import replace

import numpy as np

from elmwood.data.rows import Rows, column_extremes
from elmwood.features.layers import DirectLinks, FeatureMap, Layer
from elmwood.features.scaling import Scaler, gain_of


def wake_columns(features: FeatureMap, rows: Rows, seed: int) -> FeatureMap:
    """Give a scale and weights to each ignored column that varies in `rows`.

    In all earlier rows such a column scales to zero whatever its gain, so their sums stay exact.
    """
    scaler, first, *later = features.steps
    assert isinstance(scaler, Scaler)
    ignored = np.flatnonzero(scaler.gain == 0)
    if not ignored.size:
        return features
    center, gain = scaler.center[ignored], scaler.gain.copy()
    low, high = column_extremes(rows, ignored)
    gain[ignored] = gain_of((np.maximum(high, center) - np.minimum(low, center)) / 4, center)
    woken = ignored[gain[ignored] > 0]
    if not woken.size:
        return features
    layer = first.layer if isinstance(first, DirectLinks) else first
    assert isinstance(layer, Layer)
    weights = layer.weights.copy()
    size = np.sqrt(np.square(weights).sum() / layer.width / np.count_nonzero(gain))
    rng = np.random.default_rng([seed, *woken])
    weights[woken] = rng.normal(0, min(size or 1, 1) / 2, (len(woken), layer.width))
    layer = replace(layer, weights=weights)
    if layer.curvature is not None:
        gain[woken] /= 4  # The new rows must stay within the RBF nodes' reach.
    first = DirectLinks(layer) if isinstance(first, DirectLinks) else layer
    return FeatureMap((replace(scaler, gain=gain), first, *later))
