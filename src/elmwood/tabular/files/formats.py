"""Read a table from a file, in the format that its extension names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import polars as pl

from elmwood.tabular.files.delimited import read_text
from elmwood.tabular.files.grid import Grid
from elmwood.tabular.files.layout import find_table
from elmwood.tabular.files.parquet import PARQUET, read_parquet
from elmwood.tabular.files.table import FileOptions, Table
from elmwood.tabular.files.workbook import read_sheet
from elmwood.tabular.names import distinct_names, numbered
from elmwood.tabular.notes import listed, note

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
UNSUPPORTED = {".bz2", ".gz", ".json", ".jsonl", ".npy", ".xz", ".zip"}


def read_parts(path: Path, options: FileOptions, expected: Sequence[str]) -> Iterator[Table]:
    """Yield the rows in parts with the same columns. A workbook, an NPZ file or a pipe gives one.

    The `expected` column names help to find the header.
    """
    suffix = path.suffix.lower()
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    if suffix in UNSUPPORTED:
        raise ValueError(
            f"{path} is a {suffix} file, which is not read. Unpack it, or save the table as CSV, "
            "TSV, Excel, Parquet or NPZ."
        )
    parts: Iterable[Table]
    if suffix in PARQUET or path.is_dir():
        parts = (replace(part, options=options) for part in read_parquet(path, expected))
    elif suffix == ".npz":
        parts = [replace(_read_npz(path), options=options)]
    else:
        parts = _read_cells(path, options, expected)
    has_rows = False
    for part in parts:
        if not part.frame.is_empty():
            has_rows = True
            yield part
    if not has_rows:
        raise ValueError(f"{path} has no rows of data.")


def _read_cells(path: Path, options: FileOptions, expected: Sequence[str]) -> Iterator[Table]:
    """Read a workbook or delimited text, in which the table must first be found."""

    def read() -> Iterable[Grid]:
        if path.suffix.lower() in WORKBOOKS:
            return [read_sheet(path, options.sheet)]
        return read_text(path, options.encoding, options.separator, expected)

    names: list[str] = []
    for header, body in find_table(read, expected, options.header_row):
        if not names:
            names = distinct_names(header) if header else numbered(body.cells.width)
            unnamed = tuple(n for n, cell in zip(names, header or names, strict=True) if not cell)
            _note_repeated_names(header or ())
        cells = body.cells.clone()
        cells.columns = names
        found = replace(options, separator=body.separator, decimal=body.decimal or options.decimal)
        yield Table(cells, body.rows, bool(header), found, (), unnamed, body.share_read)
    if not names:
        raise ValueError(f"{path} is empty.")


def _note_repeated_names(header: Sequence[str | None]) -> None:
    if repeats := [repr(name) for name, n in Counter(filter(None, header)).items() if n > 1]:
        note(f"The header repeats {listed(repeats)}. The first keeps the name, the next is (2).")


def _read_npz(path: Path) -> Table:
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
        if array.dtype.kind == "S":
            array = array.astype(str)
        elif array.dtype.kind in "Mm":
            array = array.astype(f"{array.dtype.kind}8[us]")
        vectors = np.ascontiguousarray(array.reshape(n_rows, -1).T)
        names = [name] if len(vectors) == 1 else [f"{name}{k + 1}" for k in range(len(vectors))]
        columns += zip(names, vectors, strict=True)
        groups.append(names)
    if skipped:
        note(f"Skipped the arrays {', '.join(skipped)}, which are not {n_rows} rows of values.")
    names = distinct_names(name for name, _ in columns)
    series = [pl.Series(n, vector) for n, (_, vector) in zip(names, columns, strict=True)]
    return replace(Table.from_frame(pl.DataFrame(series)), arrays=tuple(groups))
