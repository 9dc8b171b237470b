"""Python threads for work that BLAS cannot share out, within threadpoolctl's limit."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_is_sharing = ContextVar("is_sharing", default=False)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _spinning_blas() -> ThreadpoolController:
    """Its limit holds for the whole process. That of an OpenMP build may be one thread's."""
    return _blas().select(internal_api="openblas").select(threading_layer="pthreads")


def has_thread_limit() -> bool:
    """False with Apple's Accelerate, whose matrix unit outruns what our own threads could do."""
    return bool(len(_blas()))


def allowed_threads() -> int:
    """As many as BLAS may use, or one inside `in_threads`."""
    if _is_sharing.get():
        return 1
    return QUIET_BLAS.n_threads or min(
        (pool.num_threads for pool in _blas().lib_controllers), default=1
    )


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order.

    It should release the GIL, as NumPy does on large arrays, and not start BLAS's own threads.
    """
    items = list(items)
    if len(items) <= 1 or (n_threads := min(allowed_threads(), len(items))) == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def drain() -> None:
        token = _is_sharing.set(True)
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            list(waiting)  # After an error or an interrupt, the other threads stop too.
            _is_sharing.reset(token)

    with ThreadPoolExecutor(n_threads - 1) as pool:
        jobs = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        for job in jobs:
            job.result()
    return results


class _QuietBlas:
    """A context in which BLAS leaves its threads asleep, for small products before `in_threads`.

    Once woken, OpenBLAS's threads spin for a tenth of a second, and hold their cores meanwhile.
    Several threads may be inside at once: the last to leave puts the limit back.
    """

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0
        self.n_threads = 0  # the limit from before, while anyone is inside

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self.n_threads = allowed_threads()
                self._limit = _spinning_blas().limit(limits=1)
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._limit.restore_original_limits()
                self.n_threads = 0


QUIET_BLAS = _QuietBlas()
