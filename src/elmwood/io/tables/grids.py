"""The cells of a text file or a sheet, all as text, before anything is known of a header."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Self

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from elmwood.io.tables.names import header_ranks
from elmwood.io.tables.notes import counted, note
from elmwood.io.tables.spellings import MAYBE_THOUSANDS

# A tie goes to the first, since a comma may be a decimal one.
SEPARATORS = ("\t", ";", "|", ",", " ")
HEAD_ROWS = 200
BATCH_ROWS = 20_000
PADDING = " \t\n\0\x1a\u00a0\u200b\u3000\ufeff"
MARKED_NUMBER = re.compile(r"(?=.*(,\d|\d\.\d{3}))\D{0,5}\d[\d.,'’\s]{0,30}(\D.{0,8})?")


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # no row is empty; an empty cell is null
    rows: pl.Series  # each row's number in the file, from 1
    n_fields: pl.Series  # how many fields each row had

    @classmethod
    def of(cls, cells: pl.DataFrame, n_fields: list[int] | None = None, first_row: int = 1) -> Self:
        stripped = pl.all().str.strip_chars(PADDING)
        cells = cells.select(pl.when(stripped != "").then(stripped))
        rows = pl.int_range(first_row, first_row + cells.height, eager=True)
        counts = (
            pl.Series(n_fields) if n_fields else pl.repeat(cells.width, cells.height, eager=True)
        )
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        return cls(cells, rows, counts).where(filled)

    def where(self, kept: pl.Series) -> Self:
        return type(self)(*(part.filter(kept) for part in (self.cells, self.rows, self.n_fields)))  # type: ignore[arg-type]

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.cells[part], self.rows[part], self.n_fields[part])


def read_text(
    path: Path, encoding: str | None, separator: str | None, expected: Sequence[str]
) -> tuple[Grid, str]:
    """The cells of delimited text, and the separator between them."""
    text = _decoded(path, encoding)
    if declared := re.match(r'"?sep=(.)"?.*', text):  # Excel's hint
        text, separator = text[declared.end() :], separator or declared[1]
    if not text.strip(PADDING):
        raise ValueError(f"{path} is empty.")
    head = text[: text.find("\n", 2**18) + 1 or None]
    lines = head.removeprefix("# ").split("\n")[:HEAD_ROWS]  # NumPy writes this before a header.
    if separator is None:
        separator = max(SEPARATORS, key=lambda tried: _fitness(lines, tried, expected))
    if separator == " ":
        text = text.removeprefix("# ")
    lengths = set(map(len, _glimpse(lines, separator)))
    cells = _regular_cells(text, separator, *lengths) if len(lengths) == 1 else None
    grid = _grid(_records(text, separator, path)) if cells is None else Grid.of(cells)
    if '"' in text and len(grid.rows):
        _note_swallowed_rows(grid, text, separator)
    return grid, separator


def _note_swallowed_rows(grid: Grid, text: str, separator: str) -> None:
    """Two stray quotes, such as ditto marks, make one cell of the rows between them."""
    n_gaps = grid.cells.width - 1
    if n_gaps < 2 or text.count("\n") < grid.rows[-1] + text.endswith("\n"):
        return
    counts = (line[0].count(separator) for line in re.finditer(r".+", text))
    n_full = sum(count >= n_gaps for count in counts)
    n_empty = len(re.findall(rf"(?m)^[{re.escape(separator)} ]+$", text))
    if (n_lost := n_full - n_empty - len(grid.rows)) > 0:
        note(
            f"Quotation marks hold {counted(n_lost, 'line')} like a row inside other cells. "
            "If those are rows, remove the marks that open and close such a cell."
        )


def _decoded(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    try:
        return io.TextIOWrapper(
            io.BytesIO(content), encoding or json.detect_encoding(content)
        ).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path} is not {error.encoding.upper()} text (line {line}). Name its encoding, "
            "such as --encoding cp1252 for Western Windows. Other formats need their extension: "
            ".xlsx, .xls, .ods, .parquet or .npz."
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None


def _glimpse(lines: list[str], separator: str) -> list[list[str]]:
    records: list[list[str]] = []
    with suppress(csv.Error):
        records.extend(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return records


def _fitness(lines: list[str], separator: str, expected: Sequence[str]) -> tuple[float, ...]:
    """A separator should bring out the expected names, and then rows of one length."""
    records = _glimpse(lines, separator) or [[]]
    counts = Counter(map(len, records))
    # Spaces are everywhere, so they count only if nothing else does.
    n_names, length = max(header_ranks(records, () if separator == " " else expected))
    if n_names:
        return n_names, length > 1, counts[length]
    share = max((n for length, n in counts.items() if length > 1), default=0) / len(records)
    return 0, 0, 0.1 * (share > 0.9) if separator == " " else share


def _regular_cells(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """Polars is ten times as fast as `csv`, but takes only strict quoting and full rows."""
    if separator == " " or f'{separator} "' in text:
        return None
    schema = {str(place): pl.String for place in range(width)}
    try:
        cells = pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            schema=schema,
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None
    if width > 1 and cells[:, -1].has_nulls():
        quoted = cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
        n_rows = cells.select(pl.any_horizontal(pl.exclude("0").is_not_null()).sum()).item()
        if text.count(separator) - sum(quoted) < n_rows * (width - 1):
            return None
    return cells


def _records(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for record in reader:
            yield record
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path} has a stray quotation mark on line {start} or soon after ({error}). "
            'Put the whole cell in quotes, and write "" for each one inside it.'
        ) from None


def _grid(records: Iterable[list[str]], first_row: int = 1) -> Grid:
    records, batches, lengths = iter(records), [], list[int]()
    while batch := list(islice(records, BATCH_ROWS)):
        lengths += map(len, batch)
        width = max(1, *lengths[-len(batch) :])
        padded = [row if len(row) == width else row + [""] * (width - len(row)) for row in batch]
        schema = {str(place): pl.String for place in range(width)}
        batches.append(pl.DataFrame(padded, schema, orient="row"))
    return Grid.of(pl.concat(batches, how="diagonal"), lengths, first_row)


def read_sheet(path: Path, name: str | None) -> tuple[Grid, str | None]:
    """The cells of the sheet `name`, or of the one visible sheet that is large enough.

    Also the decimal mark, unless the sheet has numbers that were typed as text.
    """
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
    return _grid(rows, top + 1), None if is_mixed else "."


def _text_of(cell: Any, is_mixed: bool) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # Among numbers typed as text, 1.234 could be a thousand and more, but 1.2340 cannot.
        return text + "0" * bool(is_mixed and re.match(MAYBE_THOUSANDS, text))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
