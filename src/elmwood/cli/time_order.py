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
MIN_SORTED_SHARE = 0.9
# In an unsorted file, the targets of neighbours in time must be this correlated.
MIN_AUTOCORRELATION = 0.3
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
        is_date = column_type.kind == "date"
        if _is_sorted(times) or (is_date and _autocorrelation(data, times) > MIN_AUTOCORRELATION):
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


def _autocorrelation(data: TrainingData, times: pl.Series) -> float:
    """The correlation of consecutive targets in time, apart from what a slow trend explains.

    A date of birth may well predict the target, but it does so smoothly, and so scores about 0.
    """
    y = dense_ranks(data.y)[np.argsort(dense_ranks(times), kind="stable")]
    residuals = np.concatenate([block - block.mean() for block in np.array_split(y, 10)])
    return float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1))
