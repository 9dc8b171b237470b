"""Parse a cell that holds a date, a time of day or a duration. All results are in seconds."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from elmwood.tabular.cells import category_key, normalized

SECONDS_PER_DAY = 86400
EPOCH = datetime(1970, 1, 1)
# Dates of birth reach further back than other dates reach ahead.
MAX_TWO_DIGIT_YEAR = 2039
# Longer text is no date, and would only slow the regular expressions down.
MAX_DATE_LENGTH = 80

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3])
} | {"sept": 9}
DATE_AS_DIGITS = re.compile(r"(19|20)\d{6}")
ISO_START = re.compile(r"\d{4}-?W?\d\d")
CLOCK = re.compile(
    r"(?i)(?:^|[T ,]+)(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap])?(?:\.?m\.?)? ?(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?$"
)
QUARTER = re.compile(r"(?i)(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4})")
# Rare formats, and how to rewrite them as a usual one.
REWRITES = {
    r"^([a-z]{3} +[a-z]{3} +\d\d?) ([\d:]+(?: UTC| GMT)?) (\d{4})$": r"\1 \3 \2",  # Unix's date
    r"^(\d\d/?[a-z]{3}/?\d{4}):": r"\1 ",  # web servers and SAS
    r"^(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? (.*\d{4})$": r"\2 \1",  # the time first
    r" (?:of|at) | '": " ",
    r"(:\d\d),(\d+)": r"\1.\2",
    r"([-./]\d{4} \d\d?)\.(\d\d)$": r"\1:\2",  # 31.01.2024 10.15
    r"(\d,? \d\d?) ?([ap]m)$": r"\1:00 \2",
    r"^([a-z]{3,9})(\d\d?, )": r"\1 \2",
}
# Dates that can be read in only one way, once their parts are separated by single spaces.
UNAMBIGUOUS_DATES = {
    re.compile(r"(\d{4}) (\d\d?|[a-z]+) (\d\d?)"): "ymd",
    re.compile(r"(\d{4}) (\d\d)"): "ym",
    re.compile(r"(\d\d?) ((?:19|20)\d\d)"): "my",
    re.compile(r"(\d\d?) ([a-z]+) (\d{4}|\d\d)"): "dmy",
    re.compile(r"([a-z]+) (\d\d?) (\d{4}|\d\d)"): "mdy",
    re.compile(r"([a-z]+) (\d{4})"): "my",
}


class ParsedDate(NamedTuple):
    """Seconds since 1970 under each order of day, month and year, or NaN where that gives no date.

    They count the clock time as it is written. Subtract `utc_offset`, if it is known, to get UTC.
    """

    dmy: float = math.nan
    mdy: float = math.nan
    ymd: float = math.nan
    utc_offset: float = math.nan


def parse_date(cell: Any) -> ParsedDate:
    """Parse a date with an optional time, such as "2024-01-31T10:15Z" or "31/01/2024 3pm"."""
    if isinstance(cell, float | np.floating):  # A CSV reader takes 20240131 for a number.
        cell = category_key(cell)
    text = normalized(str(getattr(cell, "start_time", cell)))  # A pandas period has a start.
    if len(text) > MAX_DATE_LENGTH:
        return ParsedDate()
    if parsed := _parse_iso(text) or _parse_day_and_clock(text):
        return parsed
    return _parse_day_and_clock(_rewritten(text)) or ParsedDate()


def parse_duration(cell: Any) -> float:
    """Parse a duration such as "36:00:00", or a time such as "9:30 pm" counted from midnight."""
    if isinstance(cell, timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, time):
        cell = cell.replace(tzinfo=None)
    text = normalized(str(cell))[:MAX_DATE_LENGTH]
    if not (clock := CLOCK.fullmatch(text.removeprefix("-"))):
        return math.nan
    seconds, utc_offset = _clock_seconds(clock)
    if not math.isnan(utc_offset):
        return (seconds - utc_offset) % SECONDS_PER_DAY
    return -seconds if text.startswith("-") else seconds


def _parse_iso(text: str) -> ParsedDate | None:
    if not ISO_START.match(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    utc_offset = math.nan
    if (offset := moment.utcoffset()) is not None:
        moment, utc_offset = moment.replace(tzinfo=None), offset.total_seconds()
    seconds = (moment - EPOCH).total_seconds()
    return ParsedDate(seconds, seconds, seconds, utc_offset)


def _parse_day_and_clock(text: str) -> ParsedDate | None:
    seconds, utc_offset = 0.0, math.nan
    if clock := CLOCK.search(text):
        text, (seconds, utc_offset) = text[: clock.start()], _clock_seconds(clock)
    dmy, mdy, ymd = _parse_day(text)
    if math.isnan(dmy) and math.isnan(mdy) and math.isnan(ymd):
        return None
    return ParsedDate(dmy + seconds, mdy + seconds, ymd + seconds, utc_offset)


def _clock_seconds(clock: re.Match[str]) -> tuple[float, float]:
    """Return the seconds since midnight, and the offset from UTC or NaN."""
    hour, minute, second, half, utc, sign, offset_hours, offset_minutes = clock.groups()
    hours = int(hour)
    if half:
        hours = hours % 12 + (12 if half in "pP" else 0)
    utc_offset = 0.0 if utc else math.nan
    if sign:
        utc_offset = 3600 * int(sign + offset_hours) + 60 * int(sign + (offset_minutes or "0"))
    return 3600 * hours + 60 * int(minute) + float(second or 0), utc_offset


def _rewritten(text: str) -> str:
    if quarter := QUARTER.fullmatch(text):
        year, number = quarter[1] or quarter[4], quarter[2] or quarter[3]
        return f"{year}-{3 * int(number) - 2}-1"
    for pattern, replacement in REWRITES.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


@lru_cache(maxsize=2**15)  # A column of timestamps has few distinct days.
def _parse_day(text: str) -> tuple[float, float, float]:
    """Return the start of the day under the orders dmy, mdy and ymd."""
    if iso := _parse_iso(text):
        return iso.dmy, iso.mdy, iso.ymd
    spaced = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", text.lower())
    spaced = re.sub(r"(\d)(st|nd|rd|th)\b", r"\1", spaced)
    spaced = re.sub(r"^(\d\d?)([a-z]{3})(\d)", r"\1 \2 \3", spaced)
    spaced = re.sub(r"[-/., 年月日]+", " ", spaced).strip()
    parts = spaced.split()
    if re.search(r"[^\d., ]|\..*\.", text):  # 2024.05 is a number.
        for pattern, order in UNAMBIGUOUS_DATES.items():
            if pattern.fullmatch(spaced):
                return (_day_start(parts, order),) * 3
    dmy = mdy = ymd = math.nan
    is_version = not re.search(r"[-/]|\d\d\.\d\d\.", text)  # such as 1.2.10
    if re.fullmatch(r"\d\d? \d\d? (\d{4}|\d\d)", spaced) and (len(parts[2]) == 4 or not is_version):
        dmy, mdy = _day_start(parts, "dmy"), _day_start(parts, "mdy")
    if re.fullmatch(r"\d\d \d\d \d\d", spaced):
        ymd = _day_start(parts, "ymd")
    return dmy, mdy, ymd


def _day_start(parts: list[str], order: str) -> float:
    fields = dict(zip(order, parts, strict=True))
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if 2000 + year <= MAX_TWO_DIGIT_YEAR else 1900
    with suppress(ValueError):
        day = date(year, MONTHS.get(fields["m"]) or int(fields["m"]), int(fields.get("d", 1)))
        return (day - EPOCH.date()).total_seconds()
    return math.nan
