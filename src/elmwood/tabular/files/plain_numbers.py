"""A fast path in Polars for the numbers that programs write.

It gives the values that `parse_columns` would give, twenty times as fast, and leaves to it every
column that is in any doubt.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from elmwood.tabular.cells import PLACEHOLDERS
from elmwood.tabular.numbers import AMBIGUOUS_MARK, MAX_INTEGER_DIGITS

STACK_CELLS = 2**20
# The first rows rule out most columns of text.
HEAD_ROWS = 100
DIGIT_CODE = rf"^(0\d+|\d{{{MAX_INTEGER_DIGITS + 1},}})$"  # as in `are_digit_codes`


def parse_plain_numbers(
    columns: list[pl.Series], trusts_points: bool
) -> dict[str, tuple[pl.Series, str | None]]:
    """Return the values of each column of plain numbers, and the decimal mark if it shows one.

    With `trusts_points`, 1.234 is not in doubt unless some number in the table has a comma.
    Columns are stacked and parsed together, since a table may have thousands.
    """
    if not columns:
        return {}
    head = _Stack([column[:HEAD_ROWS] for column in columns])
    if head.text.str.contains(r"\d,\d").any():
        trusts_points = False
    head_shows_mark = head.shows_mark(head.has_mark)
    candidates, stack_size = np.flatnonzero(head.is_numeric), STACK_CELLS // len(columns[0]) + 1
    plain = {}
    for start in range(0, len(candidates), stack_size):
        chosen = candidates[start : start + stack_size]
        stack = _Stack([columns[k] for k in chosen])
        shows_mark = head_shows_mark[chosen]
        shows_mark |= stack.shows_mark(stack.has_mark & ~shows_mark)
        has_one_mark = stack.has_point != stack.has_comma
        are_decimals = has_one_mark & (shows_mark | (stack.has_point & trusts_points))
        is_plain = stack.is_numeric & (are_decimals | stack.are_integers(~stack.has_mark))
        for k in np.flatnonzero(is_plain).tolist():
            name, mark = columns[chosen[k]].name, "," if stack.has_comma[k] else "."
            values = stack.values.slice(k * stack.n_rows, stack.n_rows).alias(name)
            plain[name] = values, mark if shows_mark[k] else None
    return plain


class _Stack:
    """Columns of text, end to end. Each NumPy array has a flag for each column.

    A costly test is made only on the cells that the cheap ones leave open.
    """

    def __init__(self, columns: list[pl.Series]) -> None:
        self.n_columns, self.n_rows = len(columns), len(columns[0])
        self.text = text = pl.concat(columns).rechunk()
        values = text.cast(pl.Float64, strict=False)
        self.is_marked = text.str.contains(".", literal=True)
        self.has_point = self._any(self.is_marked & values.is_not_null())  # "." is a placeholder.
        self.has_comma = np.zeros(self.n_columns, bool)
        if values.null_count() > text.null_count():
            with_comma = text.str.contains(",", literal=True)
            self.has_comma = self._any(with_comma)
            if self.has_comma.any():
                values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            self.is_marked = (self.is_marked | with_comma) & values.is_not_null()
        self.has_mark = self.has_point | self.has_comma
        self.values = values.fill_nan(None) if values.is_nan().any() else values
        self.is_numeric = np.ones(self.n_columns, bool)
        if self.values.null_count() > text.null_count():
            self.is_numeric = ~self._any_passes(
                self.values.is_null() & text.is_not_null(),
                lambda cells: ~cells.str.to_lowercase().is_in(PLACEHOLDERS),
            )

    def shows_mark(self, among: np.ndarray) -> np.ndarray:
        """Which of these columns have a mark that cannot be a thousands separator."""
        if not among.any():
            return among.copy()
        return self._any_passes(
            self.is_marked & pl.Series(among.repeat(self.n_rows)),
            lambda cells: ~cells.str.contains(AMBIGUOUS_MARK.pattern),
        )

    def are_integers(self, among: np.ndarray) -> np.ndarray:
        """Which of these columns have a value, and no code such as 01234."""
        if not among.any():
            return among
        lengths = self.text.str.len_bytes()
        may_be_code = ((lengths > 1) & self.text.str.starts_with("0")) | (
            lengths > MAX_INTEGER_DIGITS
        )
        has_code = self._any_passes(
            may_be_code & pl.Series(among.repeat(self.n_rows)),
            lambda cells: cells.str.contains(DIGIT_CODE),
        )
        return among & ~has_code & self._any(self.values.is_not_null())

    def _any(self, flags: pl.Series) -> np.ndarray:
        return np.asarray(flags.fill_null(False).to_numpy().reshape(-1, self.n_rows).any(axis=1))

    def _any_passes(self, chosen: pl.Series, test: Callable[[pl.Series], pl.Series]) -> np.ndarray:
        """For each column, whether any of its chosen cells passes the test."""
        indices = chosen.arg_true()
        passed = indices.filter(test(self.text.gather(indices))).to_numpy()
        return np.bincount(passed // self.n_rows, minlength=self.n_columns) > 0
