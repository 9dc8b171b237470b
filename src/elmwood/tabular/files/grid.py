"""The cells of a text file or a sheet, all as text, before the header has been found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import polars as pl

# The separator and the header are detected from this many rows.
HEAD_ROWS = 200
# Python lists are converted to Polars this many rows at a time, to bound their memory.
RECORD_BATCH_ROWS = 20_000
PADDING = " \t\n\0\x1a\u00a0\u200b\u3000\ufeff"


@dataclass(frozen=True)
class Grid:
    """A whole file, or consecutive rows of it."""

    cells: pl.DataFrame  # An empty cell is null, and empty rows are left out.
    rows: pl.Series  # each row's number in the file, from 1
    n_fields: pl.Series  # how many fields each row had
    n_read: int  # the number of rows, with the empty ones
    share_read: float = 1.0  # of the file, at the end of these rows
    separator: str | None = None
    decimal: str | None = None  # if the format fixes the decimal mark
    quotes_text: bool = False  # whether the file starts with a quote, as R's files do

    @classmethod
    def from_cells(
        cls, cells: pl.DataFrame, n_fields: list[int] | None, first_row: int, is_padded: bool = True
    ) -> Self:
        if is_padded:
            cells = cells.select(pl.all().str.strip_chars(PADDING).replace("", None))
        rows = pl.int_range(first_row, first_row + cells.height, eager=True)
        counts = pl.Series(n_fields or np.full(cells.height, cells.width), dtype=pl.Int64)
        grid = cls(cells, rows, counts, cells.height)
        if not cells[:, 0].has_nulls():
            return grid
        return grid.filter(cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series())

    @classmethod
    def from_records(cls, records: Iterable[list[str]], first_row: int) -> Self:
        """Make a grid of rows that may differ in length."""
        records, batches, lengths = iter(records), [], list[int]()
        while batch := list(islice(records, RECORD_BATCH_ROWS)):
            lengths += map(len, batch)
            width = max(1, *lengths[-len(batch) :])
            full = [row if len(row) == width else row + [""] * (width - len(row)) for row in batch]
            batches.append(pl.DataFrame(full, text_schema(width), orient="row"))
        return cls.from_cells(pl.concat(batches, how="diagonal"), lengths, first_row)

    @classmethod
    def concatenate(cls, grids: Sequence["Grid"]) -> Self:
        return cls(
            pl.concat([grid.cells for grid in grids], how="diagonal"),
            pl.concat([grid.rows for grid in grids]),
            pl.concat([grid.n_fields for grid in grids]),
            sum(grid.n_read for grid in grids),
        )

    def filter(self, keep: pl.Series) -> Self:
        cells, rows, n_fields = self.cells, self.rows, self.n_fields
        return replace(
            self, cells=cells.filter(keep), rows=rows.filter(keep), n_fields=n_fields.filter(keep)
        )

    def __getitem__(self, part: slice) -> Self:
        return replace(
            self, cells=self.cells[part], rows=self.rows[part], n_fields=self.n_fields[part]
        )

    def widened(self, width: int) -> Self:
        """Add empty columns until there are `width`."""
        added = [pl.lit(None, pl.String).alias(str(k)) for k in range(self.cells.width, width)]
        return replace(self, cells=self.cells.with_columns(added)) if added else self


def text_schema(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}
