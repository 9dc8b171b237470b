"""Python threads for work that BLAS cannot share out, within threadpoolctl's limit."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "elmwood-worker"


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """As many as BLAS may use, or one inside `in_threads`."""
    if threading.current_thread().name.startswith(_WORKER):
        return 1
    return int(min((pool["num_threads"] for pool in _blas().info()), default=1))


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order.

    It should release the GIL, as NumPy does on large arrays, and not start BLAS's own threads.
    """
    items = list(items)
    if len(items) <= 1 or (n_threads := allowed_threads()) == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(n_threads, _WORKER) as pool:
        return list(pool.map(function, items))
