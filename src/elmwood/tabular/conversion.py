"""Convert columns to their types, and settle ambiguous cells. Files and frames both come here.

The types are inferred once, at the fit. Later tables are parsed as those types.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from elmwood.tabular.column import Column
from elmwood.tabular.column_types import (
    CONVENTIONS,
    FRAME,
    MAX_SCALE_LEVELS,
    MAX_UNPARSED_SHARE,
    ColumnType,
    Parse,
    Source,
    as_timedelta,
    parse_cells,
    years_of,
)
from elmwood.tabular.dates import SECONDS_PER_DAY
from elmwood.tabular.notes import counted, note, note_count
from elmwood.tabular.time_zones import in_time_zone, infer_time_zone

# A later table may have this many more unparsed cells, if the fit had as many distinct ones.
MAX_EXCUSED_CELLS = 20
# With these separators between fields, 1.234 has a decimal point unless the file shows otherwise.
POINT_SEPARATORS = {",", " ", None}
# The decimal mark that seldom goes with each separator.
UNLIKELY_MARKS: dict[str | None, str] = {";": ".", ",": ","}


def parse_columns(
    columns: Sequence[Column], known: Mapping[str, ColumnType], source: Source = FRAME
) -> tuple[list[Column], dict[str, ColumnType]]:
    """Return the columns with their cells parsed, and their types.

    A column whose type is `known` is parsed as that type. The types of the others are inferred.
    """
    parses = {
        column.name: parse_cells(column, known.get(column.name), source) for column in columns
    }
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


# Choosing the convention, and converting


def _choose_convention(
    parse: Parse,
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


def _report_ambiguity(parse: Parse, known: ColumnType | None, source: Source) -> None:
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


def _likely_decimal_mark(parse: Parse, separator: str | None) -> str | None:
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
    parse: Parse, convention: str | None, known: ColumnType | None, source: Source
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
        cells = np.datetime64(0, "us") + as_timedelta(cells)
    elif kind == "time":
        cells = as_timedelta(cells % SECONDS_PER_DAY)
    elif kind == "duration":
        cells = as_timedelta(cells)
    n_unparsed = min(len(parse.unparsed), MAX_EXCUSED_CELLS)
    is_scale = parse.is_parsed.sum() <= MAX_SCALE_LEVELS
    ignores_limits = bool(is_scale) and any(cell[0] in "<>≤≥" for cell in parse.unparsed)
    column_type = ColumnType(kind, convention, parse.unit, n_unparsed, ignores_limits)
    return Column(parse.column.name, cells, kind, time_zone=parse.time_zone), column_type


def _check_unparsed(parse: Parse, known: ColumnType | None, source: Source) -> None:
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


def _note_limits(parse: Parse, values: np.ndarray) -> None:
    limits = (k for k, cell in enumerate(parse.cells) if str(cell).startswith(("<", ">")))
    index = next((k for k in limits if parse.is_parsed[k]), None)
    if index is not None:
        note(
            f"Column {parse.column.name!r} has values beyond a limit. Each is read as just beyond "
            f"it, so {parse.cells[index]!r} is {values[index]:g}."
        )


def _note_doubtful_century(parse: Parse, seconds: np.ndarray) -> None:
    name, years = parse.column.name, years_of(seconds)
    unusual = np.flatnonzero(parse.is_parsed & ((years < 1970) | (years >= 2030)))
    index = next((k for k in unusual if not re.search(r"\d{4}", str(parse.cells[k]))), None)
    if index is not None:
        message = (
            f"In column {name!r}, {parse.cells[index]!r} is taken to be in {years[index]}. "
            "If it is not, write years with four digits."
        )
        note_count(("century", name), 1, lambda _: message)
