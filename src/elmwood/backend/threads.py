"""Python threads for work that BLAS cannot parallelise.

We read BLAS's thread limit, so that threadpoolctl governs these threads too, but never set it: the
limit belongs to the whole process. No thread outlives its call, so forking is safe.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_is_worker = ContextVar("is_worker", default=False)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def has_thread_limit() -> bool:
    """Whether threadpoolctl knows this BLAS.

    It does not know Apple's Accelerate, whose matrix unit is faster than our own threads would be.
    """
    return bool(len(_blas()))


def allowed_threads() -> int:
    """The number of threads that BLAS may use, or 1 inside `in_threads`."""
    if _is_worker.get():
        return 1
    return min((pool.num_threads for pool in _blas().lib_controllers), default=1)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item in parallel, and return the results in order.

    The function should release the GIL, as NumPy does on large arrays, and not use BLAS's threads.
    """
    items = list(items)
    if len(items) <= 1 or (n_threads := min(allowed_threads(), len(items))) == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def drain() -> None:
        token = _is_worker.set(True)
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            list(waiting)  # After an error or an interrupt, the other threads stop too.
            _is_worker.reset(token)

    with ThreadPoolExecutor(n_threads - 1) as pool:
        jobs = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        for job in jobs:
            job.result()
    return results
