"""Rows that come in parts, cut and joined to a size that suits a model."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

# Numbers in the matrix of a batch. Some models solve after each, so it is not small.
BATCH_VALUES = 2**24
MAX_BATCH_ROWS = 2**19
MOST_TEXT_BYTES = 2**27


class Batch(NamedTuple):
    inputs: pl.DataFrame
    y: pl.Series
    folds: np.ndarray | None = None  # as in `RemainingRows`

    def cut(self, part: slice) -> "Batch":
        folds = None if self.folds is None else self.folds[part]
        return Batch(self.inputs[part], self.y[part], folds)


class RemainingRows(NamedTuple):
    """Rows to learn beside those in memory."""

    n_rows: int  # roughly
    # For each row in memory. Rows that must not see each other's targets share a fold.
    folds: np.ndarray
    read: Callable[[], Iterable[Batch]]


def batch_rows(n_values: int) -> int:
    """For rows that turn into this many numbers."""
    return min(BATCH_VALUES // n_values + 1, MAX_BATCH_ROWS)


def rebatch(batches: Iterable[Batch], n_rows: int) -> Iterator[Batch]:
    """The same rows, `n_rows` at a time, or fewer if they hold long text."""
    waiting: list[Batch] = []
    for batch in batches:
        while len(batch.y) >= (room := n_rows - sum(len(part.y) for part in waiting)):
            yield _joined([*waiting, batch.cut(slice(room))])
            waiting, batch = [], batch.cut(slice(room, None))
        if len(batch.y):
            waiting.append(batch)
        texts = (part.inputs.select(pl.selectors.string()) for part in waiting)
        if sum(text.estimated_size() for text in texts) > MOST_TEXT_BYTES:
            yield _joined(waiting)
            waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[Batch]) -> Batch:
    inputs, y, folds = zip(*batches, strict=True)
    return Batch(
        pl.concat(inputs),
        pl.concat(y),
        np.hstack(folds) if all(f is not None for f in folds) else None,
    )
