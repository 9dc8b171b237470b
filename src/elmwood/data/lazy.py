"""Where an estimator meets an X that may not be in memory."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from elmwood.data.chunked_rows import ChunkedMatrix
from elmwood.data.chunks import Chunks, SlicedChunks, require_room
from elmwood.data.subsample import SORTED_ROWS

Method = TypeVar("Method", bound=Callable[..., Any])

# What cannot work chunk by chunk loads a lazy X up to this size without being asked.
MAX_LOADED_BYTES = 2**30
# For y as it came, its encoding and the weights, with their temporary copies.
BYTES_A_ROW = 24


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


def in_memory(X: Any, needed_by: str) -> Any:
    """X, read whole if it is lazy and small."""
    return X if (chunks := chunks_of(X)) is None else _whole(X, chunks, needed_by)


def _whole(X: Any, chunks: Chunks, needed_by: str) -> Any:
    remedy = "Pass fewer rows, or call fit on a model that reads chunks, such as an ELM"
    # A mapped file serves as an array without being read, and joblib hands its workers those.
    if chunks.nbytes > MAX_LOADED_BYTES and not isinstance(X, np.memmap):
        raise ValueError(
            f"{needed_by} needs all of X in memory, and X is a lazy {type(X).__name__} of "
            f"{chunks.nbytes / 1e9:,.1f} GB. {remedy}, or load X yourself with X.compute() or X[:]."
        )
    require_room(chunks.nbytes, f"{needed_by} needs all of X, which takes", remedy)
    return chunks.whole()


def training_inputs(estimator: Any, X: Any) -> Any:
    """X checked, or if the estimator can read it in chunks, ready to be checked as it is read."""
    if (chunks := chunks_of(X)) is None:
        return estimator._check_inputs(X, reset=True)
    if not estimator._reads_chunks or chunks.n_rows <= SORTED_ROWS:
        why = f"A fit to only {chunks.n_rows} rows" if estimator._reads_chunks else repr(estimator)
        return estimator._check_inputs(_whole(X, chunks, why), reset=True)
    what = f"The targets and weights of {chunks.n_rows:,} rows need"
    require_room(BYTES_A_ROW * chunks.n_rows, what, "Pass slices of X and y to partial_fit")
    head = chunks.head(min(256, 1 + 2**23 // chunks.row_bytes))
    # The clone goes to the workers, without the results of any earlier fit.
    checker = clone(estimator)
    checker._check_inputs(head, reset=True)
    check = partial(checker._check_inputs, reset=False)
    return ChunkedMatrix(chunks, check, estimator._check_inputs(head, reset=True))


def by_chunks(method: Method) -> Method:
    """Let a method that treats each row of X by itself take a lazy X."""

    @wraps(method)
    def chunked(estimator: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if (chunks := chunks_of(X)) is None:
            return method(estimator, X, *arguments, **options)
        check_is_fitted(estimator)
        # A lazy result belongs to the model as it is now, and has no use for its sums.
        frozen = estimator._for_prediction()
        return chunks.map(lambda chunk: method(frozen, chunk, *arguments, **options))

    return cast(Method, chunked)
