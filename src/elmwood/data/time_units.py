"""Count dates and durations in the unit that they had at the fit.

Converted to floats as they are, the same instant in nanoseconds and in microseconds would differ
a thousandfold. Models other than AutoELM do nothing more with a date than this.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

# For the position of each column of dates or durations: its unit, and whether it has a time zone.
TimeUnits = dict[int, tuple[str, bool]]


def find_time_units(X: Any) -> TimeUnits:
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM" and X.ndim == 2:
        unit = np.datetime_data(X.dtype)[0]
        if X.dtype.kind == "M" and unit in "YM":  # Years and months have no fixed length.
            unit = "D"
        return dict.fromkeys(range(X.shape[1]), (unit, False))
    if not nw.dependencies.is_into_dataframe(X):
        return {}
    units = {}
    for position, dtype in enumerate(nw.from_native(X, eager_only=True).schema.values()):
        if isinstance(dtype, nw.Date | nw.Datetime | nw.Duration):
            units[position] = (
                getattr(dtype, "time_unit", "D"),
                bool(getattr(dtype, "time_zone", "")),
            )
    return units


def count_in_units(X: Any, units: TimeUnits) -> Any:
    """Replace the dates and durations in X with counts of the given units. NaT becomes NaN."""
    found = find_time_units(X)
    if not (positions := found.keys() & units.keys()):
        return X
    for position in positions:
        if found[position][1] != units[position][1]:
            raise ValueError(
                f"Column {position} of X has a time zone either now or at the fit, but not both, "
                "so the times cannot be compared. Pass them as they were at the fit."
            )
    if isinstance(X, np.ndarray):
        return np.column_stack(
            [_count(X[:, k], units.get(k, found[k])[0]) for k in range(X.shape[1])]
        )
    frame = nw.from_native(X, eager_only=True)
    for position in positions:
        times = frame.get_column(frame.columns[position])
        counts = _count(times.to_numpy(), units[position][0])  # in UTC, if it has a zone
        frame = frame.with_columns(nw.new_series(times.name, counts, backend=frame.implementation))
    return frame.to_native()


def _count(times: np.ndarray, unit: str) -> np.ndarray:
    elapsed = times - np.datetime64(0, "D") if times.dtype.kind == "M" else times
    return elapsed / np.array(1, f"m8[{unit}]")
