"""Parse numbers as people write them, such as "1.234,5", "(12)", "$5", "3 kg", "12%" or "<0.15"."""

import math
import re
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from elmwood.tabular.shapes import Shape

PLAIN_NUMBER = re.compile(r"\s*[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?ai:inf|infinity))\s*")
# The mark in such a number could be a decimal mark or a thousands separator.
AMBIGUOUS_MARK = re.compile(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
# Longer integers do not survive as floats, and are serial numbers.
MAX_INTEGER_DIGITS = 16
CURRENCY = re.compile(r"[$¢£¤¥֏؋৳฿៛\u20a0-\u20c0]")
LETTER = r"[^\W\d_]"

# These patterns match shapes, in which 0 stands for any digit.
AMOUNT = re.compile(
    r"(?P<limit><=|>=|[<>≤≥])? ?(?P<open>\()?(?P<sign>[-+])? ?"
    rf"(?P<currency>[A-Z]{{0,2}}{CURRENCY.pattern}|USD|EUR|GBP|CHF)? ?(?P<inner_sign>-)?"
    r"(?P<digits>[.,]?0(?:[0.,' ]*0)?\.?)(?P<exponent>[eE][-+]?0+)? ?"
    rf"(?P<unit>%|{CURRENCY.pattern}|(?!(?:st|nd|rd|th)$)(?:{LETTER}|°)(?:{LETTER}|/){{0,7}}0?)?"
    r"(?P<trailing_sign>-)?(?(open)\))"
)
# The digits under each decimal mark. The groups of two are for lakhs and crores.
DIGITS = {
    ".": re.compile(r"(?:0*|(?P<grouped>0{1,3}([,' ]000)+|00?(,00)+,000))(?:\.(?P<decimals>0*))?"),
    ",": re.compile(r"(?:0*|(?P<grouped>0{1,3}([.' ]000)+))(?:,(?P<decimals>0*))?"),
}


class Numbers(NamedTuple):
    """What each cell holds."""

    values: np.ndarray  # with a decimal point and with a decimal comma, or NaN; (2, n_cells)
    units: np.ndarray  # "" for none
    is_limit: np.ndarray  # whether it is censored, like "<0.15"


def plain_number(cell: Any) -> float:
    """Return the value of a Python number, or of text such as "-1.5e3". Anything else is NaN."""
    if isinstance(cell, str):
        return float(cell) if PLAIN_NUMBER.fullmatch(cell) else math.nan
    if not isinstance(cell, Real | Decimal) or isinstance(cell, np.timedelta64):
        return math.nan
    try:
        return float(cell)
    except OverflowError:
        return -math.inf if cell < 0 else math.inf


def parse_numbers(cells: Collection[Any], shapes: list[Shape]) -> Numbers:
    """Parse cells that `group_by_shape` has grouped."""
    values = np.full((2, len(cells)), np.nan)
    units, is_limit = np.full(len(cells), "", object), np.zeros(len(cells), bool)
    for shape in shapes:
        if not (amount := AMOUNT.fullmatch(shape.text)):
            values[:, shape.indices] = plain_number(shape.text)  # It may be "inf".
            continue
        values[:, shape.indices] = _values(shape, amount, "."), _values(shape, amount, ",")
        units[shape.indices] = unit = amount["unit"] or amount["currency"] or ""
        is_limit[shape.indices] = bool(amount["limit"])
        if unit.endswith("0"):  # It can only be a square or a cube, such as m2.
            powers = shape.characters[:, amount.end("unit") - 1] - ord("0")
            units[shape.indices] = [f"{unit[:-1]}{power}" for power in powers.tolist()]
            values[:, shape.indices[(powers != 2) & (powers != 3)]] = np.nan
    for index, cell in enumerate(cells):
        if not isinstance(cell, str):  # The float 1.234 is not ambiguous, though its text is.
            values[:, index], units[index] = plain_number(cell), ""
    return Numbers(values, units, is_limit)


def _values(shape: Shape, amount: re.Match[str], mark: str) -> np.ndarray:
    """Return the values of a shape's cells if `mark` is the decimal mark, or NaN."""
    digits = DIGITS[mark].fullmatch(amount["digits"])
    if not digits or (digits["grouped"] and amount["exponent"]):
        return np.full(len(shape.indices), np.nan)
    mantissa = [k for k in range(*amount.span("digits")) if shape.text[k] in ("0", mark)]
    exponent = list(range(*amount.span("exponent")))
    values = shape.floats(mantissa + exponent, comma_is_decimal=mark == ",")
    if digits["grouped"]:  # 0,123 has no thousands separator.
        values[shape.characters[:, mantissa[0]] == ord("0")] = np.nan
    if amount["open"] or "-" in amount.group("sign", "inner_sign", "trailing_sign"):
        values = -values
    if amount["limit"] in ("<", ">"):  # Half a last digit beyond it: "<0.15" is 0.145.
        power = shape.floats(exponent[1:]) if exponent else 0
        step = 0.5 * 10.0 ** (power - len(digits["decimals"] or ""))
        values += step if amount["limit"] == ">" else -step
    return values / 100 if amount["unit"] == "%" else values


def are_digit_codes(cells: np.ndarray, shapes: list[Shape]) -> bool:
    """Whether the digits are names, such as the postcode 01234, or 1E5 beside 4B2."""
    if any(re.search("0[.,]0", shape.text) for shape in shapes):
        return False
    texts = {shape.text for shape in shapes}
    if any(re.fullmatch("0+[A-DF-Z]0+", text) for text in texts):
        return any(re.fullmatch("0+E0+", text) for text in texts)
    return any(
        len(shape.text) > MAX_INTEGER_DIGITS or (shape.characters[:, 0] == ord("0")).any()
        for shape in shapes
        if re.fullmatch("00+", shape.text) and isinstance(cells[shape.indices[0]], str)
    )
