"""Recognise numbers such as −9999, −200 or 999 that were written in place of missing values."""

import numpy as np

ALL_NINES = 10.0 ** np.arange(2, 10) - 1
# A code lies this many widths of the other values' range outside that range,
MIN_GAP = 2.0
# or this many, if it is −99 or less and no other value is negative.
MIN_GAP_BELOW_ZERO = 0.1
# A file may have a few codes, such as one for "unknown" and one for "refused".
MAX_CODES = 3
MIN_REPEATS = 3
# A column with fewer other values may be a category, in which any number can be a label.
MIN_OTHER_VALUES = 5


def find_codes(column: np.ndarray, known_range: np.ndarray | None = None) -> np.ndarray:
    """The codes in a column: its outermost values, if they look like codes and lie far out.

    A code is a run of nines, or a negative whole number that occurs several times. `known_range`
    holds the lowest and the highest real value from earlier rows, if there were any.
    """
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    is_negative_code = (values <= -9) & (values == np.floor(values)) & (counts >= MIN_REPEATS)
    is_suspect = is_negative_code | np.isin(np.abs(values), ALL_NINES)
    is_suspect[MAX_CODES:-MAX_CODES] = False
    suspects, others = values[is_suspect], values[~is_suspect]
    if known_range is not None:
        others = np.concatenate([others, known_range])
    elif len(others) < MIN_OTHER_VALUES:
        return values[:0]
    low, high = others.min(), others.max()
    min_gap = np.where((low >= 0) & (suspects <= -99), MIN_GAP_BELOW_ZERO, MIN_GAP)
    with np.errstate(over="ignore"):
        return suspects[np.maximum(low - suspects, suspects - high) > min_gap * (high - low)]
