"""Read the cells of a sheet in an Excel or OpenDocument workbook."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from elmwood.tabular.files.grid import Grid
from elmwood.tabular.notes import note
from elmwood.tabular.numbers import AMBIGUOUS_MARK

# A number that was typed as text, with a comma or a point whose meaning must be inferred.
NUMBER_AS_TEXT = re.compile(r"(?=.*(,\d|\d\.\d{3}))\D{0,5}\d[\d.,'’\s]{0,30}(\D.{0,8})?")


def read_sheet(path: Path, name: str | None) -> Grid:
    """Read the sheet `name`, or else the one visible sheet that is large enough for a table."""
    lists_merges = path.suffix.lower() != ".ods"  # Calamine cannot list merged cells there.
    sheet = _choose_sheet(path, name, lists_merges)
    assert sheet.start is not None
    records, (top, left) = sheet.to_python(), sheet.start
    merged = sheet.merged_cell_ranges if lists_merges else None
    for (first, column), (last, _) in merged or []:
        # A cell that is merged down a column shows its value in each of those rows.
        if 0 <= first - top < sheet.height and 0 <= column - left < sheet.width:
            for record in records[first - top : last - top + 1]:
                record[column - left] = records[first - top][column - left]
    texts = (cell for record in records for cell in record if isinstance(cell, str))
    has_text_numbers = any(map(NUMBER_AS_TEXT.fullmatch, texts))
    rows = ([_as_text(cell, has_text_numbers) for cell in record] for record in records)
    return replace(Grid.from_records(rows, top + 1), decimal=None if has_text_numbers else ".")


def _choose_sheet(path: Path, name: str | None, lists_merges: bool) -> CalamineSheet:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {name!r}, only {book.sheet_names}.")
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [name] if name else visible
        sheets = [book.get_sheet_by_name(each, load_merged_cells=lists_merges) for each in names]
    except CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}.") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ValueError(f"{path} is empty.")
    # A cover or a page of notes is far smaller than the table.
    largest = max(sheet.height * sheet.width for sheet in sheets)
    tables = [sheet for sheet in sheets if 5 * sheet.height * sheet.width > largest]
    if len(tables) > 1:
        choices = ", ".join(repr(sheet.name) for sheet in tables)
        raise ValueError(f"{path} has several tables: {choices}. Choose one with --sheet.")
    if len(sheets) > 1:
        note(f"Read the sheet {tables[0].name!r}, which is the largest. --sheet chooses another.")
    return tables[0]


def _as_text(cell: Any, has_text_numbers: bool) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # Among numbers typed as text, 1.234 could be over a thousand, but 1.2340 cannot.
        return f"{text}0" if has_text_numbers and AMBIGUOUS_MARK.match(text) else text
    if isinstance(cell, timedelta):
        minutes, milliseconds = divmod(round(abs(cell) / timedelta(milliseconds=1)), 60_000)
        text = f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000")
        return f"-{text}" if cell < timedelta(0) else text
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
