"""Read a table from a file, by its extension."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import polars as pl

from elmwood.io.tables.grids import read_sheet, read_text
from elmwood.io.tables.layout import split_header
from elmwood.io.tables.names import distinct_names, numbered
from elmwood.io.tables.notes import listed, note

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
UNREAD = {".bz2", ".gz", ".json", ".jsonl", ".npy", ".xz", ".zip"}
PARQUET = {".parquet", ".pq"}


@dataclass(frozen=True)
class FileOptions:
    """What a user says of a file. None leaves it to the file."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator takes one character, or 'tab'; got {separator!r}.")


@dataclass(frozen=True)
class Table:
    """Cells as the file has them: all text, unless its format has types."""

    frame: pl.DataFrame
    rows: pl.Series  # each row's number, for messages
    has_header: bool = True
    options: FileOptions = FileOptions()
    arrays: tuple[list[str], ...] = ()  # the columns that each array of an NPZ file gave

    @classmethod
    def of(cls, frame: pl.DataFrame, has_header: bool = True) -> "Table":
        return cls(frame, pl.int_range(1, frame.height + 1, eager=True), has_header)

    @property
    def filled_width(self) -> int:
        """The width without any empty columns at the right, as a closing separator leaves."""
        return max((k + 1 for k, column in enumerate(self.frame) if column.count()), default=0)


def read_table(path: Path, options: FileOptions, expected: Sequence[str] = ()) -> Table:
    """The table in a file. Names that are `expected` in its header help to find that."""
    suffix = path.suffix.lower()
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    if suffix in UNREAD:
        raise ValueError(
            f"{path} is a {suffix} file, which is not read. Unpack it, or save the table as CSV, "
            "TSV, Excel, Parquet or NPZ."
        )
    if suffix in PARQUET | {".npz"}:
        table = _read_arrays(path) if suffix == ".npz" else Table.of(_read_parquet(path))
        table = replace(table, options=options)
    else:
        table = _read_cells(path, options, expected)
    if table.frame.is_empty():
        raise ValueError(f"{path} has no rows of data.")
    return table


def _read_cells(path: Path, options: FileOptions, expected: Sequence[str]) -> Table:
    if path.suffix.lower() in WORKBOOKS:
        grid, decimal = read_sheet(path, options.sheet)
        options = replace(options, decimal=decimal or options.decimal)
    else:
        grid, separator = read_text(path, options.encoding, options.separator, expected)
        options = replace(options, separator=separator)
    if grid.cells.is_empty():
        raise ValueError(f"{path} is empty.")
    header, body = split_header(grid, expected, options.header_row)
    cells = body.cells
    cells.columns = numbered(cells.width) if header is None else distinct_names(header)
    if header is not None:
        if repeats := [repr(name) for name, n in Counter(filter(None, header)).items() if n > 1]:
            note(
                f"The header repeats {listed(repeats)}. The first keeps the name, the next is (2)."
            )
        pairs = zip(cells, header, strict=True)
        cells = pl.DataFrame([column for column, name in pairs if name or column.count()])
    return Table(cells, body.rows, header is not None, options)


def _read_parquet(path: Path) -> pl.DataFrame:
    try:
        with path.open("rb") as file:  # Given a name, Polars would expand wildcards and URLs.
            frame = pl.read_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path} is not a Parquet file that can be read: {error}") from None
    frame.columns = distinct_names(frame.columns)
    if nested := [
        n for n, dtype in frame.schema.items() if dtype.is_nested() or dtype == pl.Binary
    ]:
        note(f"Skipped the columns {nested}, whose cells are lists, records or bytes.")
    return frame.drop(pl.selectors.by_name(nested))


def _read_arrays(path: Path) -> Table:
    """A vector is a column with its own name, and the columns of a matrix X are X1, X2, …"""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: np.atleast_1d(archive[name]) for name in archive}
    except (BadZipFile, ZlibError, ValueError, EOFError) as error:
        raise ValueError(f"{path} is not an NPZ file of plain arrays: {error}.") from None
    n_rows = len(max(arrays.values(), key=np.size, default=()))
    columns, groups, skipped = list[tuple[str, np.ndarray]](), [], []
    for name, array in arrays.items():
        if len(array) != n_rows or array.dtype.kind not in "biufUSMm" or not array.size:
            skipped.append(name)
            continue
        array = array.astype(str) if array.dtype.kind == "S" else array
        array = array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "Mm" else array
        vectors = np.ascontiguousarray(array.reshape(n_rows, -1).T)
        names = [name] if len(vectors) == 1 else [f"{name}{k + 1}" for k in range(len(vectors))]
        columns += zip(names, vectors, strict=True)
        groups.append(names)
    if skipped:
        note(f"Skipped the arrays {', '.join(skipped)}, which are not {n_rows} rows of values.")
    names = distinct_names(name for name, _ in columns)
    series = [pl.Series(n, vector) for n, (_, vector) in zip(names, columns, strict=True)]
    return replace(Table.of(pl.DataFrame(series)), arrays=tuple(groups))
