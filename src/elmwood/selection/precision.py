"""Which precisions a fit tries. "auto" starts narrow, and widens where rounding limits the fit."""

from elmwood.backend import Backend, float_type, select
from elmwood.backend.threads import has_thread_limit
from elmwood.data.rows import Rows

PRECISIONS = ("int8", "float32", "float64")
# Below this many multiplications, float64 costs less than finding out whether it is needed.
SMALL_WORK = 1e10
# With fewer nodes, the work around the products outweighs what 8 bits save.
MIN_BYTE_NODES = 200
# With fewer rows for each node, rounding misleads the search for a penalty.
SEARCHED_ROWS_PER_NODE = 5


def first_backend(precision: str, device: str, rows: Rows, width: int) -> Backend:
    """The floating-point backend for all that comes before the readout's pass over the rows."""
    if precision == "auto":
        n_rows, n_features = rows.X.shape
        small = n_rows * int(width) * (min(n_rows, int(width)) + n_features) <= SMALL_WORK
        precision = "float64" if small else "float32"
    return select(device, float_type(precision))


def precisions_to_try(precision: str, first: Backend, narrowest: str) -> tuple[str, ...]:
    """For the user's `precision`, where a trial fit expects nothing below `narrowest` to serve."""
    if precision == "int8" and first.has_int8_products:
        return ("int8",)
    if precision != "auto" or first.precision == "float64":
        return (first.precision,)
    if narrowest == "int8" and not _gains_by_bytes(first):
        narrowest = "float32"
    return PRECISIONS[PRECISIONS.index(narrowest) :]


def quantizes_layers(precision: str, backend: Backend) -> bool:
    """Whether large layers multiply in 8 bits. Their rounding costs far less than that of sums."""
    if precision == "auto" and backend.precision == "float32":
        return _gains_by_bytes(backend)
    return backend.precision == "int8"


def _gains_by_bytes(backend: Backend) -> bool:
    return backend.has_int8_products and has_thread_limit()


def narrowest_for_shape(n_rows: int, width: int, alpha: float | str) -> str:
    rows_per_node = SEARCHED_ROWS_PER_NODE if alpha == "auto" else 1
    return "int8" if MIN_BYTE_NODES <= width < n_rows / rows_per_node - 1 else "float32"


def widest_of(*precisions: str) -> str:
    return max(precisions, key=PRECISIONS.index)
