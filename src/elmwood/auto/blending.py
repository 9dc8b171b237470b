"""Weights for averaging several models, from their residuals on the same validation rows."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

# The pull toward equal weights counts like this many rows, since few rows rank models badly.
PRIOR_ROWS = 100
# A model is not worth its time with less weight than this, or with this many times the least error.
MIN_WEIGHT = 0.05
MAX_ERROR_RATIO = 10


def blend_weights(residuals: Sequence[np.ndarray], weight: np.ndarray, most: int) -> np.ndarray:
    """The w ≥ 0 with sum one and at most `most` entries that minimises

    ‖Σₖ wₖ Eₖ‖² / minₖ ‖Eₖ‖² + PRIOR_ROWS / n_rows · ‖w‖²
    """
    roots = np.sqrt(weight / weight.sum())[:, None]
    E = np.column_stack([(missed * roots).ravel() for missed in residuals])
    errors = np.square(E).sum(axis=0) + 1e-20
    kept, weights = np.flatnonzero(errors <= MAX_ERROR_RATIO * errors.min()), np.zeros(len(errors))
    E /= np.sqrt(errors.min())
    while True:
        # The objective is homogeneous, so any weight on the row of ones gives the same direction.
        ridge = np.sqrt(PRIOR_ROWS / len(weight)) * np.eye(len(kept))
        A = np.vstack([E[:, kept], ridge, np.ones(len(kept))])
        shares = optimize.nnls(A, np.arange(len(A)) == len(A) - 1)[0]
        shares /= shares.sum()
        if len(kept) <= most and shares.min() >= MIN_WEIGHT:
            weights[kept] = shares
            return weights
        kept = np.delete(kept, np.lexsort([-errors[kept], shares.round(6)])[0])
