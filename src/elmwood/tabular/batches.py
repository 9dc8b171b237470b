"""Training rows that arrive in parts, regrouped into batches of a size that suits a model."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

# The size of a batch's matrix. Some models solve after each batch, so it is not small.
BATCH_VALUES = 2**24
# These bound the memory of a batch before it is encoded.
MAX_BATCH_ROWS, MAX_TEXT_BYTES = 2**19, 2**27


class Batch(NamedTuple):
    inputs: pl.DataFrame
    y: pl.Series
    folds: np.ndarray | None = None  # each row's fold for target encoding

    def cut(self, rows: slice) -> "Batch":
        folds = None if self.folds is None else self.folds[rows]
        return Batch(self.inputs[rows], self.y[rows], folds)


class RemainingRows(NamedTuple):
    """The rows of a large file that are not in the sample that is held in memory."""

    n_rows: int  # roughly
    # The fold of each row of the sample. Rows that must not see each other's targets share one.
    folds: np.ndarray
    read: Callable[[], Iterable[Batch]]


def batch_rows(n_values: int) -> int:
    """Return the number of rows in a batch, if each row is encoded as this many numbers."""
    return min(BATCH_VALUES // n_values + 1, MAX_BATCH_ROWS)


def rebatch(batches: Iterable[Batch], n_rows: int) -> Iterator[Batch]:
    """Yield the same rows, `n_rows` at a time, or fewer if they hold long text."""
    pending: list[Batch] = []
    for batch in batches:
        while len(batch.y) >= (room := n_rows - sum(len(part.y) for part in pending)):
            yield _concatenate([*pending, batch.cut(slice(room))])
            pending, batch = [], batch.cut(slice(room, None))
        if len(batch.y):
            pending.append(batch)
        texts = (part.inputs.select(pl.selectors.string()) for part in pending)
        if sum(text.estimated_size() for text in texts) > MAX_TEXT_BYTES:
            yield _concatenate(pending)
            pending = []
    if pending:
        yield _concatenate(pending)


def _concatenate(batches: list[Batch]) -> Batch:
    inputs, y, folds = zip(*batches, strict=True)
    has_folds = all(part is not None for part in folds)
    return Batch(pl.concat(inputs), pl.concat(y), np.hstack(folds) if has_folds else None)
