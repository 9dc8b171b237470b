"""Recognise a table that a model has learnt, without storing anything about its single rows."""

from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl

from elmwood.data.hashing import hash_rows
from elmwood.tabular.column import Column
from elmwood.tabular.duplicates import comparable_values

# A table with fewer distinct rows may equal an earlier one by chance, or be guessed from its
# digest. So its digest also depends on the name of its file and the time of its last change.
MIN_DISTINCT_ROWS = 10


class TableDigest:
    """A digest of the parsed cells, which depends neither on the row order nor on the file format.

    For each column it sums a hash of every pair of a cell and its target. Only a SHA-256 of these
    sums is given out, since the difference of two sums could be the hash of one row.

    `known` maps the digests of earlier tables to their numbers of rows.
    """

    def __init__(self, names: list[str], known: dict[str, int] | None = None) -> None:
        self.names, self.n_rows = names, 0
        self._known = known or {}
        self._sums = np.zeros(len(names), np.uint64)
        self._n_known_rows = 0
        self._distinct_rows = np.empty(0, np.uint64)

    def add(self, columns: list[Column], y: pl.Series) -> None:
        """Add a batch of rows. `columns` are those of `names`."""
        values = comparable_values([Column.from_series(y.name, y), *columns])
        target, *inputs = (hash_rows(column[:, None]) | 1 for column in values.T)
        running = self._sums + np.cumsum(np.column_stack(inputs) * target[:, None], axis=0)
        for length in sorted(set(self._known.values())):
            ends_here = self.n_rows < length <= self.n_rows + len(y)
            if ends_here and _digest(running[length - self.n_rows - 1]) in self._known:
                self._n_known_rows = length
        self._sums, self.n_rows = running[-1], self.n_rows + len(y)
        if len(self._distinct_rows) < MIN_DISTINCT_ROWS:
            self._distinct_rows = np.union1d(self._distinct_rows, hash_rows(values))

    def hexdigest(self, path: Path, used: Collection[str]) -> str:
        """The digest of the `used` columns of the table, which was read from `path`."""
        is_small = len(self._distinct_rows) < MIN_DISTINCT_ROWS
        stamp = repr((path.name, path.stat().st_mtime_ns)) if is_small else ""
        return _digest(self._sums[np.isin(self.names, list(used))], stamp)

    def count_known_rows(self, path: Path) -> int:
        """The length of the earlier table that this one equals or starts with, or 0."""
        return self._known.get(self.hexdigest(path, self.names), self._n_known_rows)


def _digest(sums: np.ndarray, stamp: str = "") -> str:
    return sha256(sums.astype("<u8").tobytes() + stamp.encode()).hexdigest()
