"""Find a column that orders the rows in time, where the user has not named one with --time."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl

from elmwood.cli.training_data import ROW, TrainingData, dense_ranks
from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.sample import FileSample

# The latest fifth of fewer rows cannot show that it scores worse.
MIN_ROWS = 50
# A file is sorted if this share of the steps go one way. It may start again for each shop.
MIN_SORTED_SHARE = 0.75
# In an unsorted file, the targets of neighbours in time must vary this much less than others.
MAX_NEIGHBOUR_ROUGHNESS = 0.7
# A column may tell several series apart if each of its values has this many rows on average.
MIN_SERIES_ROWS = 30
# Numbers count as a time only under such a name, since a file may be sorted by any input.
TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(date(time)?|time(stamp)?|ts|year|yr|month|week|day)($|[\W_])"
)


def order_by_time(data: TrainingData, sample: FileSample) -> TrainingData | None:
    """The data as --time would give it, for the first column that orders the rows, if any."""
    if len(data) < MIN_ROWS:
        return None
    candidates = sorted(_possible_times(data, sample), key=lambda pair: pair[1].kind != "date")
    for times, column_type in candidates:
        # A number such as 20240131 or a Unix time is a date too, but a year of making is not.
        is_date = column_type.kind == "date" or (times > 9999).all()
        if _is_sorted(times) or (is_date and _is_autocorrelated(data, times)):
            return data.with_time(times, column_type)
    return None


def _possible_times(
    data: TrainingData, sample: FileSample
) -> Iterator[tuple[pl.Series, ColumnType]]:
    """Dates, and numbers named like a time. A dropped column still tells the order of the rows."""
    columns = [(data.inputs[name], data.types[name]) for name in data.inputs.columns]
    rows = sample.table[np.searchsorted(sample.table.rows, data.keys[ROW])]
    for name in data.unused:
        try:
            with warnings.catch_warnings(action="ignore"):
                frame, types = read_columns(rows, [name], {})
        except ValueError:  # The user may have dropped it because it cannot be read.
            continue
        columns.append((frame[name], types[name]))
    for column, column_type in columns:
        is_named_time = column_type.kind == "number" and TIME_NAME.search(column.name)
        if (column_type.kind == "date" or is_named_time) and column.count() > len(column) / 2:
            yield column, column_type


def _is_sorted(times: pl.Series) -> bool:
    """Whether the values rise or fall through the file."""
    steps = np.diff(dense_ranks(times.drop_nulls()))
    n_backward, n_forward = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    # Small numbers that start again are a cycle, such as the month or the day of the year.
    if times.dtype.is_numeric() and (times <= 366).all():
        return bool(n_forward and not n_backward)
    return bool(n_forward and n_forward >= MIN_SORTED_SHARE * (n_forward + n_backward))


def _is_autocorrelated(data: TrainingData, times: pl.Series) -> bool:
    """Whether consecutive targets are more alike than those a tenth of the series apart.

    The table may be one series, or hold one for each value of a column, such as each shop.
    """
    data = data[np.argsort(dense_ranks(times), kind="stable")]
    y, keys = dense_ranks(data.y).astype(float), [np.zeros(len(data), int)]
    keys += [dense_ranks(c) for c in data.inputs if c.n_unique() * MIN_SERIES_ROWS <= len(y)]
    for key in keys:
        order, far_lag = np.argsort(key, kind="stable"), len(y) // (10 * (np.ptp(key) + 1))
        near, far = (_roughness(y[order], key[order], lag) for lag in (1, far_lag))
        if near < MAX_NEIGHBOUR_ROUGHNESS * far:
            return True
    return False


def _roughness(y: np.ndarray, series: np.ndarray, lag: int) -> float:
    """The mean of (y[t − lag] − 2 y[t] + y[t + lag])² within the series.

    It ignores a smooth trend, such as a date of birth gives.
    """
    differences = y[: -2 * lag] - 2 * y[lag:-lag] + y[2 * lag :]
    return float(np.square(differences[series[: -2 * lag] == series[2 * lag :]]).mean())
