"""Arrays that are not in memory, which are read one chunk of rows at a time."""

import mmap
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import reduce
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from elmwood.backend import HOST
from elmwood.data.rows import Result

# Large enough that merging a chunk's statistics costs little beside computing them.
CHUNK_BYTES = 2**27


class Job(NamedTuple):
    """Consecutive chunks that are processed together, and the extra argument for them."""

    chunks: range
    argument: Any


class Chunks(ABC):
    """The chunks of a lazy array. They are not validated, and may be of any type."""

    bounds: np.ndarray  # the first row of each chunk, then the number of rows
    row_bytes: int

    @property
    def n_rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def nbytes(self) -> int:
        return self.n_rows * self.row_bytes

    @abstractmethod
    def head(self, n_rows: int) -> Any:
        """Up to this many of the first rows."""

    @abstractmethod
    def whole(self) -> Any:
        """All rows, in memory."""

    @abstractmethod
    def take(self, positions: np.ndarray) -> Iterable[Any]:
        """The rows at these ascending positions, in a piece for each chunk that has some."""

    def _split(self, positions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the number of each chunk that holds any of these rows, and the positions in it."""
        for number, own in enumerate(
            np.split(positions, positions.searchsorted(self.bounds[1:-1]))
        ):
            if len(own):
                yield number, own - self.bounds[number]

    @abstractmethod
    def map_reduce(
        self,
        work: Callable[[list[Any], Any], Result],
        jobs: Sequence[Job],
        merge: Callable[[Result, Result], Result],
        progress: str | None,
    ) -> Result:
        """`work(chunks, argument)` for each job, merged in their order."""

    @abstractmethod
    def map(self, method: Callable[[Any], Any]) -> Any:
        """Apply `method` to each chunk and join its results, which are arrays or lists of them."""


class SlicedChunks(Chunks):
    """The chunks of anything that can be sliced, such as HDF5, Zarr and mapped files."""

    def __init__(self, X: Any) -> None:
        self._X = X
        self.row_bytes = max(1, X.dtype.itemsize * prod(X.shape[1:]))
        size = max(1, CHUNK_BYTES // self.row_bytes)
        # A stored chunk is decompressed whole, so two reads should not share one.
        match getattr(X, "chunks", None):
            case (int(stored), *_) if stored <= 2 * size:
                size = max(stored, size - size % stored)
        self.bounds = np.r_[0 : X.shape[0] : size, X.shape[0]]

    def head(self, n_rows: int) -> Any:
        return np.asanyarray(self._X[: min(n_rows, self.n_rows)])

    def whole(self) -> Any:
        return self.head(self.n_rows)

    def _read(self, number: int) -> Any:
        _release_pages(self._X)
        return np.asanyarray(self._X[int(self.bounds[number]) : int(self.bounds[number + 1])])

    def _read_all(self, numbers: range) -> list[Any]:
        return [self._read(number) for number in numbers]

    def _read_ahead(self, groups: Sequence[range]) -> Generator[list[Any], None, None]:
        """Yield the chunks of each group, reading the next group while the caller uses this one."""
        with ThreadPoolExecutor(1) as reader:
            reads = deque[Future[list[Any]]]()
            for group in groups:
                reads.append(reader.submit(self._read_all, group))
                if len(reads) > 1:
                    yield reads.popleft().result()
            yield reads.pop().result()

    def take(self, positions: np.ndarray) -> Iterator[Any]:
        pieces = self._split(positions)
        if not hasattr(self._X, "chunks"):
            yield from (self._read(number)[own] for number, own in pieces)
            return
        # HDF5 and Zarr can skip the other rows, but each chunk that has one is decompressed.
        with ThreadPoolExecutor(2) as readers:
            rows = (own + self.bounds[number] for number, own in pieces)
            yield from map(np.asanyarray, readers.map(self._X.__getitem__, rows))

    def map_reduce(
        self,
        work: Callable[[list[Any], Any], Result],
        jobs: Sequence[Job],
        merge: Callable[[Result, Result], Result],
        progress: str | None,
    ) -> Result:
        groups, arguments = zip(*jobs, strict=True)
        shown = tqdm(arguments, progress, unit="chunk") if progress else arguments
        with closing(self._read_ahead(groups)) as chunks:
            return reduce(merge, (work(next(chunks), argument) for argument in shown))

    def map(self, method: Callable[[Any], Any]) -> Any:
        example = method(self.head(1))
        rows = as_list(example)
        needed = self.n_rows * sum(row.nbytes for row in rows)
        require_free_memory(needed, "The result needs", "Pass X in slices, or as a Dask array")
        outputs = [np.empty((self.n_rows, *row.shape[1:]), row.dtype) for row in rows]
        groups = [range(number, number + 1) for number in range(len(self.bounds) - 1)]
        with closing(self._read_ahead(groups)) as chunks:
            for start, stop in pairwise(self.bounds):
                for output, part in zip(outputs, as_list(method(*next(chunks))), strict=True):
                    output[start:stop] = part
        return outputs if isinstance(example, list) else outputs[0]


def as_list(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


def require_free_memory(needed: float, what_needs: str, remedy: str) -> None:
    """Raise a MemoryError unless `needed` bytes are free on the host."""
    if needed > (free := HOST.free_memory()):
        raise MemoryError(
            f"{what_needs} about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are "
            f"free. {remedy}."
        )


def _release_pages(X: Any) -> None:
    """Pages of a mapped file count as the process's memory until they are handed back."""
    owner = X
    while isinstance(owner, np.ndarray):
        owner = owner.base
    # A copy-on-write map would lose its changes.
    if sys.platform != "win32" and isinstance(owner, mmap.mmap) and X.mode != "c":
        owner.madvise(mmap.MADV_DONTNEED)
