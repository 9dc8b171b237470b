"""The cells of a text file or a sheet, all as text, before anything is known of a header."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from elmwood.tabular.cells import AMBIGUOUS_MARK
from elmwood.tabular.notes import note

HEAD_ROWS = 200
BATCH_ROWS = 20_000
PADDING = " \t\n\0\x1a\u00a0\u200b\u3000\ufeff"
MARKED_NUMBER = re.compile(r"(?=.*(,\d|\d\.\d{3}))\D{0,5}\d[\d.,'’\s]{0,30}(\D.{0,8})?")


@dataclass(frozen=True)
class Grid:
    """A whole file, or a run of its rows."""

    cells: pl.DataFrame  # no row is empty; an empty cell is null
    rows: pl.Series  # each row's number in the file, from 1
    n_fields: pl.Series  # how many fields each row had
    n_read: int  # rows, with the empty ones
    share_read: float = 1.0  # of the file, at the end of these rows
    separator: str | None = None
    decimal: str | None = None  # if the format settles it
    quotes_text: bool = False

    @classmethod
    def of(
        cls, cells: pl.DataFrame, n_fields: list[int] | None, first_row: int, is_padded: bool = True
    ) -> Self:
        if is_padded:
            cells = cells.select(pl.all().str.strip_chars(PADDING).replace("", None))
        rows = pl.int_range(first_row, first_row + cells.height, eager=True)
        counts = pl.Series(n_fields or np.full(cells.height, cells.width), dtype=pl.Int64)
        grid = cls(cells, rows, counts, cells.height)
        if not cells[:, 0].has_nulls():
            return grid
        return grid.where(cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series())

    @classmethod
    def of_records(cls, records: Iterable[list[str]], first_row: int) -> Self:
        records, batches, lengths = iter(records), [], list[int]()
        while batch := list(islice(records, BATCH_ROWS)):
            lengths += map(len, batch)
            width = max(1, *lengths[-len(batch) :])
            full = [row if len(row) == width else row + [""] * (width - len(row)) for row in batch]
            schema = {str(place): pl.String for place in range(width)}
            batches.append(pl.DataFrame(full, schema, orient="row"))
        return cls.of(pl.concat(batches, how="diagonal"), lengths, first_row)

    @staticmethod
    def joined(grids: Sequence["Grid"]) -> "Grid":
        return Grid(
            pl.concat([grid.cells for grid in grids], how="diagonal"),
            pl.concat([grid.rows for grid in grids]),
            pl.concat([grid.n_fields for grid in grids]),
            sum(grid.n_read for grid in grids),
        )

    def where(self, kept: pl.Series) -> Self:
        cells, rows, n_fields = self.cells, self.rows, self.n_fields
        return replace(
            self, cells=cells.filter(kept), rows=rows.filter(kept), n_fields=n_fields.filter(kept)
        )

    def __getitem__(self, part: slice) -> Self:
        return replace(
            self, cells=self.cells[part], rows=self.rows[part], n_fields=self.n_fields[part]
        )

    def widened(self, width: int) -> Self:
        added = [pl.lit(None, pl.String).alias(str(k)) for k in range(self.cells.width, width)]
        return replace(self, cells=self.cells.with_columns(added)) if added else self


def read_sheet(path: Path, name: str | None) -> Grid:
    """The cells of the sheet `name`, or of the one visible sheet that is large enough."""
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {name!r}, only {book.sheet_names}.")
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        has_merges = path.suffix.lower() != ".ods"  # Calamine cannot list them there.
        sheets = [
            book.get_sheet_by_name(listed, load_merged_cells=has_merges)
            for listed in ([name] if name else visible)
        ]
    except CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}.") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ValueError(f"{path} is empty.")
    # A cover or a page of notes is far smaller than the table.
    largest = max(sheet.height * sheet.width for sheet in sheets)
    sheet, *rivals = [s for s in sheets if 5 * s.height * s.width > largest]
    if rivals:
        listed = ", ".join(repr(s.name) for s in [sheet, *rivals])
        raise ValueError(f"{path} has several tables: {listed}. Choose one with --sheet.")
    if len(sheets) > 1:
        note(f"Read the sheet {sheet.name!r}, which is the largest. --sheet chooses another.")
    assert sheet.start is not None
    records, (top, left) = sheet.to_python(), sheet.start
    for (first, column), (last, _) in (has_merges and sheet.merged_cell_ranges) or []:
        # A cell that is merged down a column shows its value in each of those rows.
        if 0 <= first - top < sheet.height and 0 <= column - left < sheet.width:
            for record in records[first - top : last - top + 1]:
                record[column - left] = records[first - top][column - left]
    texts = (cell for record in records for cell in record if isinstance(cell, str))
    is_mixed = any(map(MARKED_NUMBER.fullmatch, texts))
    rows = ([_text_of(cell, is_mixed) for cell in record] for record in records)
    # Numbers that were typed as text may have either mark.
    return replace(Grid.of_records(rows, top + 1), decimal=None if is_mixed else ".")


def _text_of(cell: Any, is_mixed: bool) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # Among numbers typed as text, 1.234 could be a thousand and more, but 1.2340 cannot.
        return text + "0" * bool(is_mixed and AMBIGUOUS_MARK.match(text))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
