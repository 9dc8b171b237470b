"""Parse dates, times of day and durations. All results are in seconds."""

import re
from collections.abc import Collection, Iterable
from datetime import time, timedelta
from typing import Any

import numpy as np

from elmwood.tabular.shapes import Shape

SECONDS_PER_DAY = 86400
ORDERS = ("dmy", "mdy", "ymd")
# Dates of birth reach further back than other dates reach ahead.
MAX_TWO_DIGIT_YEAR = 2039
# Outside these years, digits such as 4711-05 or 12345678 are a code and not a date.
MIN_YEAR, MAX_YEAR = 1600, 2199
# Longer text is no date, and would only slow the regular expressions down.
MAX_DATE_LENGTH = 80
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}

# The patterns below match shapes in lower case, in which 0 stands for any digit.
CLOCK_END = (
    r"(?:[.,](?P<fraction>0+))? ?(?:(?P<half>[ap])\.?(?:m\.?)?(?![a-z]))? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<offset_hours>00):?(?P<offset_minutes>00)?)?"
)
DURATION = re.compile(
    r"(?:(?P<days>0+) days?,? |-)?(?P<hour>0{1,4}):(?P<minute>00)(?::(?P<second>00))?" + CLOCK_END
)
CLOCKS = [
    re.compile(start + CLOCK_END)
    for start in (
        r"(?<!0)(?P<hour>00?):(?P<minute>00)(?::(?P<second>00))?",  # 10:15:00
        r"(?:(?<=0t)|(?<=-00-00 ))(?P<hour>00)(?P<minute>00)?(?P<second>00)?",  # T101500
        r"(?<=[-./]0000 )(?P<hour>00?)\.(?P<minute>00)$",  # 31.01.2024 10.15
        r"(?<!0)(?P<hour>00?)(?= ?[ap]m\b)",  # 3pm
    )
]
# The parts of a date. Eight digits in a row are three parts, and any odd sign is a part too.
PART = re.compile(r"^0000(?=0000\b|0000t)|(?<=^0000)00(?=00\b|00t)|0+|[a-z]+|[^-/.,:' 年月日]")
FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t")
# The parts of the dates that have only one meaning, and what each is: a year, month, day,
# quarter or week. M is the name of a month.
UNAMBIGUOUS_DATES = {
    "0000 (00?|M) 00?": "ymd",
    "0000 00": "ym",
    "(00?|M) 0000": "my",
    "00? M (00|0000)": "dmy",
    "M 00? (00|0000)": "mdy",
    "0000 q 0": "y-q",
    "q 0 0000": "-qy",
    "0000 w 00( 0)?": "y-wd",
}


def parse_dates(n_cells: int, shapes: list[Shape]) -> tuple[np.ndarray, np.ndarray]:
    """Parse dates with an optional time, such as "2024-01-31T10:15Z" or "31/01/2024 3pm".

    Returns the seconds since 1970 as they are written, under each of `ORDERS`, and the offsets from
    UTC. Both are NaN where a cell has none.
    """
    seconds, utc_offsets = np.full((len(ORDERS), n_cells), np.nan), np.full(n_cells, np.nan)
    for shape in shapes:
        if len(shape.text) > MAX_DATE_LENGTH:
            continue
        text, clock_seconds = shape.text.lower(), np.zeros(1)
        if clock := next(filter(None, (pattern.search(text) for pattern in CLOCKS)), None):
            clock_seconds, utc_offsets[shape.indices] = _read_clock(shape, clock)
            text = text[: clock.start()] + " " * len(clock[0]) + text[clock.end() :]
        for order, days in _read_days(shape, text).items():
            seconds[ORDERS.index(order), shape.indices] = SECONDS_PER_DAY * days + clock_seconds
    utc_offsets[np.isnan(seconds).all(axis=0)] = np.nan
    return seconds, utc_offsets


def parse_durations(cells: Collection[Any], shapes: list[Shape]) -> np.ndarray:
    """Parse durations such as "36:00:00" or "1 day, 12:00:00", and times such as "9:30 pm"."""
    values = np.full(len(cells), np.nan)
    for shape in shapes:
        if clock := DURATION.fullmatch(shape.text.lower()):
            seconds, utc_offset = _read_clock(shape, clock)
            if clock["utc"] or clock["sign"]:
                seconds = (seconds - utc_offset) % SECONDS_PER_DAY
            values[shape.indices] = -seconds if shape.text.startswith("-") else seconds
    for index, cell in enumerate(cells):
        if isinstance(cell, timedelta | np.timedelta64):
            values[index] = np.timedelta64(cell) / np.timedelta64(1, "s")
        elif isinstance(cell, time) and cell.tzinfo:  # It stays the time on its own clock.
            values[index] = 3600 * cell.hour + 60 * cell.minute + cell.second
    return values


def may_be_dates_as_digits(head: Iterable[Any]) -> bool:
    """Whether any of a column's first cells is text like "20240131"."""
    return any(isinstance(cell, str) and re.fullmatch(r"(19|20)\d{6}", cell) for cell in head)


def date_as_text(cell: Any) -> str:
    """Write an object that may stand for a date as text that `parse_dates` can read."""
    if isinstance(cell, float):  # A CSV reader takes 20240131 for a number.
        return f"{cell:.15g}"
    return str(getattr(cell, "start_time", cell))  # of a pandas period


def _read_clock(shape: Shape, clock: re.Match[str]) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the seconds since midnight, and the offset from UTC or NaN."""

    def read(name: str) -> np.ndarray:
        return shape.integers(clock.span(name) if name in clock.re.groupindex else (0, 0))

    hours, minutes, seconds = read("hour"), read("minute"), read("second")
    if clock["half"]:
        hours = hours % 12 + (12 if clock["half"] == "p" else 0)
    fraction = read("fraction") / 10.0 ** len(clock["fraction"] or "")
    total = SECONDS_PER_DAY * read("days") + 3600 * hours + 60 * minutes + seconds + fraction
    total[(minutes >= 60) | (seconds >= 60)] = np.nan
    if not clock["sign"]:
        return total, 0.0 if clock["utc"] else np.nan
    offset = 3600 * read("offset_hours") + 60 * read("offset_minutes")
    return total, -offset if clock["sign"] == "-" else offset


def _read_days(shape: Shape, text: str) -> dict[str, np.ndarray]:
    """Return the days since 1970 under each order that could apply. `text` has no clock time."""
    parts = [part for part in PART.finditer(text) if not FILLER.fullmatch(part[0])]
    layout = " ".join("M" if part[0] in MONTHS else part[0] for part in parts)
    if re.fullmatch(r"0+[., ]0+", text.strip()):  # 2024.05 is a number.
        return {}
    for pattern, order in UNAMBIGUOUS_DATES.items():
        if re.fullmatch(pattern, layout):
            return dict.fromkeys(ORDERS, _days(shape, dict(zip(order, parts, strict=False))))
    orders = []
    is_version = not re.search(r"[-/]|00\.00\.|0000", text)  # such as 1.2.10
    if re.fullmatch("00? 00? (00|0000)", layout) and not is_version:
        orders += ["dmy", "mdy"]
    if layout == "00 00 00":
        orders.append("ymd")
    return {order: _days(shape, dict(zip(order, parts, strict=True))) for order in orders}


def _days(shape: Shape, parts: dict[str, re.Match[str]]) -> np.ndarray:
    """Return the days since 1970, or NaN where there is no such date."""

    def read(name: str) -> Any:
        if name not in parts:
            return 1
        return MONTHS.get(parts[name][0]) or shape.integers(parts[name].span()).astype(int)

    year, day = read("y"), read("d")
    month = 3 * read("q") - 2 if "q" in parts else read("m")
    if len(parts["y"][0]) == 2:
        year += np.where(2000 + year <= MAX_TWO_DIGIT_YEAR, 2000, 1900)
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    start, end = (months + np.arange(2).astype("m8[M]")[:, None]).astype("M8[D]").astype(int)
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (start + day <= end)
    if "d" not in parts or shape.text.isdigit():
        is_valid &= (year >= MIN_YEAR) & (year <= MAX_YEAR)
    if "w" in parts:  # Week 1 starts on the Monday on or before 4 January. Day 4 was a Monday.
        start += 3 - (start + 3 - 4) % 7 + 7 * (read("w") - 1)
        is_valid &= (read("w") >= 1) & (read("w") <= 53)
    return np.where(is_valid, start + day - 1, np.nan)
