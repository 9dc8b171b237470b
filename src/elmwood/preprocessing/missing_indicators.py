"""Find the columns that deserve a missing indicator: an input that says if a value is missing."""

import numpy as np
from scipy import special

from elmwood.backend import HOST

MAX_INDICATORS = 256


def rank_indicators(
    missing: np.ndarray, T: np.ndarray, false_alarms: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rank the incomplete columns by how strongly their missingness correlates with a target.

    Returns the columns, and whether each correlation is significant. `false_alarms` is the
    family-wise error rate. Of columns that are always missing together, only the first is listed.
    """
    columns = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    _, first = np.unique(np.packbits(missing[:, columns], axis=0), axis=1, return_index=True)
    columns = columns[np.sort(first)]
    if not (len(columns) and T.size):
        return columns[:MAX_INDICATORS], np.zeros(min(len(columns), MAX_INDICATORS), bool)
    products = HOST.matmul(_standardized(missing[:, columns]).T, _standardized(T))
    # Rounded, so that the last digits cannot break ties.
    z = (np.abs(products).max(axis=1) / len(T) ** 0.5).round(6)
    order = np.argsort(-z, kind="stable")[:MAX_INDICATORS]
    return columns[order], z[order] > -special.ndtri(false_alarms / 2 / products.size)


def _standardized(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
