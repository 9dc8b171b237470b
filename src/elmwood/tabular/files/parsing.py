"""Apply the column typing to the rows of a file, which come and go as Polars frames."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from elmwood.tabular.column import Column
from elmwood.tabular.column_types import ColumnType, Source
from elmwood.tabular.conversion import POINT_SEPARATORS, parse_columns, without_infinity
from elmwood.tabular.dates import may_be_dates_as_digits
from elmwood.tabular.files.plain_numbers import parse_plain_numbers
from elmwood.tabular.files.table import Table

# NumPy has no type for these, or none that holds missing values.
AS_FLOATS = pl.Boolean, pl.Decimal, pl.Int128, pl.UInt128


def read_columns(
    table: Table, names: list[str], known: Mapping[str, ColumnType]
) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    """Return these columns with their cells parsed, and their types. See `parse_columns`."""
    series = {name: table.frame[name] for name in names}
    options = table.options
    source = Source(
        table.rows.to_numpy(),
        options.separator,
        options.decimal,
        options.dates,
        table.has_final_types,
    )
    marks = {options.decimal, *(column_type.convention for column_type in known.values())}
    plain = parse_plain_numbers(
        [cells for name, cells in series.items() if _may_be_plain_numbers(cells, known.get(name))],
        trusts_points=options.separator in POINT_SEPARATORS and "," not in marks,
    )
    conventions = {}
    for name, (values, convention) in plain.items():
        series[name], conventions[name] = values, convention
    columns = {
        name: replace(Column.from_series(name, cells), convention=conventions.get(name))
        for name, cells in series.items()
        if name not in known or known[name].kind not in {"text", "category"}
    }
    typed, types = parse_columns(list(columns.values()), known, source)
    for column in typed:
        column = without_infinity(column, source)
        is_converted = column is not columns[column.name] or series[column.name].dtype in AS_FLOATS
        if is_converted and column.kind not in {"text", "category"}:
            series[column.name] = _to_series(column)
    types = {name: types.get(name) or known[name] for name in names}
    for name, column_type in types.items():
        if column_type.kind == "text":
            series[name] = series[name].cast(pl.String).str.strip_chars()
        elif column_type.kind == "category":
            series[name] = series[name].cast(pl.String).cast(pl.Categorical)
    return pl.DataFrame(list(series.values())), types


def _may_be_plain_numbers(cells: pl.Series, known: ColumnType | None) -> bool:
    if cells.dtype != pl.String:
        return False
    if known:
        return known.kind == "number" and known.unit != "%"
    return not may_be_dates_as_digits(cells.head(20).to_list())


def _to_series(column: Column) -> pl.Series:
    cells = column.cells.astype("M8[us]") if column.kind == "date" else column.cells
    series = pl.Series(column.name, cells, nan_to_null=True)
    if column.time_zone:
        return series.dt.replace_time_zone("UTC")
    if column.kind == "time":
        return series.dt.total_nanoseconds().cast(pl.Time)
    return series.cast(pl.Float64) if series.dtype == pl.Boolean else series
