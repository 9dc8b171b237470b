"""Infer the type of each column, and parse its cells. Files and frames both come through here.

The types are inferred once, at the fit. Later tables are parsed as those types.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from elmwood.tabular.cells import (
    BOOLEAN_WORDS,
    CURRENCY,
    DIGIT_CODE,
    PLACEHOLDERS,
    ParsedNumber,
    parse_limit,
    parse_number,
    plain_number,
)
from elmwood.tabular.column import Column, spread_sample
from elmwood.tabular.dates import DATE_AS_DIGITS, SECONDS_PER_DAY, parse_date, parse_duration
from elmwood.tabular.notes import counted, note, note_count
from elmwood.tabular.time_zones import in_time_zone, infer_time_zone, zone_of_offsets

# Up to this share of a column may be typing errors or remarks, which count as missing.
MAX_UNPARSED_SHARE = 0.1
# A column with no more distinct numbers than this may be a scale, such as 1, 2, 3 and "4+".
MAX_SCALE_LEVELS = 12
# A type is tried on this many rows before all cells are parsed as it.
TRIAL_ROWS = 500
# With these separators between fields, 1.234 has a decimal point unless the file shows otherwise.
POINT_SEPARATORS = {",", " ", None}
# The decimal mark that seldom goes with each separator.
UNLIKELY_MARKS: dict[str | None, str] = {";": ".", ",": ","}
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
    unparsed : tuple of str
        A few of the cells that were not of this kind. They count as missing.
    ignores_text : bool
        Whether every cell that is not a plain number counts as missing, without a note.
    time_zone : str or None
        The zone of dates, as `time_zones` describes.
    """

    kind: str
    convention: str | None = None
    unit: str | None = None
    unparsed: tuple[str, ...] = ()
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


def parse_columns(
    columns: Sequence[Column], known: Mapping[str, ColumnType], source: Source = FRAME
) -> tuple[list[Column], dict[str, ColumnType]]:
    """Return the columns with their cells parsed, and their types.

    A column whose type is `known` is parsed as that type. The types of the others are inferred.
    """
    parses = {column.name: _parse(column, known.get(column.name), source) for column in columns}
    shown = {column.name: column.convention for column in columns}
    shown |= {name: parse.shown_convention for name, parse in parses.items() if parse}
    at_fit = {name: column_type.convention for name, column_type in known.items()}
    changed = {shown[name] for name in shown if shown[name] != at_fit.get(name)}
    in_table = set(shown.values())

    typed, types = [], {}
    for column in columns:
        name, known_type = column.name, known.get(column.name)
        if parse := parses[name]:
            convention = _choose_convention(parse, source, at_fit.get(name), changed, in_table)
            column, types[name] = _convert(parse, convention, known_type, source)
        else:
            kind = known_type.kind if known_type else column.kind
            column = column if kind == column.kind else replace(column, kind=kind)
            # Readers give an empty column the type float, which says nothing about later cells.
            types[name] = ColumnType(kind, column.convention, ignores_text=_is_all_nan(column))
        if column.kind == "date":
            zone = known_type.time_zone if known_type else infer_time_zone(column)
            column, types[name] = in_time_zone(column, zone), replace(types[name], time_zone=zone)
        typed.append(column)
    return typed, types


def _is_all_nan(column: Column) -> bool:
    cells = column.cells
    return cells.dtype.kind == "f" and math.isnan(cells[0]) and bool(np.isnan(cells).all())


def without_infinity(column: Column, source: Source = FRAME) -> Column:
    """Replace infinite numbers with missing values, and note that."""
    if column.cells.dtype.kind != "f" or not (is_infinite := np.isinf(column.cells)).any():
        return column
    _note_unparsed(column, is_infinite, "finite number", source)
    return replace(column, cells=np.where(is_infinite, np.nan, column.cells))


# Parsing the distinct cells under every convention


@dataclass(frozen=True)
class _Parse:
    """The distinct cells of a column, parsed as one kind."""

    column: Column
    kind: str
    cells: list[Any]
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
        return [str(self.cells[index]) for index in np.flatnonzero(~self.is_parsed)]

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
    def ambiguous(self) -> list[str]:
        """The cells whose value depends on which of the possible conventions is chosen."""
        values = [self.values[name] for name in self.possible_conventions or self.values]
        differs = np.fmin.reduce(values) < np.fmax.reduce(values)
        return [self.cells[index] for index in np.flatnonzero(differs)]

    def by_row(self, of_cells: np.ndarray, if_missing: Any) -> np.ndarray:
        return np.append(of_cells, if_missing)[self.codes]


def _parse(column: Column, known: ColumnType | None, source: Source) -> _Parse | None:
    """Parse the column as its known or inferred kind. Return None if it can stay as it is."""
    if known is None:
        return _infer(column, source) if column.kind == "text" else None
    kinds = {column.kind, known.kind}
    if known.kind in {"text", "category"} or len(kinds) == 1 or kinds == {"number", "boolean"}:
        return None
    return _parse_as(known.kind, column, known, source)


def _parse_as(kind: str, column: Column, known: ColumnType | None, source: Source) -> _Parse:
    distinct, codes = column.distinct
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in distinct]
    is_value = np.array([str(cell).lower() not in PLACEHOLDERS for cell in cells], bool)
    cells = [cell for cell, keep in zip(cells, is_value, strict=True) if keep]
    codes = np.append(np.where(is_value, is_value.cumsum() - 1, -1), -1)[codes]
    unit = zone = None
    if known and known.ignores_text:
        values = {"": np.array([plain_number(cell) for cell in cells])}
    elif kind == "boolean" and not known:
        values = {"": np.array([BOOLEAN_WORDS.get(str(cell).lower(), np.nan) for cell in cells])}
    elif kind in {"number", "boolean"}:
        values, unit = _numbers(cells, known)
    elif kind == "date":
        values, zone = _dates(cells, "ymd" in (source.dates, known.convention if known else None))
    else:
        values = {"": np.array([parse_duration(cell) for cell in cells])}
    if known and known.unparsed:  # The model has learnt these as missing values.
        was_unparsed = np.array([str(cell) in known.unparsed for cell in cells], bool)
        for array in values.values():
            array[was_unparsed] = np.nan
    return _Parse(column, kind, cells, codes, values, unit, zone)


def _numbers(
    cells: list[Any], known: ColumnType | None
) -> tuple[dict[str, np.ndarray], str | None]:
    """Return the values under each decimal mark, and the unit. Another unit gives no value."""
    if known:  # A later table may have true and false where the fit had 1 and 0.
        cells = [BOOLEAN_WORDS.get(str(cell).lower(), cell) for cell in cells]
    numbers = [parse_number(cell) for cell in cells]
    is_unparsed = [math.isnan(n.with_point) and math.isnan(n.with_comma) for n in numbers]
    if known or is_unparsed.count(False) > MAX_SCALE_LEVELS:  # On a short scale, ">3" is a level.
        for index in np.flatnonzero(is_unparsed):
            numbers[index] = parse_limit(cells[index])
    unit = known.unit if known else _usual_unit(numbers)

    def has_right_unit(number: ParsedNumber) -> bool:
        if number.unit is None and unit == "%":  # Beside 12%, 0.5 is a share, but 50 is unclear.
            return abs(number.with_point) <= 1 or abs(number.with_comma) <= 1
        if number.unit is None or number.unit == unit:
            return True
        # A spreadsheet shows a currency that its cells do not hold, and may export it.
        return known is not None and unit is None and bool(CURRENCY.search(number.unit))

    pairs = [number[:2] if has_right_unit(number) else (np.nan, np.nan) for number in numbers]
    with_point, with_comma = _unzip(pairs, 2)
    return {".": with_point, ",": with_comma}, unit


def _usual_unit(numbers: list[ParsedNumber]) -> str | None:
    counts = Counter(number.unit for number in numbers if number.unit)
    if 2 * counts.total() > len(numbers) or any(map(CURRENCY.search, counts)):
        return max(sorted(counts), key=counts.__getitem__)
    return None


def _dates(cells: list[Any], expects_year_first: bool) -> tuple[dict[str, np.ndarray], str | None]:
    """Return the seconds since 1970 under each order of day and month, and the time zone."""
    dmy, mdy, ymd, utc_offset = _unzip(map(parse_date, cells), 4)
    if not expects_year_first and not np.array_equal(dmy, ymd, equal_nan=True):
        # 24/01/31 seldom has the year first, unless day first would scatter it over many years.
        n_years_dmy, n_years_ymd = (len(np.unique(_years(s[~np.isnan(s)]))) for s in (dmy, ymd))
        if np.isnan(ymd).sum() > np.isnan(dmy).sum() or n_years_dmy < 3 * n_years_ymd:
            ymd[[bool(TWO_DIGIT_PARTS.match(str(cell))) for cell in cells]] = np.nan
    # A cell without an offset gets that of the others, if they agree.
    offsets = np.unique(utc_offset[~np.isnan(utc_offset)])
    utc_offset = np.nan_to_num(utc_offset, nan=offsets[0] if len(offsets) == 1 else 0)
    values = {"dmy": dmy - utc_offset, "mdy": mdy - utc_offset, "ymd": ymd - utc_offset}
    return values, zone_of_offsets(offsets)


def _unzip(rows: Iterable[tuple[float, ...]], width: int) -> np.ndarray:
    return np.fromiter(chain.from_iterable(rows), float).reshape(-1, width).T


def _as_timedelta(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("m8[us]")


def _years(seconds: np.ndarray) -> np.ndarray:
    return (np.datetime64(0, "us") + _as_timedelta(seconds)).astype("M8[Y]").astype(int) + 1970


# Inferring the kind


def _infer(column: Column, source: Source) -> _Parse | None:
    """Parse a text column as the first kind that fits it. Return None if none does."""
    distinct, codes = column.distinct
    trial_cells = [distinct[k] for k in np.unique(spread_sample(codes[codes >= 0], TRIAL_ROWS))]
    trial = Column(column.name, np.fromiter(trial_cells, object))
    kinds = ["boolean", "number", "date", "time"]
    if _are_dates_as_digits(distinct):
        kinds.remove("number")
    for kind in kinds:
        is_parsed = _parse_as(kind, trial, None, source).is_parsed
        if 2 * is_parsed.sum() < len(is_parsed):
            continue
        parse = _parse_as(kind, column, None, source)
        if kind == "number" and _are_digit_codes(parse.cells):
            return None
        if _fits(parse):
            return parse
        if parse.is_parsed.sum() > MAX_SCALE_LEVELS:
            example = parse.unparsed[0][:40]
            note(f"Column {column.name!r} is read as text, for its many cells like {example!r}.")
    return None


def _are_dates_as_digits(cells: list[Any]) -> bool:
    """Whether every cell is a valid date, and some are written like 20240131."""
    if not any(isinstance(cell, str) and DATE_AS_DIGITS.fullmatch(cell) for cell in cells[:20]):
        return False
    texts = (str(cell).strip() for cell in cells)
    return all(t.lower() in PLACEHOLDERS or not math.isnan(parse_date(t).ymd) for t in texts)


def _are_digit_codes(cells: list[Any]) -> bool:
    texts = [cell for cell in cells if isinstance(cell, str)]
    return any(map(DIGIT_CODE.match, texts)) and not any(re.search(r"\d[.,]\d", t) for t in texts)


def _fits(parse: _Parse) -> bool:
    """Whether the unparsed cells are typing errors or placeholders, and not categories."""
    counts = np.bincount(parse.codes[parse.codes >= 0], minlength=len(parse.cells))
    n_parsed, n_unparsed = int(counts[parse.is_parsed].sum()), int(counts[~parse.is_parsed].sum())
    if parse.kind == "boolean":
        return n_parsed > 0 and n_unparsed == 0
    if n_unparsed <= 1:
        return n_parsed > 3 * n_unparsed
    if parse.is_parsed.sum() <= MAX_SCALE_LEVELS:  # Here a word that repeats is a level.
        return n_unparsed == len(parse.unparsed) <= MAX_UNPARSED_SHARE * n_parsed
    are_placeholders = len(parse.unparsed) <= 2 and not re.search(r"\d", "".join(parse.unparsed))
    return are_placeholders or n_unparsed <= MAX_UNPARSED_SHARE * (n_parsed + n_unparsed)


# Choosing the convention, and converting


def _choose_convention(
    parse: _Parse,
    source: Source,
    at_fit: str | None,
    changed: set[str | None],
    in_table: set[str | None],
) -> str | None:
    """Decide how to read cells such as 1,234 and 01/02/2024, in the order of docs/tables.md.

    `in_table` are the conventions that the table's columns show, and `changed` are those of them
    that differ from the fit.
    """
    if source.has_final_types and at_fit:
        return at_fit
    if parse.shown_convention or not parse.ambiguous:
        return parse.shown_convention
    example = parse.ambiguous[0]
    hints: list[set[str | None]] = [{source.decimal, source.dates}]
    if parse.possible_conventions:
        hints += [changed, {at_fit}, in_table]
        if parse.kind != "date":
            hints.append({_likely_decimal_mark(parse, source.separator)})
    for hint in hints:
        matching = hint.intersection(parse.possible_conventions or parse.values)
        if len(matching) != 1:
            continue
        if at_fit and at_fit not in matching:
            note(
                f"Column {parse.column.name!r} is written differently than at the fit, so "
                f"{example!r} is read with the {CONVENTIONS.get(str(*matching), 'decimal point')}."
            )
        return matching.pop()

    if parse.kind == "date":
        doubt, remedy = "start with the day or not", "Pass --dates dmy, --dates mdy or --dates ymd."
    else:
        doubt, remedy = "have a decimal mark or a thousands mark", "Pass --decimal . or --decimal ,"
    if source.row_numbers is None:
        remedy = f"Convert the column from text to {parse.kind}s."
    row = source.row_number(int(np.argmax(parse.codes == parse.cells.index(example))))
    raise ValueError(
        f"In column {parse.column.name!r}, {example!r} (row {row}) could {doubt}. {remedy}"
    )


def _likely_decimal_mark(parse: _Parse, separator: str | None) -> str | None:
    has_point = "." in parse.ambiguous[0]
    if has_point and separator in POINT_SEPARATORS:
        return "."
    # A program writes decimals to a fixed length or without trailing zeros, never 1,830 and 7.
    has_short_integer = any(re.fullmatch(r"[1-9]\d{0,2}", str(cell)) for cell in parse.cells)
    if has_short_integer and any(cell.endswith("0") for cell in parse.ambiguous):
        mark = "," if has_point else "."
        if mark != UNLIKELY_MARKS.get(separator):
            return mark
    return None


def _convert(
    parse: _Parse, convention: str | None, known: ColumnType | None, source: Source
) -> tuple[Column, ColumnType]:
    """Give each row its value under the convention, or under another where that does not apply."""
    values = np.full(len(parse.cells), np.nan)
    for name in sorted(parse.values, key=lambda name: name != convention):
        values = np.where(np.isnan(values), parse.values[name], values)
    if parse.unparsed and not (known and known.ignores_text):
        _check_unparsed(parse, known, source)

    kind, cells = parse.kind, parse.by_row(values, np.nan)
    if kind == "time" and not known:
        has_durations = any(isinstance(cell, timedelta | np.timedelta64) for cell in parse.cells)
        if has_durations or np.nanmin(values) < 0 or np.nanmax(values) >= SECONDS_PER_DAY:
            kind = "duration"
    if kind == "number" and not known:
        _note_limits(parse, values)
    if kind == "date":
        _note_doubtful_century(parse, values)
        cells = np.datetime64(0, "us") + _as_timedelta(cells)
    elif kind == "time":
        cells = _as_timedelta(cells % SECONDS_PER_DAY)
    elif kind == "duration":
        cells = _as_timedelta(cells)
    column_type = ColumnType(kind, convention, parse.unit, tuple(parse.unparsed[:20]))
    return Column(parse.column.name, cells, kind, time_zone=parse.time_zone), column_type


def _check_unparsed(parse: _Parse, known: ColumnType | None, source: Source) -> None:
    """Note the unparsed cells, or refuse the column if it has far more of them than at the fit."""
    column, what = parse.column, f"{parse.kind} in {parse.unit}" if parse.unit else parse.kind
    if known and not source.has_final_types:
        # A spreadsheet's errors, such as #DIV/0!, are no sign of a wrong column.
        is_expected = [str(c) in known.unparsed or str(c).startswith("#") for c in parse.cells]
        is_new = parse.by_row(~parse.is_parsed & ~np.array(is_expected), False)
        if is_new.sum() > MAX_UNPARSED_SHARE * len(is_new) + len(known.unparsed):
            first = int(is_new.argmax())
            raise ValueError(
                f"Column {column.name!r} held a {what} in each row of the fit, but row "
                f"{source.row_number(first)} has {str(column.cells[first])[:40]!r}. "
                "Write it that way, or leave it empty."
            )
    _note_unparsed(column, parse.by_row(~parse.is_parsed, False), what, source)


def _note_unparsed(column: Column, is_unparsed: np.ndarray, what: str, source: Source) -> None:
    first, name = int(is_unparsed.argmax()), column.name
    example = f"{str(column.cells[first])[:40]!r} in row {source.row_number(first)}"
    note_count(
        (what, name),
        int(is_unparsed.sum()),
        lambda n: (
            f"Column {name!r} has no {what} in {counted(n, 'cell')}, such as {example}. "
            "Such cells count as missing."
        ),
    )


def _note_limits(parse: _Parse, values: np.ndarray) -> None:
    parsed = np.flatnonzero(parse.is_parsed)
    index = next((k for k in parsed if str(parse.cells[k]).startswith(("<", ">"))), None)
    if index is not None:
        note(
            f"Column {parse.column.name!r} has values beyond a limit. Each is read as just beyond "
            f"it, so {parse.cells[index]!r} is {values[index]:g}."
        )


def _note_doubtful_century(parse: _Parse, seconds: np.ndarray) -> None:
    name, years = parse.column.name, _years(seconds)
    unusual = np.flatnonzero(parse.is_parsed & ((years < 1970) | (years >= 2030)))
    index = next((k for k in unusual if not re.search(r"\d{4}", str(parse.cells[k]))), None)
    if index is not None:
        message = (
            f"In column {name!r}, {parse.cells[index]!r} is taken to be in {years[index]}. "
            "If it is not, write years with four digits."
        )
        note_count(("century", name), 1, lambda _: message)
