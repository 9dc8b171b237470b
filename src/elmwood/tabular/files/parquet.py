"""Read a Parquet file, or a folder of them, in parts."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from elmwood.tabular.files.table import CELL_BYTES, MIN_PART_ROWS, Table
from elmwood.tabular.names import distinct_names
from elmwood.tabular.notes import note

PARQUET = {".parquet", ".pq"}
PARQUET_CELLS = 2**21  # in each part
# Each read decodes much of a row group, however few rows it asks for. So one read fetches up to
# this many parts, if their cells are that much smaller than `CELL_BYTES`.
MAX_PARTS_PER_READ = 8
# The column in which pandas or Dask stores an index that has no name.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# A pandas period is stored as a count of these units since 1970.
PERIOD_UNITS = {unit: unit for unit in ("Y", "M", "W", "D", "h", "s", "ms", "us", "ns")}
PERIOD_UNITS |= {"Q": "3M", "min": "m", "A": "Y", "H": "h", "T": "m", "S": "s"}
WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


def read_parquet(path: Path, expected: Sequence[str]) -> Iterator[Table]:
    """Yield the rows in parts. The index of a pandas frame is left out, unless it is `expected`."""
    is_pipe = not (path.is_file() or path.is_dir())
    try:
        scan = pl.scan_parquet(path.read_bytes()) if is_pipe else _scan(path)
        scan = _usable_columns(scan, expected)
        n_rows = scan.select(pl.len()).collect().item()
        start, size = 0, n_rows if is_pipe else MIN_PART_ROWS
        while (frame := scan.slice(start, size).collect()).height:
            n_cells = Table.from_frame(frame).n_cells
            part_rows = max(int(PARQUET_CELLS * frame.height / n_cells), MIN_PART_ROWS)
            for part in frame.iter_slices(size if is_pipe else part_rows):
                rows = pl.int_range(start + 1, start + part.height + 1, eager=True)
                start += part.height
                yield Table(part, rows, share_read=start / n_rows)
            n_parts = int(CELL_BYTES * n_cells / max(frame.estimated_size(), 1))
            size = part_rows * min(max(n_parts, 1), MAX_PARTS_PER_READ)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path} is not a Parquet file that can be read: {error}") from None


def _scan(path: Path) -> pl.LazyFrame:
    """Scan a file, or the files below a folder. A subfolder such as year=2024 gives a column."""
    path = path.absolute()  # Polars would take some relative names for URLs.
    if path.is_file():
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in PARQUET and file.is_file()
        # Spark keeps its own records under such names.
        if not any(name.startswith(("_", ".")) for name in file.relative_to(path).parts)
    ]
    if not files:
        raise ValueError(f"{path} is a folder with no Parquet file in it. Name a file.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))  # 2 before 10
    has_subfolders = any(file.parent != path for file in files)
    return pl.scan_parquet(files, glob=False, hive_partitioning=has_subfolders)


def _usable_columns(scan: pl.LazyFrame, expected: Sequence[str]) -> pl.LazyFrame:
    """Select the columns whose cells are single values, in types that Polars can compute with."""
    types = scan.collect_schema()
    columns, skipped = [], []
    for position, (name, dtype) in enumerate(
        zip(distinct_names(types), types.values(), strict=True)
    ):
        column = pl.nth(position)
        if isinstance(dtype, pl.Extension):
            column = column.ext.storage()
            if dtype.ext_name() == "pandas.period":
                column = _period_starts(
                    column, json.loads(dtype.ext_metadata() or "")["freq"], name
                )
            dtype = dtype.ext_storage()  # type: ignore[assignment]
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
            column = _with_offset_as_text(column, str(dtype.time_zone))
        if UNNAMED_INDEX.fullmatch(name) and not dtype.is_temporal() and name not in expected:
            note(f"Skipped the column {name!r}, which is the index of a pandas frame.")
        elif dtype.is_nested() or dtype == pl.Binary:
            skipped.append(name)
        else:
            columns.append(column.alias(name))
    if skipped:
        note(f"Skipped the columns {skipped}, whose cells are lists, records or bytes.")
    return scan.select(columns)


def _with_offset_as_text(times: pl.Expr, offset: str) -> pl.Expr:
    """Write times as ISO text, since Polars can do little else with a zone such as +05:30."""
    hours, minutes = offset.split(":")
    utc = times.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    local = utc + timedelta(hours=int(hours), minutes=int(offset[0] + minutes))
    return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{offset}")


def _period_starts(ordinals: pl.Expr, frequency: str, name: str) -> pl.Expr:
    """Convert pandas periods, of a frequency such as "M" or "W-SUN", to the dates they start on."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit not in PERIOD_UNITS:
        raise ValueError(f"Column {name!r} has periods of {frequency}. Convert them to dates.")

    def convert(counts: pl.Series) -> pl.Series:
        starts = counts.fill_null(0).to_numpy().astype(f"M8[{PERIOD_UNITS[unit]}]")
        if end in MONTHS:  # A fiscal year is named for the year in which it ends.
            starts = starts.astype("M8[M]") - np.timedelta64(11 - MONTHS.index(end), "M")
        elif end in WEEKDAYS:  # pandas' week 0 that ends on a Sunday starts on 22 December 1969.
            starts = starts + np.timedelta64(WEEKDAYS.index(end) - 10, "D")
        return pl.Series(starts.astype("M8[us]")).set(counts.is_null(), None)

    return ordinals.map_batches(convert, pl.Datetime("us"), is_elementwise=True)
