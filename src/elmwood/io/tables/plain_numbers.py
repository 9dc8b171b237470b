"""The quick way to read what programs write: digits with one decimal mark, and no other.

Columns are stacked and read together, since a table may have thousands.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from elmwood.io.tables.spellings import CODE, MAYBE_THOUSANDS, NO_VALUE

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
    likely = {name for name, _ in _read(heads, True, is_glimpse=True)}
    return dict(_read([c for c in columns if c.name in likely], trusts_points, is_glimpse=False))


def _read(
    columns: list[pl.Series], trusts_points: bool, is_glimpse: bool
) -> Iterator[tuple[str, tuple[pl.Series, str | None]]]:
    n_rows = len(columns[0]) if columns else 1
    size = BATCH_CELLS // n_rows + 1
    for start in range(0, len(columns), size):
        batch = columns[start : start + size]
        text = pl.concat(batch).rechunk()

        def anywhere(cells: pl.Series) -> np.ndarray:
            return np.asarray(cells.fill_null(False).to_numpy().reshape(-1, n_rows).any(axis=1))

        has_point, has_comma = (text.str.contains(mark, literal=True) for mark in ".,")
        pointed = text.str.replace(",", ".", literal=True) if has_comma.any() else text
        values = pointed.cast(pl.Float64, strict=False).fill_nan(None)
        unread = text.to_frame().select(pl.when(values.is_null()).then(text)).to_series()
        is_plain = ~anywhere(~unread.str.to_lowercase().is_in(NO_VALUE))
        has_point &= values.is_not_null()  # A lone point is a gap.
        points, commas = anywhere(has_point), anywhere(has_comma)
        is_shown = anywhere((has_point | has_comma) & ~text.str.contains(MAYBE_THOUSANDS))
        if not is_glimpse:
            is_sure = is_shown | (points & trusts_points)
            is_whole = ~anywhere(text.str.contains(CODE)) & anywhere(values.is_not_null())
            is_plain &= np.where(points | commas, is_sure & (points != commas), is_whole)
        for k in np.flatnonzero(is_plain).tolist():
            mark = ("," if commas[k] else ".") if is_shown[k] else None
            yield batch[k].name, (values.slice(k * n_rows, n_rows).alias(batch[k].name), mark)
