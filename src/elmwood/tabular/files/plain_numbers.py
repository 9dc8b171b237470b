"""The quick way to read what programs write: digits with one decimal mark, and no other.

Columns are stacked and read together, since a table may have thousands.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from elmwood.tabular.spellings import CODE, MAYBE_THOUSANDS, NO_VALUE

BATCH_CELLS = 2**20
GLIMPSE_ROWS = 100


def plain_numbers(
    columns: list[pl.Series], trusts_points: bool
) -> dict[str, tuple[pl.Series, str | None]]:
    """Those columns that are beyond doubt, with the decimal mark that each shows.

    With `trusts_points`, 1.234 is not in doubt unless some number in the table has a comma.
    """
    if not columns:
        return {}
    heads = [column[:GLIMPSE_ROWS] for column in columns]
    trusts_points &= not pl.concat(heads).str.contains(r"\d,\d").any()
    found, size = {}, BATCH_CELLS // len(columns[0]) + 1
    glimpse = _Stack(heads)
    is_shown = glimpse.shows_mark(np.ones(len(columns), bool))
    likely = np.flatnonzero(glimpse.is_numeric)
    for start in range(0, len(likely), size):
        batch = likely[start : start + size]
        stack = _Stack([columns[k] for k in batch])
        shown = is_shown[batch] | stack.shows_mark(~is_shown[batch] & stack.has_mark)
        is_sure = (shown | (stack.points & trusts_points)) & (stack.points != stack.commas)
        is_plain = stack.is_numeric & (is_sure | stack.are_counts(~stack.has_mark))
        for k in np.flatnonzero(is_plain).tolist():
            name, mark = columns[batch[k]].name, "," if stack.commas[k] else "."
            values = stack.values.slice(k * stack.n_rows, stack.n_rows).alias(name)
            found[name] = values, mark if shown[k] else None
    return found


class _Stack:
    """Columns end to end. A costly test is made only on the cells that cheap ones leave open."""

    def __init__(self, columns: list[pl.Series]) -> None:
        self.n_columns, self.n_rows = len(columns), len(columns[0])
        self.text = text = pl.concat(columns).rechunk()
        self.commas = np.zeros(self.n_columns, bool)
        self.is_numeric = ~self.commas
        self.values = values = text.cast(pl.Float64, strict=False)
        self.is_marked = text.str.contains(".", literal=True)
        if values.null_count() > text.null_count():
            has_comma = text.str.contains(",", literal=True)
            if (commas := self._anywhere(has_comma)).any():
                self.commas = commas
                pointed = text.str.replace(",", ".", literal=True)
                self.values = values = pointed.cast(pl.Float64, strict=False)
            self.is_marked &= values.is_not_null()  # A lone point is a gap.
        self.points = self._anywhere(self.is_marked)
        self.has_mark = self.points | self.commas
        if self.commas.any():
            self.is_marked |= has_comma
        if values.is_nan().any():
            self.values = values = values.fill_nan(None)
        if values.null_count() > text.null_count():
            unread = values.is_null() & text.is_not_null()
            self.is_numeric = ~self._any_among(
                unread, lambda cells: ~cells.str.to_lowercase().is_in(NO_VALUE)
            )

    def _anywhere(self, cells: pl.Series) -> np.ndarray:
        return np.asarray(cells.fill_null(False).to_numpy().reshape(-1, self.n_rows).any(axis=1))

    def _any_among(self, chosen: pl.Series, test: Callable[[pl.Series], pl.Series]) -> np.ndarray:
        """For each column, whether any of its `chosen` cells passes the test."""
        places = chosen.arg_true()
        passed = places.filter(test(self.text.gather(places))).to_numpy()
        return np.bincount(passed // self.n_rows, minlength=self.n_columns) > 0

    def _cells_of(self, asked: np.ndarray) -> pl.Series:
        return pl.Series(asked.repeat(self.n_rows))

    def shows_mark(self, asked: np.ndarray) -> np.ndarray:
        """Which of the `asked` columns have a mark that cannot be one for thousands."""
        if not asked.any():
            return asked
        chosen = self.is_marked & self._cells_of(asked)
        return self._any_among(chosen, lambda cells: ~cells.str.contains(MAYBE_THOUSANDS))

    def are_counts(self, asked: np.ndarray) -> np.ndarray:
        """Which of the `asked` columns have a value, and no digits that stand for a name."""
        if not asked.any():
            return asked
        lengths = self.text.str.len_bytes()
        suspects = ((lengths > 1) & self.text.str.starts_with("0")) | (lengths > 16)
        has_code = self._any_among(
            suspects & self._cells_of(asked), lambda cells: cells.str.contains(CODE)
        )
        return asked & ~has_code & self._anywhere(self.values.is_not_null())
