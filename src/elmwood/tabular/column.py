"""One column of a file, a frame or an array, held in NumPy."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from elmwood.tabular.cells import category_key, is_missing
from elmwood.tabular.shapes import factorize

KIND_OF_DTYPE = {"b": "boolean", "M": "date", "m": "duration"} | dict.fromkeys("iuf", "number")
# With fewer rows, any column may happen to have no repeated value.
MIN_IDENTIFIER_ROWS = 12
# Identifiers and free text have a value of their own in more than this share of the rows.
MIN_UNIQUE_SHARE = 0.8
# Two characters of a script that has no spaces, such as Thai, Japanese or Chinese, or of an Indian
# script, whose vowel signs would split its words.
UNSPACED_BIGRAM = re.compile(
    r"(?=([\u0900-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2}))"
)
IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid)|id[\W_].*|index|row([\W_]?(number|no|id|names))?|unnamed: 0|#|)"
    r"|.*[a-z](Id|ID)"
)

Factors = tuple[np.ndarray, np.ndarray]  # some distinct cells, and each row's index among them


@dataclass(frozen=True)
class Column:
    """The cells of a column, and what they are known to be.

    `kind` is one of those of `ColumnType`. Strings and other Python objects are "text" until
    `parse_columns` has made something else of them.
    """

    name: str
    cells: np.ndarray
    kind: str = "text"
    convention: str | None = None  # as in `ColumnType`, if a file reader has parsed the cells
    time_zone: str | None = None  # of dates that had one. Their cells are then in UTC.
    known_factors: Factors | None = None  # `factors`, if the frame's library has found them

    @classmethod
    def from_array(cls, name: str, cells: np.ndarray) -> Self:
        return cls(name, cells, KIND_OF_DTYPE.get(cells.dtype.kind, "text"))

    @classmethod
    def from_series(cls, name: str, native: Any) -> Self:
        """Convert a series of pandas, Polars or any other library that Narwhals knows."""
        series = nw.from_native(native, series_only=True)
        dtype = series.dtype
        if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
            kind = "text" if dtype == nw.String else "category"
            if series.implementation.is_polars():
                cells, codes = _factorize_polars(series.cast(nw.String))
                return cls(name, cells[codes], kind, known_factors=(cells, codes))
            return cls(name, series.to_numpy(), kind)
        if isinstance(dtype, nw.Datetime):
            return cls(name, series.to_numpy(), "date", time_zone=dtype.time_zone)  # in UTC
        if isinstance(dtype, nw.Decimal | nw.Int128 | nw.UInt128):  # NumPy has no such types.
            series = series.cast(nw.Float64)
        return cls.from_array(name, series.to_numpy())

    def to_numbers(self) -> np.ndarray:
        """Return a number for each row, or NaN. Times are in seconds, and dates count from 1970."""
        if self.kind in {"number", "boolean"}:
            return self.cells
        elapsed = self.cells - np.datetime64(0, "s") if self.kind == "date" else self.cells
        return elapsed / np.timedelta64(1, "s")

    @cached_property
    def factors(self) -> Factors:
        """All the distinct cells, and each row's index among them."""
        if self.known_factors:
            return self.known_factors
        if self.cells.dtype.kind in KIND_OF_DTYPE:
            return np.unique(self.cells, return_inverse=True)
        try:
            cells, codes = factorize(self.cells.tolist())
        except TypeError as error:
            raise TypeError(
                f"Column {self.name!r} holds collections ({error}). Each cell of the argument "
                "must be a string, a number, a date or missing: split the column or drop it."
            ) from error
        return np.fromiter(cells, object), codes

    @cached_property
    def distinct(self) -> Factors:
        """The distinct cells that are not missing, and each row's index among them, or −1."""
        cells, codes = self.factors
        return keep_cells(cells, codes, np.array([not is_missing(cell) for cell in cells], bool))

    @cached_property
    def categories(self) -> tuple[list[str], np.ndarray]:
        """Like `distinct`, but sorted, and with the spellings of one category merged."""
        cells, codes = self.distinct
        keys = [category_key(cell) for cell in cells]
        indices = {key: index for index, key in enumerate(sorted(set(keys)))}
        return list(indices), np.array([*map(indices.get, keys), -1])[codes]

    @cached_property
    def is_categorical(self) -> bool:
        """Whether the cells are names. Whole numbers are, in a column such as "store_id"."""
        if self.kind == "number" and IDENTIFIER_NAME.fullmatch(self.name.strip()):
            return np.array_equal(self.cells, self.cells.round(), equal_nan=True)
        return self.kind in {"text", "category"}

    @cached_property
    def is_mostly_unique(self) -> bool:
        """Whether most rows have a value of their own, as identifiers and free text do."""
        codes = self.distinct[1]
        counts = np.bincount(codes[codes >= 0])
        n_present, n_unique = counts.sum(), np.count_nonzero(counts == 1)
        return bool(n_present >= MIN_IDENTIFIER_ROWS and n_unique > MIN_UNIQUE_SHARE * n_present)

    @property
    def is_identifier(self) -> bool:
        """Whether the cells are mostly unique names. Free text differs in having several words."""
        if not (self.is_categorical and self.is_mostly_unique):
            return False
        sample = [str(cell).strip() for cell in spread_sample(self.distinct[0], 1000)]
        n_texts = sum(bool(" " in cell or UNSPACED_BIGRAM.search(cell)) for cell in sample)
        return 2 * n_texts < len(sample)


def _factorize_polars(text: nw.Series[Any]) -> Factors:
    """Make no Python string for each row, and avoid the thread pool, which hangs after a fork."""
    cells = text.unique(maintain_order=True).drop_nulls().to_native()
    enum = nw.get_native_namespace(text).Enum(cells)
    codes = text.to_native().cast(enum).to_physical().to_numpy()
    return np.append(cells.to_numpy(), [None]), np.nan_to_num(codes, nan=len(cells)).astype(np.intp)


def keep_cells(cells: np.ndarray, codes: np.ndarray, keep: np.ndarray) -> Factors:
    """Keep some of the distinct cells. The rows of the others get the index −1."""
    return cells[keep], np.where(keep, keep.cumsum() - 1, -1)[codes]


def spread_sample(items: Any, max_size: int) -> Any:
    """Return evenly spaced items of a list or an array."""
    return items[:: len(items) // max_size + 1]


def with_text_as_objects(X: Any) -> Any:
    """Convert a list of rows that are not all numbers to an array of objects. Leave any other X.

    NumPy would turn numbers beside text into text, and make each cell as long as the longest.
    """
    if not isinstance(X, list | tuple):
        return X
    cells = (cell for row in X if isinstance(row, list | tuple) for cell in row)
    has_text = any(isinstance(cell, str | bytes) for cell in cells)
    return np.array(X, object) if has_text or np.asarray(X).dtype.kind in "OUS" else X


def as_table(X: Any) -> Any:
    """Return X as a Narwhals frame, a two-dimensional array or a sparse matrix."""
    if nw.dependencies.is_into_dataframe(X):
        table = nw.from_native(X, eager_only=True)
    else:
        table = X if sparse.issparse(X) else np.asarray(with_text_as_objects(X))
    if len(table.shape) != 2:
        raise ValueError(
            f"X must be a frame or a 2D array of rows, but its shape is {table.shape}. Reshape "
            "your data, with X.reshape(1, -1) for one row or X.reshape(-1, 1) for one column."
        )
    if 0 in table.shape:
        raise ValueError(f"The table is empty: its shape is {table.shape}.")
    return table


def column_names(table: Any) -> list[str] | None:
    """Return the names in a result of `as_table`, or None if it is no frame."""
    return [str(name) for name in table.columns] if isinstance(table, nw.DataFrame) else None


def get_columns(table: Any, positions: dict[str, int]) -> list[Column]:
    """Take the columns at these positions from a result of `as_table`, under these names."""
    if sparse.issparse(table):
        raise TypeError("The model was fitted on a table with text or dates; got a sparse matrix.")
    if not isinstance(table, nw.DataFrame):
        return [Column.from_array(name, table[:, k]) for name, k in positions.items()]
    labels = table.columns
    return [Column.from_series(name, table.get_column(labels[k])) for name, k in positions.items()]
