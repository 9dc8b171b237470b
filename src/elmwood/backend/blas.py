"""BLAS and LAPACK for row-major arrays, within the sizes that those libraries can handle.

Every product goes through SciPy's BLAS, never NumPy's `@`. The two wheels each bring their own
OpenBLAS, and the idle threads of one would spin while the other works, which halves the speed.

The libraries have three limits:

- OpenBLAS's threaded `syrk` packs each thread's share of the columns into one 32 MiB buffer,
  without checking that they fit. Beyond about 15000 float64 columns, that ends the process.
  `potrf` calls the same code. We split larger matrices into tiles. `gemm`, `gemv` and `trsm` do
  their own splitting, and take any size.
- The workspace of the fast eigensolver, `syevd`, is counted in a 32-bit integer. We switch to
  `syevr` before that overflows.
- LAPACK may index a matrix with a 32-bit integer. We refuse larger eigenproblems.
"""

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg

# `syrk` and `potrf` get matrices of at most this many bytes a row: 8192 columns of float64, or
# 16384 of float32. That leaves room for CPUs on which OpenBLAS packs deeper panels.
MAX_SYRK_ROW_BYTES = 2**16
# The side of the tiles into which a larger matrix is split.
TILE = 4096
# The largest n for which the workspace of `syevd`, 2 n² + 6 n + 1, is below 2³¹.
MAX_SYEVD_SIZE = 32766
# The largest n for which n² is below 2³¹.
MAX_EIGH_SIZE = 46340


def gemv(row: np.ndarray, matrix: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """row · matrix, for a `row` of shape (1, n)."""
    a, trans = _column_major(matrix.T)
    return linalg.get_blas_funcs("gemv", dtype=dtype)(1, a, row[0], trans=trans)[None]


def gemm(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, beta: float, factor: float = 1
) -> np.ndarray:
    """out ← factor · left right + beta · out, for a contiguous `out`."""
    # BLAS is column-major, so it computes outᵀ = rightᵀ leftᵀ.
    (a, trans_a), (b, trans_b) = _column_major(right.T), _column_major(left.T)
    function = linalg.get_blas_funcs("gemm", dtype=out.dtype)
    return function(factor, a, b, beta, out.T, trans_a, trans_b, overwrite_c=True).T


def add_gram(gram: np.ndarray, H: np.ndarray) -> None:
    """gram += HᵀH, in the lower triangle of a contiguous `gram`."""
    if len(gram) * gram.itemsize <= MAX_SYRK_ROW_BYTES:
        _syrk(gram, H, 1)
    else:
        add_gram_by_tiles(gram, H, TILE)


def add_gram_by_tiles(gram: np.ndarray, H: np.ndarray, tile: int, factor: float = 1) -> None:
    """gram += factor · HᵀH, one tile of the lower triangle at a time."""
    parts = [slice(start, start + tile) for start in range(0, len(gram), tile)]
    for i, rows in enumerate(parts):
        # SciPy's wrappers take only contiguous arrays, so each tile is copied out and back.
        left, diagonal = H[:, rows].copy(order="K"), gram[rows, rows].copy()
        _syrk(diagonal, left, factor)
        gram[rows, rows] = diagonal
        for columns in parts[:i]:
            right = H[:, columns].copy(order="K")
            gram[rows, columns] = gemm(left.T, right, gram[rows, columns].copy(), 1, factor)


def cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """Overwrite the lower triangle with its Cholesky factor. Returns None if it is indefinite."""
    if len(matrix) * matrix.itemsize <= MAX_SYRK_ROW_BYTES:
        return _potrf(matrix)
    return cholesky_by_tiles(matrix, TILE)


def cholesky_by_tiles(matrix: np.ndarray, tile: int) -> np.ndarray | None:
    """The blocked algorithm: factorise a corner, solve for the panel below, and update the rest."""
    for start in range(0, len(matrix), tile):
        done, rest = slice(start, start + tile), slice(start + tile, len(matrix))
        if (corner := _potrf(matrix[done, done].copy())) is None:
            return None
        matrix[done, done] = corner
        if rest.start < rest.stop:
            panel = solve_lower(corner, matrix[rest, done].copy().T, matrix.dtype)
            matrix[rest, done] = panel.T
            add_gram_by_tiles(matrix[rest, rest], panel, tile, factor=-1)
    return matrix


def solve_lower(
    factor: np.ndarray, rhs: np.ndarray, dtype: DTypeLike, transposed: bool = False
) -> np.ndarray:
    """F⁻¹ rhs, or F⁻ᵀ rhs, for a lower triangular F."""
    trsm = linalg.get_blas_funcs("trsm", dtype=dtype)
    if rhs.flags.c_contiguous:  # Solving for the transpose from the right spares a reordering.
        return trsm(1, factor.T, rhs.T, side=1, lower=False, trans_a=transposed).T
    return trsm(1, factor.T, rhs, lower=False, trans_a=not transposed)


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The float64 eigenvalues and eigenvectors of a matrix given by its lower triangle."""
    if len(matrix) > MAX_EIGH_SIZE:
        raise ValueError(
            f"This fit needs the eigenvectors of a {len(matrix)} × {len(matrix)} matrix, and "
            f"LAPACK takes at most {MAX_EIGH_SIZE} columns. Use fewer nodes or input columns."
        )
    driver = "evd" if len(matrix) <= MAX_SYEVD_SIZE else "evr"
    upper = matrix.T.astype(np.float64)
    return linalg.eigh(upper, lower=False, overwrite_a=True, check_finite=False, driver=driver)


def _syrk(gram: np.ndarray, H: np.ndarray, factor: float) -> None:
    a, trans = _column_major(H.T)
    syrk = linalg.get_blas_funcs("syrk", dtype=gram.dtype)
    syrk(factor, a, beta=1, c=gram.T, trans=trans, lower=False, overwrite_c=True)


def _potrf(matrix: np.ndarray) -> np.ndarray | None:
    potrf = linalg.get_lapack_funcs("potrf", dtype=matrix.dtype)
    factor, info = potrf(matrix.T, lower=False, clean=False, overwrite_a=True)
    return None if info else factor.T


def _column_major(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """An array that BLAS reads without a copy, and whether BLAS must transpose it."""
    return (matrix, False) if matrix.flags.f_contiguous else (matrix.T, True)
