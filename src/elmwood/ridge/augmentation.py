"""The dual system under augmentation, where each row has several views."""

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.features.augmentation import augmented_maps, n_augmented_copies
from elmwood.features.layers import FeatureMap
from elmwood.ridge.systems import HiddenRows

# The added rows weigh so little that the intercept and its leverage do not notice them.
ADDED_ROW_WEIGHT = 1e-16


def with_views(
    rows: HiddenRows, X: Array, features: FeatureMap, backend: Backend, fit_intercept: bool
) -> HiddenRows:
    """`rows`, which hold the mean view h̄ of X, and then rows for the terms ‖dₖ B‖² / K.

    The K deviations dₖ = hₖ − h̄ sum to zero, so the K − 1 rows dₖ − d₀ / (1 + √K) give that sum.
    The added rows lie about the mean, with the mean target, which centring takes away again.
    """
    n_rows, count = len(rows.weight), n_augmented_copies(features)
    if count == 1:
        return rows
    shares = fit_intercept * rows.weight[None] / rows.weight.sum()
    H = backend.zeros(n_rows * count, features.width)
    H[:n_rows] = rows.H
    H[n_rows:] = backend.matmul(backend.asarray(shares), rows.H)
    views = (view(X, backend) for view in augmented_maps(features.to_backend(backend)))
    middle = rows.H + (next(views) - rows.H) / (1 + count**0.5)
    for k, view in enumerate(views, 1):
        H[k * n_rows : (k + 1) * n_rows] += (view - middle) / (count * ADDED_ROW_WEIGHT) ** 0.5
    mean_target = (shares.T * rows.T).sum(axis=0)
    return HiddenRows(
        H,
        np.vstack([rows.T, np.tile(mean_target, (len(H) - n_rows, 1))]),
        np.r_[rows.weight, np.tile(ADDED_ROW_WEIGHT * rows.weight, count - 1)],
    )
