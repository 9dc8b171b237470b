"""Split delimited text, such as CSV, into cells, one block of whole rows at a time."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from statistics import mode

import polars as pl

from elmwood.tabular.files.grid import HEAD_ROWS, PADDING, Grid, text_schema
from elmwood.tabular.files.layout import header_ranks
from elmwood.tabular.files.table import MIN_PART_ROWS
from elmwood.tabular.notes import counted, note_count

# A tie goes to the first, since a comma may be a decimal one.
SEPARATORS = ("\t", ";", "|", ",", " ")
HEAD_CHARACTERS = 2**18
BLOCK_CHARACTERS = 2**23
# A block that Polars cannot parse is cut into this many pieces, most of which it can.
RETRY_PIECES = 32


def read_text(
    path: Path, encoding: str | None, separator: str | None, expected: Sequence[str]
) -> Iterator[Grid]:
    """Yield a grid for each block. The last is never short, so a footer has rows above it."""
    blocks = _decoded_blocks(path, encoding)
    text, share = next(blocks)
    if declared := re.match(r'"?sep=(.)"?.*', text):  # Excel's hint
        text, separator = text[declared.end() :], separator or declared[1]
    head = text[: text.find("\n", HEAD_CHARACTERS) + 1 or None]
    lines = head.removeprefix("# ").split("\n")[:HEAD_ROWS]  # NumPy writes this before a header.
    if separator is None:
        separator = max(SEPARATORS, key=lambda tried: _separator_score(lines, tried, expected))
    if separator == " ":
        text = text.removeprefix("# ")
    lengths = [*map(len, _split_lines(lines, separator))]
    parser = BlockParser(path, separator, mode(lengths or [1]))
    quotes_text = text.startswith('"')
    for grid, read in parser.grids(chain([(text, share)], blocks)):
        yield replace(grid, share_read=read, separator=separator, quotes_text=quotes_text)


def _decoded_blocks(path: Path, encoding: str | None) -> Iterator[tuple[str, float]]:
    """Yield blocks of text, each with the share of the file read so far. A pipe gives one."""
    n_bytes, n_lines = path.stat().st_size if path.is_file() else 0, 0
    with path.open("rb") as raw:
        try:
            file = io.TextIOWrapper(raw, encoding or json.detect_encoding(raw.peek(4)[:4]))
        except LookupError:
            raise ValueError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None

        def read(size: int) -> str:
            nonlocal n_lines
            try:
                text = file.read(size)
            except UnicodeDecodeError as error:
                line = n_lines + error.object.count(b"\n", 0, error.start) + 1
                raise ValueError(
                    f"{path} is not {error.encoding.upper()} text (line {line}). Name its "
                    "encoding, such as --encoding cp1252 for Western Windows. Other formats need "
                    "their extension: .xlsx, .xls, .ods, .parquet or .npz."
                ) from None
            n_lines += text.count("\n")
            return text

        with file:
            text = read(BLOCK_CHARACTERS if n_bytes else -1)
            size = max(BLOCK_CHARACTERS, MIN_PART_ROWS * len(text) // (n_lines + 1))
            text += read(max(0, size - len(text)))
            while n_bytes and n_bytes - raw.tell() > size / 2:
                yield text, raw.tell() / n_bytes
                text = read(size)
            yield text + read(-1), 1.0


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    records: list[list[str]] = []
    with suppress(csv.Error):
        records.extend(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return records


def _separator_score(
    lines: list[str], separator: str, expected: Sequence[str]
) -> tuple[float, ...]:
    """Rank a separator by the expected names that it reveals, and then by rows of equal length."""
    records = _split_lines(lines, separator) or [[]]
    counts = Counter(map(len, records))
    # Spaces are everywhere, so they count only if nothing else does.
    n_names, length = max(header_ranks(records, () if separator == " " else expected))
    if n_names:
        return n_names, length > 1, counts[length]
    if len(records[0]) > 1 and counts[len(records[0]) + 1] == len(records) - 1:
        counts[len(records[0]) + 1] += 1  # R gives its row names no name.
    share = max((n for length, n in counts.items() if length > 1), default=0) / len(records)
    if separator == " ":
        share = 0.1 if share > 0.9 else 0
    return 0, 0, share


@dataclass
class BlockParser:
    """Cuts blocks of text between rows, and parses them."""

    path: Path
    separator: str
    width: int  # of most rows
    # How much of the file is parsed. A row has several lines if a quoted cell has.
    n_rows: int = 0
    n_lines: int = 0

    def grids(self, blocks: Iterator[tuple[str, float]]) -> Iterator[tuple[Grid, float]]:
        rest = ""
        for block, share in blocks:
            text = rest + block
            end = len(text) if share == 1 else self._end_of_rows(text)
            text, rest = text[:end], text[end:]
            if text:
                yield Grid.concatenate([*self._parse(text, RETRY_PIECES)]), share

    def _end_of_rows(self, text: str) -> int:
        """Return where the last whole row ends, in text that starts with a row."""
        if (quote := text.rfind('"')) < 0:
            return text.rfind("\n") + 1
        sep = re.escape(self.separator)
        # Whatever came before, no cell is open after such a quote, so the search starts there.
        closed = re.compile(rf'[^{sep}\n" ]"[{sep}\n]')
        stop = text.rfind("\n", 0, quote)
        start = max((m.end() for m in closed.finditer(text, max(0, stop - 2**14), stop)), default=0)
        cell = rf'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^{sep}\n]*+'
        rows = re.compile(rf'(?:[^"\n]*+\n|(?:{cell}{sep})*+{cell}\n)*+').match(text, start)
        assert rows
        if rows.end() > start:
            return rows.end()
        if start:
            return self._end_of_rows(text[:stop]) if text[start - 1] != "\n" else start
        # A quote that stays open for longer than any cell is left to the parser, which names it.
        return len(text) if len(text) > csv.field_size_limit() and "\n" in text else 0

    def _parse(self, text: str, n_pieces: int) -> Iterator[Grid]:
        """Polars is ten times as fast as `csv`, which gets only the irregular pieces."""
        n_lines = text.count("\n")
        if (cells := _parse_with_polars(text, self.separator, self.width)) is not None:
            grid = Grid.from_cells(cells, None, self.n_rows + 1, _is_padded(text, self.separator))
        elif n_pieces > 1 and len(text) > HEAD_CHARACTERS:
            start, size = 0, len(text) // n_pieces + 1
            for stop in range(size, len(text) + size, size):
                end = stop if stop >= len(text) else start + self._end_of_rows(text[start:stop])
                if end > start:
                    yield from self._parse(text[start:end], 1)
                start = end
            return
        else:
            grid = Grid.from_records(self._records(text), self.n_rows + 1)
        has_multiline_cells = n_lines > grid.n_read or (n_lines == grid.n_read and text[-1] != "\n")
        if '"' in text and has_multiline_cells:
            _note_swallowed_rows(grid, text, self.separator)
        self.n_rows, self.n_lines = self.n_rows + grid.n_read, self.n_lines + n_lines
        yield grid

    def _records(self, text: str) -> Iterator[list[str]]:
        lines = (line[0] for line in re.finditer(r".*\n|.+", text))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        start = 1
        try:
            for record in reader:
                yield record
                start = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"{self.path} has a stray quotation mark on line {self.n_lines + start} or soon "
                f'after ({error}). Put the whole cell in quotes, and write "" for each one in it.'
            ) from None


def _contains_any(text: str, parts: list[str]) -> bool:
    """Search for all the parts at once, which Polars does faster than Python."""
    return bool(pl.Series([text]).str.contains("|".join(map(pl.escape_regex, parts)))[0])


def _is_padded(text: str, separator: str) -> bool:
    """Whether any cell may start or end with padding, or be an empty pair of quotes."""
    if '"' in text or text[0] == " " or text[-1] == " ":
        return True
    if any(mark in text for mark in set(PADDING) - {separator, " ", "\n"}):
        return True
    pairs = [*map("".join, product([separator, "\n"], " "))]
    return " " in text and _contains_any(text, pairs + [pair[::-1] for pair in pairs])


def _parse_with_polars(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """Return the cells, or None unless the quoting is strict and every row has all fields."""
    if text.startswith(("x^", "x\1")):  # Polars would take it for zlib's signature.
        return None
    if '"' in text and _contains_any(text, [f'{separator} "']):
        return None
    if separator == " " and (text[0] == " " or _contains_any(text, ["  ", "\n "])):
        return None
    try:
        cells = pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            schema=text_schema(width),
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None
    if width > 1 and cells[:, -1].has_nulls():
        # Polars pads short rows silently. Counting the separators shows whether there were any.
        n_separators = text.count(separator)
        if '"' in text:
            n_separators -= sum(
                cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
            )
        n_rows = cells.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
        if n_rows < cells.height:
            n_separators -= sum(
                map(len, re.findall(rf"\n({re.escape(separator)}+)(?=\n)", f"\n{text}\n"))
            )
        if n_separators < n_rows * (width - 1):
            return None
    return cells


def _note_swallowed_rows(grid: Grid, text: str, separator: str) -> None:
    """Two stray quotes, such as ditto marks, make one cell of the rows between them."""
    if (n_separators := grid.cells.width - 1) < 2:
        return
    n_full = sum(line.count(separator) >= n_separators for line in text.split("\n"))
    n_empty = len(re.findall(rf"(?m)^[{re.escape(separator)} ]+$", text))
    note_count(
        "swallowed",
        max(0, n_full - n_empty - len(grid.rows)),
        lambda n: (
            f"Quotation marks hold {counted(n, 'line')} like a row inside other cells. "
            "If those are rows, remove the marks that open and close such a cell."
        ),
    )
