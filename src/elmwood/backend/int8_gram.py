"""The exact Gram matrix of int8 rows."""

import numpy as np

from elmwood.backend import runtime
from elmwood.backend.threads import in_threads

# Not a power of two, which would map the rows of a transposed strip to the same cache lines.
BLOCK_ROWS = 8256
# Columns are split into strips of at most this many, and only the lower pairs are multiplied.
STRIP = 256


class Int8Gram:
    """Σ qᵀq over at most `runtime.MAX_INT8_TERMS` int8 rows q.

    Several threads `put` their own rows of a block, and `add_block` then adds its Gram matrix.
    """

    def __init__(self, width: int) -> None:
        n_strips = -(-width // STRIP)
        strip = 16 * -(-width // (16 * n_strips))
        self.width = n_strips * strip  # The caller pads its rows to this width with zeros.
        self.sums = np.empty((self.width, self.width), np.int32)  # lower triangle only
        self._is_empty = True
        self._strips = np.empty((n_strips, BLOCK_ROWS, strip), np.int8)

    def put(self, part: slice, codes: np.ndarray) -> None:
        self._strips[:, part] = codes.reshape(len(codes), len(self._strips), -1).swapaxes(0, 1)

    def add_block(self, n_rows: int) -> None:
        right = self._strips[:, :n_rows]
        n_strips, _, strip = right.shape
        tiles = self.sums.reshape(n_strips, strip, n_strips, strip)
        left = in_threads(lambda codes: runtime.transposed(runtime.unsigned(codes)), right)

        def add(pair: tuple[int, int]) -> None:
            i, j = pair
            product = runtime.int8_product(left[i], right[j])
            if self._is_empty:
                tiles[i, :, j] = product
            else:
                tiles[i, :, j] += product

        in_threads(add, ((i, j) for i in range(n_strips) for j in range(i + 1)))
        self._is_empty = False
