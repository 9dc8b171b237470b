"""The rows of a file, or of one part of it, before their cells are parsed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

# For the size of a table, long text counts as one cell for each this many bytes.
CELL_BYTES = 32
# Each part of a file costs a little time for each column, so even long rows come this many at once.
MIN_PART_ROWS = 512


@dataclass(frozen=True)
class FileOptions:
    """What the user says about a file. Whatever is None is detected."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    dates: str | None = None


@dataclass(frozen=True)
class Table:
    """Named columns as the file has them: all text, unless its format has types."""

    frame: pl.DataFrame
    rows: pl.Series  # each row's number in the file, for messages
    has_header: bool = True
    options: FileOptions = FileOptions()  # with what was detected
    arrays: tuple[list[str], ...] = ()  # the columns that each array of an NPZ file gave
    unnamed: tuple[str, ...] = ()  # the columns with a blank in the header
    share_read: float = 1.0  # of the file, at the end of these rows
    # Whether a sample of the whole file has already decided how these rows are parsed.
    has_final_types: bool = False

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        return cls(frame, pl.int_range(1, frame.height + 1, eager=True))

    @staticmethod
    def concatenate(parts: Sequence["Table"]) -> "Table":
        frame, rows = pl.concat([p.frame for p in parts]), pl.concat([p.rows for p in parts])
        return replace(parts[-1], frame=frame, rows=rows)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], rows=self.rows[rows])

    @property
    def filled_width(self) -> int:
        """The width without any empty columns at the right, which a trailing separator leaves."""
        return max((k + 1 for k, column in enumerate(self.frame) if column.count()), default=0)

    @property
    def n_cells(self) -> float:
        return max(self.frame.height * self.frame.width, self.frame.estimated_size() / CELL_BYTES)

    def compact(self) -> Self:
        """Copy the rows. Otherwise a selection keeps all the text of its frame in memory."""
        return replace(self, frame=pl.read_ipc(self.frame.write_ipc(None).getvalue()))

    def trimmed(self) -> Self:
        """Drop the columns that have neither a name nor a value."""
        blank = [name for name in self.unnamed if not self.frame[name].count()]
        return replace(self, frame=self.frame.drop(blank), unnamed=())
