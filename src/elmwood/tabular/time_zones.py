"""Keep the dates of later tables in the time zone of the fit.

The zone of a column is a name such as "Europe/Oslo", an offset such as "+05:30", or one of the
two constants below. It is None if it does not matter, as for dates without a time of day.
"""

import re
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from elmwood.tabular.column import Column
from elmwood.tabular.notes import note_count

NO_ZONE = "none"  # clock times that name no zone
SEVERAL_OFFSETS = "several"  # text with more than one offset from UTC, as over a change of season


def zone_of_offsets(offsets: np.ndarray) -> str | None:
    """Name the zone of text that has these distinct offsets from UTC, in seconds."""
    if len(offsets) != 1:
        return SEVERAL_OFFSETS if len(offsets) else None
    hours, minutes = divmod(abs(int(offsets[0])) // 60, 60)
    return f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}"


def infer_time_zone(column: Column) -> str | None:
    if column.time_zone:
        return column.time_zone
    has_clock_times = (column.cells > column.cells.astype("M8[D]")).any()
    return NO_ZONE if has_clock_times else None


def in_time_zone(column: Column, zone: str | None) -> Column:
    """Return the dates as the fit had them: in UTC if it had a zone, and else as clock times."""
    name, is_present = column.name, ~np.isnat(column.cells)
    if zone is None or zone == NO_ZONE:
        if zone and column.time_zone and is_present.any():
            raise ValueError(
                f"Column {name!r} has a time zone, but had none at the fit, so the times cannot be "
                "compared. Convert them to the clock time of the fit's place, and remove the zone."
            )
        return replace(column, time_zone=None)
    if column.time_zone or not is_present.any():
        return replace(column, time_zone=zone)

    if (rules := _zone_rules(zone)) is None:
        raise ValueError(
            f"Column {name!r} has no time zone, but had one at the fit, and it is unclear which "
            "applies. Give the times their zone, or their offset from UTC."
        )
    message = f"Column {name!r} has no time zone, so it is read in that of the fit, {zone}."
    note_count(("zone", name), 1, lambda _: message)
    cells = column.cells.astype("M8[us]")
    # Offsets change only at the start of a quarter of an hour.
    quarters, codes = np.unique(cells[is_present].astype("M8[15m]"), return_inverse=True)
    offsets = [rules.utcoffset(start) for start in quarters.astype("M8[us]").astype(datetime)]
    cells[is_present] -= np.array(offsets, "m8[us]")[codes]
    return replace(column, cells=cells, time_zone=zone)


def _zone_rules(zone: str) -> tzinfo | None:
    if offset := re.fullmatch(r"(?:UTC)?([-+])(\d\d):(\d\d)", zone):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError):
        return None
