"""What a single cell of a Python object or text column stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

GAP_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(\.0*)?")
TRUTH_WORDS = {"true": 1.0, "false": 0.0}


def is_gap(cell: Any) -> bool:
    """The text of every library's missing value is among the words."""
    return cell is None or str(cell).strip().lower() in GAP_WORDS


def category_key(cell: Any) -> str:
    """The same text for every way to type one category, such as "Old Town" and "old town."."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    # Spreadsheets drop leading zeros, and one gap turns a column of integers into floats.
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1] + whole[2]
    # In short codes, such as the genotypes Aa and aa, case carries meaning.
    return text.casefold().removesuffix(".") if len(text) > 2 or text.lower() == "no" else text


def respelt(
    keys: Iterable[str], known: Collection[str], likeness: Callable[[str], str] = str.casefold
) -> dict[str, str]:
    """For each new key that is like just one of those `known`, that one: "US" for "us"."""
    if not (new := [key for key in keys if key not in known]):
        return {}
    alike = defaultdict(list)
    for key in known:
        alike[likeness(key)].append(key)
    return {key: found[0] for key in new if len(found := alike[likeness(key)]) == 1}


def _boolean(cell: Any) -> float:
    return TRUTH_WORDS[str(cell).strip().lower()]


def _number(cell: Any) -> float:
    # float() would read the code "1_2" as 12, and NumPy's dates as counts.
    if not isinstance(cell, Real | Decimal | str) or isinstance(cell, np.timedelta64):
        raise TypeError
    return float(cell.replace("_", "?") if isinstance(cell, str) else cell)


def is_number(cell: Any) -> bool:
    try:
        _number(cell)
    except MISFITS:
        return False
    return True


def _date(cell: Any) -> float:
    cell = getattr(cell, "start_time", cell)  # of a month or other period of pandas
    if not isinstance(cell, date | np.datetime64 | str):
        raise TypeError
    moment = datetime.fromisoformat(str(cell).strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _time(cell: Any) -> float:
    if ":" not in str(cell):
        raise ValueError
    clock = time.fromisoformat(str(cell).strip())
    return 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6


def _duration(cell: Any) -> float:
    if not isinstance(cell, timedelta | np.timedelta64):
        raise TypeError
    return float(np.timedelta64(cell) / np.timedelta64(1, "s"))


# Each gives a float (seconds, if it is about time), or raises one of `MISFITS`.
MEASURES: dict[str, Callable[[Any], float]] = {
    "boolean": _boolean,
    "number": _number,
    "date": _date,
    "time": _time,
    "duration": _duration,
}
MISFITS = (KeyError, TypeError, ValueError, OverflowError)
