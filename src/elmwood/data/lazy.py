"""Recognise an X that is not in memory, and load it where it must be."""

from typing import Any

import numpy as np
from scipy import sparse

from elmwood.data.chunks import Chunks, SlicedChunks, require_free_memory

# A model that cannot work chunk by chunk loads a lazy X up to this size without being asked.
MAX_LOADED_BYTES = 2**30
# The memory that a row's target, its encoding and its weight take, with temporary copies.
BYTES_PER_ROW = 24


def chunks_of(X: Any) -> Chunks | None:
    """None if X is in memory, or is not a table at all."""
    if (isinstance(X, np.ndarray) and not isinstance(X, np.memmap)) or sparse.issparse(X):
        return None
    if type(X).__module__.startswith(("dask.array", "dask.dataframe")) and X.ndim > 1:
        from elmwood.data.dask_chunks import DaskChunks

        return DaskChunks(X)
    is_array = isinstance(getattr(X, "dtype", None), np.dtype) and hasattr(X, "__getitem__")
    if is_array and len(getattr(X, "shape", ())) > 1 and X.shape[0]:
        chunks = SlicedChunks(X)
        return None if isinstance(X, np.memmap) and len(chunks.bounds) == 2 else chunks
    return None


def computed(values: Any) -> Any:
    """Targets or predictions as an array if they are Dask's, and else as they are."""
    return np.asarray(values) if hasattr(values, "__dask_graph__") else values


def in_memory(X: Any, needed_by: str, chunks: Chunks | None = None) -> Any:
    """X, read whole if it is lazy and small. Pass its `chunks` if they are known already."""
    if (chunks := chunks or chunks_of(X)) is None:
        return X
    remedy = "Pass fewer rows, or call fit on a model that reads chunks, such as an ELM"
    # A mapped file serves as an array without being read, and joblib hands its workers those.
    if chunks.nbytes > MAX_LOADED_BYTES and not isinstance(X, np.memmap):
        raise ValueError(
            f"{needed_by} needs all of X in memory, and X is a lazy {type(X).__name__} of "
            f"{chunks.nbytes / 1e9:,.1f} GB. {remedy}, or load X yourself with X.compute() or X[:]."
        )
    require_free_memory(chunks.nbytes, f"{needed_by} needs all of X, which takes", remedy)
    return chunks.whole()


def first_rows(chunks: Chunks) -> Any:
    """A few rows to check the columns on. A fit whose targets cannot be held is refused here."""
    what = f"The targets and weights of {chunks.n_rows:,} rows need"
    require_free_memory(
        BYTES_PER_ROW * chunks.n_rows, what, "Pass slices of X and y to partial_fit"
    )
    return chunks.head(min(256, 1 + 2**23 // chunks.row_bytes))
