"""Refuse work that cannot fit before anything large is allocated."""

from bisect import bisect_right
from collections.abc import Callable

from elmwood.backend import HOST, Backend


def require_memory(
    bytes_needed: Callable[[int, int], float], parameter: str, width: int, backend: Backend
) -> None:
    """Raise a MemoryError unless `bytes_needed(width, itemsize)` bytes are free.

    The message names `parameter`, and the largest width that would fit.
    """
    needed = bytes_needed(width, backend.dtype.itemsize)
    if needed < 2**26:  # Asking the system would noticeably slow so small a job.
        return
    free = min(backend.free_memory(), HOST.free_memory())
    if needed <= free:
        return
    # The advice should hold even if free memory shrinks a little, or the fit needs float64.
    fitting = bisect_right(
        range(1, min(width, 2**40)), 0.9 * free, key=lambda w: bytes_needed(w, 8)
    )
    named = parameter in {"n_centers", "n_filters"}  # Neither is called a width.
    setting = f"{parameter}={fitting}" if named else f"A width of {fitting}"
    remedy = f"{setting} fits" if fitting else "Use fewer columns or targets"
    raise MemoryError(
        f"{parameter} asks for {width} nodes, which need about {needed / 1e9:,.1f} GB of memory "
        f"in {backend.dtype}, and {free / 1e9:,.1f} GB are free. {remedy}."
    )
