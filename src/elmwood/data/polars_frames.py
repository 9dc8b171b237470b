"""Convert a Polars frame without Polars' thread pool, which hangs in a forked process."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np


def is_numeric_polars_frame(X: Any) -> bool:
    polars = sys.modules.get("polars")  # Whoever passes a frame has imported it.
    if polars is None or not isinstance(X, polars.DataFrame) or not X.width:
        return False
    return all(dtype.is_numeric() or dtype == polars.Boolean for dtype in set(X.dtypes))


def stack_columns(columns: Iterable[Any]) -> np.ndarray:
    """A matrix of these series. Unlike a whole frame, a series converts on the calling thread."""
    return np.array([column.to_numpy() for column in columns]).T
