"""Training rows whose X is read in chunks. Only y and the weights are in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.data.chunks import CHUNK_BYTES, Chunks, Job
from elmwood.data.rows import Extremes, Result, Rows, column_extremes, merge_extremes, stack_rows

# Shorter chunks are joined, since merging a result costs as much as summing a thousand rows.
MIN_ROWS = 2**14


@dataclass
class ReadCache:
    """What earlier passes have found, so that screening the rows costs no pass of its own."""

    taken: tuple[np.ndarray, Any] | None = None  # the latest positions asked for, and their X
    wants_extremes: bool = False  # whether the next pass should also find `extremes`
    extremes: Extremes | None = None


@dataclass(frozen=True)
class ChunkedMatrix:
    chunks: Chunks
    check: Callable[[Any], Any]  # from a chunk to a checked matrix
    head: Any  # the first rows, checked
    cache: ReadCache = field(default_factory=ReadCache)

    @property
    def shape(self) -> tuple[int, int]:
        return self.chunks.n_rows, self.head.shape[1]


@dataclass(frozen=True)
class ChunkedRows(Rows):
    """Rows that support only `map_reduce` and indexing by position. Each reads X once."""

    X: ChunkedMatrix

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X.head)

    def __getitem__(self, index: slice | np.ndarray) -> Rows:
        """The rows at these ascending positions, in memory."""
        assert isinstance(index, np.ndarray)
        cache = self.X.cache
        if cache.taken is None or not np.array_equal(cache.taken[0], index):
            cache.taken = index, stack_rows([*map(self.X.check, self.X.chunks.take(index))])
        return Rows(cache.taken[1], self.y[index], self.weight[index])

    def map_reduce(
        self,
        function: Callable[[Rows, str | None], Result],
        merge: Callable[[Result, Result], Result],
        progress: str | None = None,
    ) -> Result:
        if (cache := self.X.cache).wants_extremes:
            cache.wants_extremes = False
            both = partial(_with_extremes, function), partial(_merge_with_extremes, merge)
            result, cache.extremes = self.map_reduce(*both, progress)
            return result
        work = partial(_run_job, function, self.X.check)
        return self.X.chunks.map_reduce(work, list(self._jobs()), merge, progress)

    def _jobs(self) -> Iterator[Job]:
        chunks, first = self.X.chunks, 0
        enough = min(MIN_ROWS, CHUNK_BYTES / 4 / chunks.row_bytes)
        for last, stop in enumerate(chunks.bounds[1:], start=1):
            part = slice(chunks.bounds[first], stop)
            if stop - part.start >= enough or last == len(chunks.bounds) - 1:
                if self.weight[part].any():
                    yield Job(
                        range(first, last), [*map(_unbroadcast, (self.y[part], self.weight[part]))]
                    )
                first = last


def _with_extremes(function: Any, chunk: Rows, progress: str | None) -> tuple[Any, Extremes]:
    return function(chunk, progress), column_extremes(chunk, np.arange(chunk.X.shape[1]))


def _merge_with_extremes(merge: Any, a: Any, b: Any) -> tuple[Any, Extremes]:
    return merge(a[0], b[0]), merge_extremes(a[1], b[1])


def _unbroadcast(values: np.ndarray) -> np.ndarray:
    """Reduce a broadcast array to one row, since pickling would store every repeat."""
    return values if values.strides[0] else values[:1]


def _run_job(
    function: Callable[[Rows, None], Result],
    check: Callable[[Any], Any],
    chunks: list[Any],
    y_and_weight: list[np.ndarray],
) -> Result:
    X = stack_rows([check(chunk) for chunk in chunks if chunk.shape[0]])
    y, weight = (np.broadcast_to(part, (X.shape[0], *part.shape[1:])) for part in y_and_weight)
    return function(Rows(X, y, weight), None)
