"""Write a table that is safe to open in a spreadsheet."""

import sys
from pathlib import Path

import polars as pl

from elmwood.io.atomic import replacing
from elmwood.io.tables.files import PARQUET, WORKBOOKS

FORMULA = r"(?s)^[=+\-@\t\r]."
NUMBER = r"^[-+][\d.,]+([eE][-+]?\d+)?%?$"


def require_writable_format(path: Path) -> None:
    if path.suffix.lower() in WORKBOOKS | {".npz", ".json", ".html", ".gz", ".zip", ".elm"}:
        raise ValueError(f"Cannot write {path}: name a .csv, .tsv or .parquet file.")


def write_table(frame: pl.DataFrame, path: Path | None) -> None:
    """As CSV, TSV or Parquet, by the extension. With no path, as CSV to standard output."""
    if path is None:
        sys.stdout.buffer.write(_escaped(frame).write_csv().encode())
        return
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() in PARQUET:
            frame.write_parquet(file)
        else:
            _escaped(frame).write_csv(
                file, separator="\t" if path.suffix.lower() == ".tsv" else ","
            )


def _escaped(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""

    def escape(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return cells
        text = cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)
        is_formula = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
        return ("'" + text).zip_with(is_formula, text)

    names = escape(pl.Series(frame.columns))
    return pl.DataFrame(dict(zip(names, map(escape, frame), strict=True)))
