"""Recognise a table that a model has learnt, without storing anything about its single rows."""

from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl

from elmwood.data.hashing import hash_rows
from elmwood.tabular.column import Column
from elmwood.tabular.duplicates import comparable_values

# A file may start with a shorter table by chance.
MIN_PREFIX_ROWS = 20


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

    def add(self, columns: list[Column], y: pl.Series) -> None:
        """Add a batch of rows. `columns` are those of `names`."""
        target, *inputs = (
            hash_rows(comparable_values([column])) | 1
            for column in [Column.from_series(y.name, y), *columns]
        )
        running = self._sums + np.cumsum(np.column_stack(inputs) * target[:, None], axis=0)
        for length in sorted(set(self._known.values())):
            ends_here = self.n_rows < length <= self.n_rows + len(y) and length >= MIN_PREFIX_ROWS
            if ends_here and _digest(running[length - self.n_rows - 1]) in self._known:
                self._n_known_rows = length
        self._sums, self.n_rows = running[-1], self.n_rows + len(y)

    def hexdigest(self, path: Path, used: Collection[str]) -> str:
        """The digest of the `used` columns of the table, which was read from `path`."""
        if self.n_rows == 1:  # One row could be guessed from its hash, so the file stands for it.
            return sha256(repr((path.name, path.stat().st_mtime_ns)).encode()).hexdigest()
        return _digest(self._sums[np.isin(self.names, list(used))])

    def count_known_rows(self, path: Path) -> int:
        """The length of the earlier table that this one equals or starts with, or 0."""
        return self._known.get(self.hexdigest(path, self.names), self._n_known_rows)


def _digest(sums: np.ndarray) -> str:
    return sha256(sums.astype("<u8").tobytes()).hexdigest()
