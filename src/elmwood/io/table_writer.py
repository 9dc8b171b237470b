"""Write a table in parts, so that it is safe to open in a spreadsheet."""

import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from elmwood.io.atomic import replacing
from elmwood.tabular.files.formats import WORKBOOKS
from elmwood.tabular.files.parquet import PARQUET

FORMULA = r"(?s)^[=+\-@\t\r]."
NUMBER = r"^[-+][\d.,]+([eE][-+]?\d+)?%?$"


def require_writable_format(path: Path) -> None:
    if path.suffix.lower() in WORKBOOKS | {".npz", ".json", ".html", ".gz", ".zip", ".elm"}:
        raise ValueError(f"Cannot write {path}: name a .csv, .tsv or .parquet file.")


def write_table(
    parts: Iterable[pl.DataFrame], path: Path | None, source: Path | None = None
) -> None:
    """Write CSV, TSV or Parquet, by the extension. With no path, write CSV to standard output.

    The file is no more readable than `source`.
    """
    if path is None:
        _write_text(parts, sys.stdout.buffer, ",")
        return
    with replacing(path, source) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() not in PARQUET:
            _write_text(parts, file, "\t" if path.suffix.lower() == ".tsv" else ",")
            return
        # Polars cannot append to Parquet, but it can join files without loading them.
        with TemporaryDirectory(".part", ".", temporary.parent) as folder:
            pieces = []
            for number, part in enumerate(parts):
                pieces.append(Path(folder, str(number)))
                part.write_parquet(pieces[-1], compression="lz4")
            pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(file)


def _write_text(parts: Iterable[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    for number, part in enumerate(parts):
        text = _escaped(part).write_csv(separator=separator, include_header=number == 0)
        file.write(text.encode())


def _escaped(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def escape(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return cells
        text = cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)
        is_formula = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
        return ("'" + text).zip_with(is_formula, text)

    names = escape(pl.Series(frame.columns))
    return pl.DataFrame(dict(zip(names, map(escape, frame), strict=True)))
