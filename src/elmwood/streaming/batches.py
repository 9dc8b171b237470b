"""Keep a growing list of batches short."""

from collections.abc import Sequence

from elmwood.data.rows import Rows

# Small batches are gathered into blocks of this many rows.
GATHERED_ROWS = 2048


def gathered(batches: Sequence[Rows], last: Rows) -> tuple[Rows, ...]:
    """The batches and `last`, small ones joined so that a row is copied only a few times."""
    earlier = list(batches)
    while earlier and len(earlier[-1]) <= len(last) < GATHERED_ROWS:
        last = Rows.concatenate([earlier.pop(), last])
    return (*earlier, last)
