"""What a single cell stands for: a missing value, a category or a number.

A cell is text, or any Python object that a frame may hold. The parsers use no data frame library,
so a cell means the same wherever it comes from, and a forked process needs no thread pool.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

# These include the text of every library's missing value.
MISSING_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
# Among numbers, dates and booleans more words mean "missing". Among text they may be categories.
PLACEHOLDERS = MISSING_WORDS | {"none", "-", "--", "–", "—", ".", "n.a.", "missing", "\\n"}
BOOLEAN_WORDS = {"true": 1.0, "false": 0.0}

WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(\.0*)?")
# 1,000 does not match, since it need not be 1.
NUMERIC_LABEL = re.compile(r"\+?(-?\d+)(?:[.,](?!000$)(\d*?)0*)?")
PLAIN_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?ai:inf|infinity))")
# Digits that are a name and not a number, such as a postcode or a long serial number.
DIGIT_CODE = re.compile(r"^(0\d+|\d{17,})$")
# The mark in such a number could be a decimal mark or a thousands separator.
AMBIGUOUS_MARK = re.compile(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
CURRENCY = re.compile(r"[$¢£¤¥֏؋৳฿៛\u20a0-\u20c0]")
LETTER = r"[^\W\d_]"
AMOUNT = re.compile(
    r"(?P<open>\()?(?P<sign>[-+])? ?"
    rf"(?P<currency>[A-Z]{{0,2}}{CURRENCY.pattern}|USD|EUR|GBP|CHF)? ?(?P<inner_sign>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)? ?"
    rf"(?P<unit>%|{CURRENCY.pattern}|(?:{LETTER}|°)(?:{LETTER}|/){{0,7}}[23]?)?"
    r"(?P<trailing_sign>-)?(?(open)\))"
)
LIMIT = re.compile(r"(<=|>=|[<>≤≥]) ?(.+)")
ORDINAL_SUFFIXES = {"st", "nd", "rd", "th"}
# The groups of two digits are for lakhs and crores.
WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?")
WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?")
FROM_POINT = str.maketrans("", "", ",' ")
FROM_COMMA = str.maketrans(",", ".", ".' ")
TYPOGRAPHIC_SIGNS = str.maketrans("−–’", "--'")


def is_missing(cell: Any) -> bool:
    return cell is None or str(cell).strip().lower() in MISSING_WORDS


def normalized(text: str) -> str:
    """Replace full-width digits, no-break spaces and typographic signs with plain ones."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text).translate(TYPOGRAPHIC_SIGNS)


def category_key(cell: Any) -> str:
    """Return the same text for each way to type a category, such as "Old Town" and "old town."."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    # Spreadsheets drop leading zeros, and one missing value turns integers into floats.
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1] + whole[2]
    # In short codes, such as the genotypes Aa and aa, case carries meaning.
    if len(text) <= 2 and text.lower() != "no":
        return text
    return text.casefold().removesuffix(".")


def match_spellings(keys: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each unknown key to the known one that it resembles, if only one does: "us" to "US"."""
    unknown = [key for key in keys if key not in known]
    if not unknown:
        return {}
    similar = defaultdict(list)
    for key in known:
        similar[_loose_key(key)].append(key)
    return {key: found[0] for key in unknown if len(found := similar[_loose_key(key)]) == 1}


def _loose_key(key: str) -> str:
    """Return the same text for a label as other programs write it: "+1", "1,0", "TRUE" and "'1"."""
    key = key.casefold().removeprefix("'")
    if key in BOOLEAN_WORDS:
        key = str(BOOLEAN_WORDS[key])
    return f"{number[1]}.{number[2] or ''}" if (number := NUMERIC_LABEL.fullmatch(key)) else key


class ParsedNumber(NamedTuple):
    """A cell's value under each decimal mark, or NaN where it makes no sense with that mark."""

    with_point: float = math.nan
    with_comma: float = math.nan
    unit: str | None = None


def plain_number(cell: Any) -> float:
    """Return the value of a Python number, or of text such as "-1.5e3". Anything else is NaN."""
    if isinstance(cell, str):
        return float(cell) if PLAIN_NUMBER.fullmatch(cell) else math.nan
    is_number = isinstance(cell, Real | Decimal) and not isinstance(cell, np.timedelta64)
    return float(cell) if is_number else math.nan


def parse_number(cell: Any) -> ParsedNumber:
    """Parse a number as people write it, such as "1.234,5", "(12)", "$5", "3 kg" or "12%"."""
    value = plain_number(cell)
    if not isinstance(cell, str):
        return ParsedNumber(value, value)
    if math.isnan(value) or AMBIGUOUS_MARK.match(cell):
        return _parse_amount(normalized(cell))
    return ParsedNumber(value, math.nan if "." in cell else value)


def parse_limit(cell: Any) -> ParsedNumber:
    """Parse a censored value, such as "<0.15" or ">20", as just beyond its limit: 0.145 or 20.5."""
    match = LIMIT.fullmatch(normalized(str(cell)))
    if not match:
        return ParsedNumber()
    limit, direction = parse_number(match[2]), {"<": -1, ">": 1}.get(match[1], 0)

    def beyond(value: float) -> float:
        if not math.isfinite(value):
            return value
        last_digit = min(0, int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent))
        return value + direction * 0.5 * 10.0**last_digit

    return ParsedNumber(beyond(limit.with_point), beyond(limit.with_comma), limit.unit)


def _parse_amount(text: str) -> ParsedNumber:
    match = AMOUNT.fullmatch(text)
    if not match or match["unit"] in ORDINAL_SUFFIXES:
        return ParsedNumber()
    digits, exponent = match["digits"], match["exponent"] or ""
    unit = match["unit"] or match["currency"]
    is_negative = match["open"] or "-" in match.group("sign", "inner_sign", "trailing_sign")
    divisor = 100 if unit == "%" else 1
    if is_negative:
        divisor = -divisor
    with_point = with_comma = math.nan
    if WITH_POINT.fullmatch(digits):
        with_point = float(digits.translate(FROM_POINT) + exponent) / divisor
    if WITH_COMMA.fullmatch(digits):
        with_comma = float(digits.translate(FROM_COMMA) + exponent) / divisor
    return ParsedNumber(with_point, with_comma, unit)
