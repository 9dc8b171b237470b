"""One column of any frame or array, in NumPy."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from elmwood.tabular.cells import MEASURES, MISFITS, category_key, is_gap, is_number

KIND_OF_DTYPE = {"b": "boolean", "M": "date", "m": "duration"} | dict.fromkeys("iuf", "number")
LEADING_ZERO = re.compile(r"\s*0\d+\s*")
# With fewer rows, any column may happen to have no repeats.
MIN_IDENTIFIER_ROWS = 12
MIN_UNIQUE_SHARE = 0.8
IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid)|id[\W_].*|index|row([\W_]?(number|no|id|names))?|unnamed: 0|#|)"
    r"|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Column:
    name: str
    cells: np.ndarray
    is_categorical: bool = False  # declared so by its frame
    coded: tuple[list[Any], np.ndarray] | None = None  # as `distinct`, but with the gaps

    @classmethod
    def of_series(cls, series: nw.Series[Any]) -> Self:
        dtype = series.dtype
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        name, is_categorical = str(series.name), dtype in (nw.Categorical, nw.Enum)
        if not (series.implementation.is_polars() and (is_categorical or dtype == nw.String)):
            return cls(name, series.to_numpy(), is_categorical)
        # Polars finds the distinct cells without making a Python string for each row.
        text = series.cast(nw.String).to_native()
        found = text.unique(maintain_order=True)
        codes = text.replace_strict(found, np.arange(len(found))).to_numpy().astype(np.intp)
        cells = found.to_numpy()
        return cls(name, cells[codes], is_categorical, (cells.tolist(), codes))

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct cells that are no gaps, and each row's place among them, or −1."""
        if self.coded:
            found, codes = self.coded
        elif self.cells.dtype.kind in KIND_OF_DTYPE:
            values, codes = np.unique(self.cells, return_inverse=True)
            found = list(values)
        else:
            cells = self.cells.tolist()
            try:
                places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
            except TypeError as error:
                raise TypeError(
                    f"Column {self.name!r} holds collections ({error}). Each cell of the argument "
                    "must be a string, a number, a date or a gap: split the column or drop it."
                ) from error
            found, codes = list(places), np.fromiter(map(places.get, cells), np.intp, len(cells))
        present = np.array([not is_gap(cell) for cell in found], bool)
        kept = [cell for cell, keep in zip(found, present, strict=True) if keep]
        return kept, np.where(present, present.cumsum() - 1, -1)[codes]

    @cached_property
    def categories(self) -> tuple[list[str], np.ndarray]:
        """As `distinct`, with the spellings of one category merged, in sorted order."""
        cells, codes = self.distinct
        keys = list(map(category_key, cells))
        places = {key: place for place, key in enumerate(sorted(set(keys)))}
        return list(places), np.array([*map(places.get, keys), -1])[codes]

    @cached_property
    def is_unrepeated(self) -> bool:
        """Whether most rows have a cell of their own, as with identifiers and free text."""
        _, codes = self.distinct
        counts = np.bincount(codes[codes >= 0])
        n_filled, n_lone = self.n_filled, int(np.sum(counts == 1))
        return n_filled >= MIN_IDENTIFIER_ROWS and n_lone > MIN_UNIQUE_SHARE * n_filled

    @property
    def is_identifier(self) -> bool:
        """Free text differs in having spaces."""
        glimpse = self.distinct[0][:: len(self.distinct[0]) // 1000 + 1]
        return self.is_unrepeated and 2 * sum(" " in str(c).strip() for c in glimpse) < len(glimpse)

    @property
    def n_filled(self) -> int:
        return int(np.count_nonzero(self.distinct[1] >= 0))

    def without_words(self) -> "Column":
        """With a gap for each cell that is no number."""
        cells, codes = self.distinct
        kept = [cell if is_number(cell) else None for cell in cells]
        return Column(self.name, np.array([*kept, None], object)[codes], self.is_categorical)

    @cached_property
    def kind(self) -> str:
        """The first of `MEASURES` that fits every cell, or else "text"."""
        kind = "text" if self.is_categorical else self._kind_of_cells()
        if kind == "number" and IDENTIFIER_NAME.fullmatch(self.name.strip()):
            values = self.measured(kind)
            if np.array_equal(values, values.round(), equal_nan=True):
                return "text"
        return kind

    def _kind_of_cells(self) -> str:
        if self.cells.dtype.kind in KIND_OF_DTYPE:
            return KIND_OF_DTYPE[self.cells.dtype.kind]
        cells, _ = self.distinct
        for kind, measure in MEASURES.items():
            with suppress(*MISFITS):
                if list(map(measure, cells)):
                    is_code = any(isinstance(c, str) and LEADING_ZERO.fullmatch(c) for c in cells)
                    return "text" if is_code else kind
        return "text"

    def measured(self, kind: str) -> np.ndarray:
        """A number for each row, NaN for a gap. Dates count seconds from 1970, in UTC."""
        own = KIND_OF_DTYPE.get(self.cells.dtype.kind)
        if {own, kind} <= {"number", "boolean"}:
            return self.cells
        if own == kind:
            span = self.cells - np.datetime64(0, "s") if kind == "date" else self.cells
            return span / np.timedelta64(1, "s")
        cells, codes = self.distinct
        return np.array([*(self._measure(cell, kind) for cell in cells), np.nan])[codes]

    def _measure(self, cell: Any, kind: str) -> float:
        for accepted in ("number", "boolean") if kind in {"number", "boolean"} else (kind,):
            with suppress(*MISFITS):
                return MEASURES[accepted](cell)
        raise ValueError(
            f"Column {self.name!r} held {kind}s when the model was fitted, but now holds "
            f"{str(cell)!r}. Correct that cell, or leave it empty."
        )
