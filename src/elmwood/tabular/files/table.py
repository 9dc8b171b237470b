"""The cells of a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

CELL_BYTES = 32


@dataclass(frozen=True)
class FileOptions:
    """What a user says of a file. None leaves it to the file."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    dates: str | None = None


@dataclass(frozen=True)
class Table:
    """Cells as the file has them: all text, unless its format has types."""

    frame: pl.DataFrame
    rows: pl.Series  # each row's number, for messages
    has_header: bool = True
    options: FileOptions = FileOptions()
    arrays: tuple[list[str], ...] = ()  # the columns that each array of an NPZ file gave
    unnamed: tuple[str, ...] = ()  # the columns with a blank in the header
    share_read: float = 1.0  # of the file, at the end of these rows
    # Whether a survey of the whole file has settled how these rows are read.
    has_final_types: bool = False

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, has_header: bool = True) -> "Table":
        return cls(frame, pl.int_range(1, frame.height + 1, eager=True), has_header)

    @property
    def filled_width(self) -> int:
        """The width without any empty columns at the right, as a closing separator leaves."""
        return max((k + 1 for k, column in enumerate(self.frame) if column.count()), default=0)

    def __getitem__(self, rows: slice | np.ndarray) -> "Table":
        return replace(self, frame=self.frame[rows], rows=self.rows[rows])

    @staticmethod
    def joined(parts: Sequence["Table"]) -> "Table":
        frame, rows = pl.concat([p.frame for p in parts]), pl.concat([p.rows for p in parts])
        return replace(parts[-1], frame=frame, rows=rows)

    @property
    def n_cells(self) -> float:
        """Long text counts as several."""
        return max(self.frame.height * self.frame.width, self.frame.estimated_size() / CELL_BYTES)

    def detached(self) -> "Table":
        """Text that was picked from a frame keeps all the text of that frame in memory."""
        return replace(self, frame=pl.read_ipc(self.frame.write_ipc(None).getvalue()))

    def trimmed(self) -> "Table":
        """Without the columns that have neither a name nor a value."""
        blank = [name for name in self.unnamed if not self.frame[name].count()]
        return replace(self, frame=self.frame.drop(blank), unnamed=())
