"""Recognise numbers such as −9999, −200 or 999 that were written in place of missing values."""

import numpy as np

ALL_NINES = 10.0 ** np.arange(2, 10) - 1
# A code lies this many widths of the other values' range outside that range, or is their only
# negative one.
MIN_GAP = 2.0
MIN_REPEATS = 3
# A column with fewer other values may be a category, in which any number can be a label.
MIN_OTHER_VALUES = 5


def may_be_code(values: np.ndarray) -> np.ndarray:
    """A mask of the runs of nines, and of the whole numbers from −99 down."""
    return (values == np.floor(values)) & (
        (values <= -99) | (values[..., None] == ALL_NINES).any(-1)
    )


def find_codes(column: np.ndarray, known_range: np.ndarray | None = None) -> np.ndarray:
    """The codes in a column: outermost values that look like codes, repeat, and lie far out.

    A negative run of nines need not repeat. `known_range` holds the lowest and the highest real
    value of earlier rows, if there were any.
    """
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    is_suspect = may_be_code(values) & ((counts >= MIN_REPEATS) | np.isin(-values, ALL_NINES))
    is_suspect[3:-3] = False  # A file may have a few codes, as for "unknown" and "refused".
    suspects, others = values[is_suspect], values[~is_suspect]
    if known_range is not None:
        others = np.concatenate([others, known_range])
    elif len(others) < MIN_OTHER_VALUES:
        return values[:0]
    low, high = others.min(), others.max()
    min_gap = np.where((low >= 0) & (suspects < 0), 0, MIN_GAP)
    with np.errstate(over="ignore"):
        return suspects[np.maximum(low - suspects, suspects - high) > min_gap * (high - low)]
