"""Dask arrays and frames. Work goes to the chunks, and only its results come back.

Everything that a task needs is part of the graph, and nothing is scattered. So the scheduler can
compute again whatever a lost worker held.
"""

import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, reduce
from math import prod
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import delayed

from elmwood.data.chunks import CHUNK_BYTES, Chunks, Job, as_list
from elmwood.data.rows import Result

# Without a cluster, one thread reads while another computes. Each further one would only hold one
# more chunk, since BLAS already uses every core.
LOCAL_THREADS = 2


class DaskChunks(Chunks):
    def __init__(self, X: Any) -> None:
        self._is_frame = not isinstance(X, da.Array)
        if self._is_frame:
            self.row_bytes, self._lengths = 8 * max(1, X.shape[1]), [np.nan] * X.npartitions
        else:
            if np.isnan(X.shape[1:]).any():
                raise ValueError(
                    "X has an unknown number of columns. Call X.compute_chunk_sizes()."
                )
            self.row_bytes = max(1, X.dtype.itemsize * prod(X.shape[1:]))
            X = _with_whole_rows(X, self.row_bytes)
            self._lengths = list(X.chunks[0])
        self._X = X
        self._parts = X.to_delayed() if self._is_frame else list(X.to_delayed().flat)

    @cached_property
    def bounds(self) -> np.ndarray:  # type: ignore[override]
        """Unknown lengths cost a pass, which also takes a fingerprint of each chunk."""
        if np.isnan(self._lengths).any():
            fingerprints = _compute([delayed(_fingerprint)(part) for part in self._parts])
            self._lengths = [length for length, _ in fingerprints]
            self._parts = list(map(delayed(_require_unchanged), self._parts, fingerprints))
        return np.cumsum([0, *self._lengths])

    def head(self, n_rows: int) -> Any:
        first = np.diff(self.bounds).astype(bool).argmax()
        return _compute(self._parts[first][:n_rows])

    def whole(self) -> Any:
        if not self._is_frame:
            return _compute(self._X)
        from dask.dataframe.dispatch import concat

        return concat(_compute(self._parts))  # Unlike X, the parts check their fingerprints.

    def take(self, positions: np.ndarray) -> list[Any]:
        return _compute([delayed(_take)(self._parts[n], own) for n, own in self._split(positions)])

    def map_reduce(
        self,
        work: Callable[[list[Any], Any], Result],
        jobs: Sequence[Job],
        merge: Callable[[Result, Result], Result],
        progress: str | None,
    ) -> Result:
        shared_work, shared_merge = _shared(work), _shared(merge)
        results = [
            delayed(_run)(shared_work, [self._parts[n] for n in job.chunks], job.argument)
            for job in jobs
        ]

        def merged(first: Any, second: Any) -> Any:
            return delayed(_merge)(shared_merge, first, second)

        if get_scheduler():
            return _compute(_merge_as_tree(merged, results))
        from tqdm.dask import TqdmCallback

        # In one process, a chain holds fewer results at a time than a tree.
        with TqdmCallback(desc=progress, unit="task") if progress else nullcontext():
            return _compute(reduce(merged, results))

    def map(self, method: Callable[[Any], Any]) -> Any:
        """The result is lazy. A dummy row reveals its shape, and any wrong columns, at once."""
        example, shared = method(self._dummy_rows()), _shared(method)
        empty = [rows[:0] for rows in as_list(example)]
        results = [delayed(_apply)(shared, part, empty) for part in self._parts]
        outputs = [
            da.concatenate(
                [
                    da.from_delayed(result[number], (length, *meta.shape[1:]), meta=meta)
                    for result, length in zip(results, self._lengths, strict=True)
                ]
            )
            for number, meta in enumerate(empty)
        ]
        return outputs if isinstance(example, list) else outputs[0]

    def _dummy_rows(self) -> Any:
        if not self._is_frame:
            return np.zeros((1, *self._X.shape[1:]), self._X.dtype)
        from dask.dataframe.utils import meta_nonempty

        rows = meta_nonempty(self._X._meta)
        # Made-up text would be refused in a column of dates or numbers, but a missing cell is not.
        for name in rows.select_dtypes(["object", "string", "category"]):
            rows[name] = None
        return rows


def _with_whole_rows(X: Any, row_bytes: int) -> Any:
    """Join the chunks that share rows, and cut the result if it is then too large."""
    if prod(X.numblocks[1:]) == 1:
        return X
    too_large = max(X.chunks[0]) * row_bytes > 2 * CHUNK_BYTES
    rows = {0: max(1, CHUNK_BYTES // row_bytes)} if too_large else {}
    return X.rechunk(rows | dict.fromkeys(range(1, X.ndim), -1))


def _merge_as_tree(merged: Callable[[Any, Any], Any], results: list[Any]) -> Any:
    if not (middle := len(results) // 2):
        return results[0]
    return merged(
        _merge_as_tree(merged, results[:middle]), _merge_as_tree(merged, results[middle:])
    )


def _shared(function: Callable[..., Any]) -> Any:
    """Wrap a function as one node of the graph, so that it is sent to each worker only once."""
    return delayed([function], name=f"elmwood-{uuid4().hex}", traverse=False)


def _compute(collection: Any) -> Any:
    if not get_scheduler():
        threads = dask.config.get("num_workers", LOCAL_THREADS)
        return dask.compute(collection, num_workers=threads)[0]
    with warnings.catch_warnings():
        # The graph is large on purpose, and Dask's advice to scatter would prevent recovery.
        warnings.filterwarnings("ignore", "Sending large graph")
        return dask.compute(collection)[0]


def _take(chunk: Any, positions: np.ndarray) -> Any:
    return getattr(chunk, "iloc", chunk)[positions]


def _run(shared: list[Callable[..., Any]], chunks: list[Any], argument: Any) -> Any:
    return shared[0](chunks, argument)


def _merge(shared: list[Callable[..., Any]], first: Any, second: Any) -> Any:
    return shared[0](first, second)


def _apply(shared: list[Callable[..., Any]], chunk: Any, empty: list[Any]) -> list[Any]:
    return as_list(shared[0](chunk)) if chunk.shape[0] else empty


def _fingerprint(chunk: Any) -> tuple[int, int]:
    """A chunk's length, and a checksum of a few of its rows."""
    some = np.asarray(chunk[:: chunk.shape[0] // 16 + 1])
    return chunk.shape[0], zlib.crc32(repr(some.tolist()).encode())


def _require_unchanged(chunk: Any, fingerprint: tuple[int, int]) -> Any:
    if _fingerprint(chunk) != fingerprint:
        raise ValueError(
            "X gave other rows, or another order, when it was read again, so they cannot be "
            "matched with y. A shuffle or a join does that. Call persist() on the table before "
            "taking X and y from it, or write it to Parquet."
        )
    return chunk
