"""Infer the type of each column, and parse its cells. Files and frames both come through here.

The types are inferred once, at the fit. Later tables are parsed as those types.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from elmwood.tabular.cells import BOOLEAN_WORDS, PLACEHOLDERS
from elmwood.tabular.column import Column, keep_cells, spread_sample
from elmwood.tabular.dates import (
    ORDERS,
    SECONDS_PER_DAY,
    date_as_text,
    may_be_dates_as_digits,
    parse_dates,
    parse_durations,
)
from elmwood.tabular.notes import counted, note, note_count
from elmwood.tabular.numbers import CURRENCY, are_digit_codes, parse_numbers, plain_number
from elmwood.tabular.shapes import Shape, group_by_shape
from elmwood.tabular.time_zones import in_time_zone, infer_time_zone, zone_of_offsets

# Up to this share of a column may be typing errors or remarks, which count as missing.
MAX_UNPARSED_SHARE = 0.1
# A column with no more distinct numbers than this may be a scale, such as 1, 2, 3 and "4+".
MAX_SCALE_LEVELS = 12
# A later table may have this many more unparsed cells, if the fit had as many distinct ones.
MAX_EXCUSED_CELLS = 20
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
        parse, convention = parses[name], None
        if parse:
            convention = _choose_convention(parse, source, at_fit.get(name), changed, in_table)
            if convention is None and parse.is_ambiguous.any():
                _report_ambiguity(parse, known_type, source)
                parse = None
        if parse:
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


def _parse(column: Column, known: ColumnType | None, source: Source) -> _Parse | None:
    """Parse the column as its known or inferred kind. Return None if it can stay as it is."""
    if known is None:
        return _infer(column, source) if column.kind == "text" else None
    kinds = {column.kind, known.kind}
    if known.kind in {"text", "category"} or len(kinds) == 1 or kinds == {"number", "boolean"}:
        return None
    return _parse_as(known.kind, column, known, source)


def _parse_as(kind: str, column: Column, known: ColumnType | None, source: Source) -> _Parse:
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
    return _Parse(column, kind, *keep_cells(cells, codes, is_value), values, unit, zone)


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
        n_years_dmy, n_years_ymd = (len(np.unique(_years(s[~np.isnan(s)]))) for s in (dmy, ymd))
        if np.isnan(ymd).sum() > np.isnan(dmy).sum() or n_years_dmy < 3 * n_years_ymd:
            for shape in shapes:
                if TWO_DIGIT_PARTS.match(shape.text):
                    ymd[shape.indices] = np.nan
    # A cell without an offset gets that of the others, if they agree.
    offsets = np.unique(utc_offset[~np.isnan(utc_offset)])
    seconds -= np.nan_to_num(utc_offset, nan=offsets[0] if len(offsets) == 1 else 0)
    return dict(zip(ORDERS, seconds, strict=True)), zone_of_offsets(offsets)


def _as_timedelta(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("m8[us]")


def _years(seconds: np.ndarray) -> np.ndarray:
    return (np.datetime64(0, "us") + _as_timedelta(seconds)).astype("M8[Y]").astype(int) + 1970


# Inferring the kind


def _infer(column: Column, source: Source) -> _Parse | None:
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


def _fits(parse: _Parse) -> bool:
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
    that differ from the fit. Returns None if nothing settles it.
    """
    if source.has_final_types and at_fit:
        return at_fit
    if parse.shown_convention or not parse.is_ambiguous.any():
        return parse.shown_convention
    example = parse.cells[parse.is_ambiguous.argmax()]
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
    return None


def _report_ambiguity(parse: _Parse, known: ColumnType | None, source: Source) -> None:
    """Refuse the column. In a frame, values that recur can be left as categories instead."""
    column, first = parse.column, int(parse.by_row(parse.is_ambiguous, False).argmax())
    if parse.kind == "date":
        doubt, option = "start with the day or not", "--dates dmy, --dates mdy or --dates ymd."
        conversion = 'pd.to_datetime(column, format="%d/%m/%Y")'
    else:
        doubt, option = "have a decimal mark or a thousands mark", "--decimal . or --decimal ,"
        conversion = 'column.str.replace(",", "").astype(float)'
    example = f"{str(column.cells[first])!r} (row {source.row_number(first)})"
    problem = f"In column {column.name!r}, {example} could {doubt}."
    if source.row_numbers is not None:
        raise ValueError(f"{problem} Pass {option}")
    remedy = f"Convert the column to {parse.kind}s first, as with {conversion}."
    if known or column.is_mostly_unique:
        raise ValueError(f"{problem} {remedy}")
    note(f"{problem} So its values are read as categories, which have no order. {remedy}")


def _likely_decimal_mark(parse: _Parse, separator: str | None) -> str | None:
    ambiguous = [cell.strip() for cell in parse.cells[parse.is_ambiguous]]
    has_point = "." in ambiguous[0]
    if has_point and separator in POINT_SEPARATORS:
        return "."
    # A program writes decimals to a fixed length or without trailing zeros, never 1,830 and 7.
    has_short_integer = any(
        re.fullmatch(r"[1-9]\d{0,2}", str(cell).strip()) for cell in parse.cells
    )
    if has_short_integer and any(cell.endswith("0") for cell in ambiguous):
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
    n_unparsed = min(len(parse.unparsed), MAX_EXCUSED_CELLS)
    is_scale = parse.is_parsed.sum() <= MAX_SCALE_LEVELS
    ignores_limits = bool(is_scale) and any(cell[0] in "<>≤≥" for cell in parse.unparsed)
    column_type = ColumnType(kind, convention, parse.unit, n_unparsed, ignores_limits)
    return Column(parse.column.name, cells, kind, time_zone=parse.time_zone), column_type


def _check_unparsed(parse: _Parse, known: ColumnType | None, source: Source) -> None:
    """Note the unparsed cells, or refuse the column if it has far more of them than at the fit."""
    column, what = parse.column, f"{parse.kind} in {parse.unit}" if parse.unit else parse.kind
    if known and not source.has_final_types:
        # A spreadsheet's errors, such as #DIV/0!, are no sign of a wrong column. Nor are as many
        # distinct words as the fit had, since they may be the same ones.
        is_error = np.array([cell.startswith("#") for cell in parse.unparsed])
        unexpected = np.flatnonzero(~parse.is_parsed)[~is_error]
        unexpected = unexpected[np.argsort(-parse.counts[unexpected], kind="stable")]
        is_new = np.isin(parse.codes, unexpected[known.n_unparsed :])
        if is_new.sum() > MAX_UNPARSED_SHARE * len(is_new) + known.n_unparsed:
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
    limits = (k for k, cell in enumerate(parse.cells) if str(cell).startswith(("<", ">")))
    index = next((k for k in limits if parse.is_parsed[k]), None)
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
