"""Which rows to hold out, so that a score tells what new rows will get."""

from typing import NamedTuple

import numpy as np
import polars as pl

from elmwood.data.duplicates import is_contingency_table
from elmwood.tabular.column import IDENTIFIER_NAME, MIN_UNIQUE_SHARE, Column

N_FOLDS = 5
# Folds are fitted until this many rows, from this many groups, have been held out.
ENOUGH_ROWS, ENOUGH_UNITS = 300, 40


class Split(NamedTuple):
    folds: list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and those to score
    units: np.ndarray  # a number for each row, shared by rows that are not independent
    method: str


def codes_of(column: pl.Series) -> np.ndarray:
    """The rank of each row's value among the distinct ones, from 1, or 0 for a gap."""
    if column.dtype.is_float():  # For each of thousands of columns, NumPy starts sooner.
        values = column.to_numpy()
        return np.where(np.isnan(values), 0, np.unique(values, return_inverse=True)[1] + 1)
    return column.rank("dense").fill_null(0).to_numpy().astype(int)


def _is_identifier(cells: pl.Series) -> bool:
    if cells.dtype.is_numeric() and not IDENTIFIER_NAME.fullmatch(cells.name):
        return False
    filled = cells.drop_nulls()
    # Polars counts repeats much faster, and a few cells show the rest.
    glimpse = Column.from_series(cells.name, filled[:1000])
    is_unrepeated = filled.is_unique().sum() > MIN_UNIQUE_SHARE * len(filled)
    return is_unrepeated and glimpse.is_identifier


def compared_columns(inputs: pl.DataFrame) -> list[str]:
    """Rows are copies if they agree in these."""
    return [name for name in inputs.columns if not _is_identifier(inputs[name])] or inputs.columns


def copies_are_usual(inputs: pl.DataFrame) -> bool:
    """Whether the table has so few cells that new rows will be copies too."""
    if (is_first := inputs.hash_rows().is_first_distinct()).all():
        return False
    cells = np.column_stack([codes_of(column) for column in inputs.filter(is_first)])
    return is_contingency_table(cells)


def copies_in(inputs: pl.DataFrame) -> np.ndarray:
    """A number for each row, shared by copies: a model would know one by heart from the other."""
    if copies_are_usual(inputs := inputs[compared_columns(inputs)]):
        return np.arange(inputs.height)
    _, first, copies = np.unique(inputs.hash_rows(), return_index=True, return_inverse=True)
    return first[copies]


def shuffled_split(units: np.ndarray, strata: np.ndarray, seed: int, method: str) -> Split:
    """Deal whole units out to the folds, each stratum in turn, so that rare ones are spread."""
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort([np.random.default_rng(seed).random(len(first)), strata[first]])
    fold = (np.argsort(order) % N_FOLDS)[units]
    is_short = np.bincount(fold).cumsum() < ENOUGH_ROWS
    is_short |= np.bincount(fold[first]).cumsum() < ENOUGH_UNITS
    n_folds = is_short[:-1].sum() + 1
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]
    return Split(folds, units, method)


def ordered_split(times: np.ndarray, groups: np.ndarray | None, method: str) -> Split:
    """Hold out the latest fifth. `times` are sorted, and rows of one time stay together."""
    later = times[times > times[0]]
    if not later.size:
        raise ValueError("Every row has the same --time, so none can be held out as the latest.")
    is_held = times >= max(times[len(times) * (N_FOLDS - 1) // N_FOLDS], later[0])
    is_taught = ~is_held if groups is None else ~np.isin(groups, groups[is_held])
    if not is_taught.any():
        raise ValueError(
            "Every --group has rows among the latest. Pass only --time to score the future of "
            "known groups, or only --group to score new groups."
        )
    units = np.arange(len(times)) if groups is None else groups
    return Split([(np.flatnonzero(is_taught), np.flatnonzero(is_held))], units, method)
