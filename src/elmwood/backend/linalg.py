"""Factorise a penalty matrix that rounding may have left slightly indefinite."""

import numpy as np

from elmwood.backend import HOST


def firm_cholesky(matrix: np.ndarray, floor: float) -> np.ndarray:
    """The lower factor of `matrix`, shifted by as few tenfold steps from `floor` as it takes."""
    shift = 0.0
    while (factor := HOST.cholesky(matrix, shift)) is None:
        shift = 10 * shift + floor
    return factor


def solve_definite(matrix: np.ndarray, rhs: np.ndarray, floor: float) -> np.ndarray:
    factor = firm_cholesky(matrix, floor)
    return HOST.solve_lower(factor, HOST.solve_lower(factor, rhs), transposed=True)


def symmetric(lower: np.ndarray) -> np.ndarray:
    """The whole matrix, from its lower triangle."""
    return np.tril(lower) + np.tril(lower, -1).T
