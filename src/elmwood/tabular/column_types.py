"""Infer the kind of a column, and parse its distinct cells under every convention.

`conversion` then chooses among the conventions, and gives each row its value.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from elmwood.tabular.cells import BOOLEAN_WORDS, PLACEHOLDERS
from elmwood.tabular.column import Column, keep_cells, spread_sample
from elmwood.tabular.dates import (
    ORDERS,
    date_as_text,
    may_be_dates_as_digits,
    parse_dates,
    parse_durations,
)
from elmwood.tabular.notes import note
from elmwood.tabular.numbers import CURRENCY, are_digit_codes, parse_numbers, plain_number
from elmwood.tabular.shapes import Shape, group_by_shape
from elmwood.tabular.time_zones import zone_of_offsets

# Up to this share of a column may be typing errors or remarks, which count as missing.
MAX_UNPARSED_SHARE = 0.1
# A column with no more distinct numbers than this may be a scale, such as 1, 2, 3 and "4+".
MAX_SCALE_LEVELS = 12
# A type is tried on this many rows before all cells are parsed as it.
TRIAL_ROWS = 500
CONVENTIONS = {",": "decimal comma", "dmy": "day first", "mdy": "month first", "ymd": "year first"}
TWO_DIGIT_PARTS = re.compile(r"\d\d[/. ]+\d\d[/. ]+\d\d\b")


@dataclass(frozen=True)
class ColumnType:
    """What a column holds, and how it is written.

    Attributes
    ----------
    kind : {"number", "boolean", "date", "time", "duration", "text", "category"}
        A "category" is text that the user or the frame has declared to be categorical.
    convention : {".", ",", "dmy", "mdy", "ymd"} or None
        The decimal mark, or the order of day, month and year, if the cells showed it.
    unit : str or None
        What stands beside the numbers, such as "kg", "$" or "%".
    n_unparsed : int
        How many distinct cells were not of this kind, and so counted as missing. They may be
        private remarks, so they are not kept.
    ignores_limits : bool
        Whether cells such as "<5" were among those, and so stay missing.
    ignores_text : bool
        Whether every cell that is not a plain number counts as missing, without a note.
    time_zone : str or None
        The zone of dates, as `time_zones` describes.
    """

    kind: str
    convention: str | None = None
    unit: str | None = None
    n_unparsed: int = 0
    ignores_limits: bool = False
    ignores_text: bool = False
    time_zone: str | None = None

    def describe(self) -> list[str]:
        details = [CONVENTIONS[self.convention]] if self.convention in CONVENTIONS else []
        return [*details, f"in {self.unit}"] if self.unit else details


@dataclass(frozen=True)
class Source:
    """What is known about where the cells come from. The defaults describe a frame."""

    row_numbers: np.ndarray | None = None  # in a file, for messages
    separator: str | None = None
    decimal: str | None = None  # from --decimal, or from the file's format
    dates: str | None = None  # from --dates
    # Whether the known types were found on a sample of this same file, and so cannot be wrong.
    has_final_types: bool = False

    def row_number(self, index: int) -> int:
        return index + 1 if self.row_numbers is None else int(self.row_numbers[index])


FRAME = Source()


# Parsing the distinct cells under every convention


@dataclass(frozen=True)
class Parse:
    """The distinct cells of a column, parsed as one kind."""

    column: Column
    kind: str
    cells: np.ndarray
    codes: np.ndarray  # each row's index in `cells`, or −1 if it is missing
    values: dict[str, np.ndarray]  # of `cells` under each convention, NaN where it does not apply
    unit: str | None = None
    time_zone: str | None = None

    @cached_property
    def is_parsed(self) -> np.ndarray:
        """For each distinct cell, whether any convention gives it a value."""
        return np.asarray(~np.isnan([*self.values.values()]).all(axis=0))

    @cached_property
    def unparsed(self) -> list[str]:
        return [str(cell).strip() for cell in self.cells[~self.is_parsed]]

    @cached_property
    def possible_conventions(self) -> list[str]:
        """Those that apply to all the parsed cells. There is none if the column mixes them."""
        return [
            c for c, values in self.values.items() if not np.isnan(values[self.is_parsed]).any()
        ]

    @property
    def shown_convention(self) -> str | None:
        is_shown = len(self.possible_conventions) == 1 < len(self.values)
        return self.possible_conventions[0] if is_shown else None

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        """For each distinct cell, whether the possible conventions give it different values."""
        values = [self.values[name] for name in self.possible_conventions or self.values]
        return np.asarray(np.fmin.reduce(values) < np.fmax.reduce(values))

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows of each distinct cell."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.cells))

    def by_row(self, of_cells: np.ndarray, if_missing: Any) -> np.ndarray:
        return np.append(of_cells, if_missing)[self.codes]


def parse_cells(column: Column, known: ColumnType | None, source: Source) -> Parse | None:
    """Parse the column as its known or inferred kind. Return None if it can stay as it is."""
    if known is None:
        return _infer(column, source) if column.kind == "text" else None
    kinds = {column.kind, known.kind}
    if known.kind in {"text", "category"} or len(kinds) == 1 or kinds == {"number", "boolean"}:
        return None
    return _parse_as(known.kind, column, known, source)


def _parse_as(kind: str, column: Column, known: ColumnType | None, source: Source) -> Parse:
    cells, codes = column.factors
    shapes = group_by_shape(cells, date_as_text if kind == "date" else str)
    is_value, truth = np.ones(len(cells), bool), np.full(len(cells), np.nan)
    for shape in shapes:
        is_value[shape.indices] = shape.text.lower() not in PLACEHOLDERS
        truth[shape.indices] = BOOLEAN_WORDS.get(shape.text.lower(), np.nan)
    unit = zone = None
    if known and known.ignores_text:
        values = {"": np.array([plain_number(cell) for cell in cells])}
    elif kind == "boolean" and not known:
        values = {"": truth}
    elif kind in {"number", "boolean"}:
        values, unit = _numbers(cells, shapes, is_value, known)
        if known:  # A later table may have true and false where the fit had 1 and 0.
            values = {mark: np.fmax(numbers, truth) for mark, numbers in values.items()}
    elif kind == "date":
        expects_year_first = "ymd" in (source.dates, known.convention if known else None)
        values, zone = _dates(len(cells), shapes, expects_year_first)
    else:
        values = {"": parse_durations(cells, shapes)}
    values = {convention: of_cells[is_value] for convention, of_cells in values.items()}
    return Parse(column, kind, *keep_cells(cells, codes, is_value), values, unit, zone)


def _numbers(
    cells: np.ndarray, shapes: list[Shape], is_value: np.ndarray, known: ColumnType | None
) -> tuple[dict[str, np.ndarray], str | None]:
    """Return the values under each decimal mark, and the unit. Another unit gives no value."""
    values, units, is_limit = parse_numbers(cells, shapes)
    if known:
        unit, ignores_limits = known.unit, known.ignores_limits
    else:
        if are_digit_codes(cells, shapes):
            values[:] = np.nan
        unit = _usual_unit(Counter(units[is_value]))
        # On a short scale, ">3" is a level.
        ignores_limits = np.isfinite(values[:, ~is_limit]).any(axis=0).sum() <= MAX_SCALE_LEVELS
    is_bare = units == ""
    if unit == "%":  # Beside 12%, 0.5 is a share, but 50 is unclear.
        is_bare &= (abs(values) <= 1).any(axis=0)
    if known and not unit:  # A spreadsheet may export a currency that its cells only show.
        is_bare |= np.isin(units, [*filter(CURRENCY.search, set(units))])
    values[:, ~(is_bare | (units == unit)) | (is_limit & ignores_limits)] = np.nan
    return {".": values[0], ",": values[1]}, unit


def _usual_unit(counts: Counter[str]) -> str | None:
    """Return the most frequent unit if most cells have one, and else the most frequent currency."""
    n_bare = counts.pop("", 0)
    units = [unit for unit in sorted(counts) if counts.total() > n_bare or CURRENCY.search(unit)]
    return max(units, key=counts.__getitem__, default=None)


def _dates(
    n_cells: int, shapes: list[Shape], expects_year_first: bool
) -> tuple[dict[str, np.ndarray], str | None]:
    """Return the seconds since 1970 under each order of day and month, and the time zone."""
    seconds, utc_offset = parse_dates(n_cells, shapes)
    dmy, _, ymd = seconds
    if not expects_year_first and not np.array_equal(dmy, ymd, equal_nan=True):
        # 24/01/31 seldom has the year first, unless day first would scatter it over many years.
        n_years_dmy, n_years_ymd = (len(np.unique(years_of(s[~np.isnan(s)]))) for s in (dmy, ymd))
        if np.isnan(ymd).sum() > np.isnan(dmy).sum() or n_years_dmy < 3 * n_years_ymd:
            for shape in shapes:
                if TWO_DIGIT_PARTS.match(shape.text):
                    ymd[shape.indices] = np.nan
    # A cell without an offset gets that of the others, if they agree.
    offsets = np.unique(utc_offset[~np.isnan(utc_offset)])
    seconds -= np.nan_to_num(utc_offset, nan=offsets[0] if len(offsets) == 1 else 0)
    return dict(zip(ORDERS, seconds, strict=True)), zone_of_offsets(offsets)


def as_timedelta(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("m8[us]")


def years_of(seconds: np.ndarray) -> np.ndarray:
    return (np.datetime64(0, "us") + as_timedelta(seconds)).astype("M8[Y]").astype(int) + 1970


# Inferring the kind


def _infer(column: Column, source: Source) -> Parse | None:
    """Parse a text column as the first kind that fits it. Return None if none does."""
    if may_be_dates_as_digits(column.cells[:20]):  # They are, if every cell is a valid date.
        parse = _parse_as("date", column, None, source)
        if not parse.unparsed:
            return parse
    trial = Column(column.name, spread_sample(column.cells, TRIAL_ROWS))
    for kind in ("boolean", "number", "date", "time"):
        is_parsed = _parse_as(kind, trial, None, source).is_parsed
        if 2 * is_parsed.sum() < len(is_parsed):
            continue
        parse = _parse_as(kind, column, None, source)
        is_scale = parse.is_parsed.sum() <= MAX_SCALE_LEVELS
        may_be_codes = re.fullmatch("[A-Z]", parse.unit or "")  # such as 4G, or the seat 12A
        if _fits(parse) and not (is_scale and may_be_codes):
            return parse
        if not (is_scale or may_be_codes):
            example = parse.unparsed[0][:40]
            note(f"Column {column.name!r} is read as text, for its many cells like {example!r}.")
    return None


def _fits(parse: Parse) -> bool:
    """Whether the unparsed cells are typing errors or placeholders, and not categories."""
    n_parsed = int(parse.counts[parse.is_parsed].sum())
    n_unparsed = int(parse.counts.sum()) - n_parsed
    if parse.kind == "boolean":
        return n_parsed > 0 and n_unparsed == 0
    if n_unparsed <= 1:
        return n_parsed > 3 * n_unparsed
    if parse.is_parsed.sum() <= MAX_SCALE_LEVELS:  # Here a word that repeats is a level.
        return n_unparsed == len(parse.unparsed) <= MAX_UNPARSED_SHARE * n_parsed
    are_placeholders = len(parse.unparsed) <= 2 and not re.search(r"\d", "".join(parse.unparsed))
    return are_placeholders or n_unparsed <= MAX_UNPARSED_SHARE * (n_parsed + n_unparsed)
