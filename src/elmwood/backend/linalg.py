"""Cholesky factorisation of matrices that rounding may have left slightly indefinite."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from elmwood.backend import HOST

Factor = TypeVar("Factor")


def retry_with_jitter(
    factorize: Callable[[float], Factor | None], jitter: float, max_retries: int = 20
) -> Factor:
    """Call `factorize(0)`, and while that gives None, try `jitter`, 10 `jitter`, and so on.

    `factorize` adds its argument to the diagonal of its matrix.
    """
    for added in [0.0, *(jitter * 10.0**power for power in range(max_retries))]:
        if (factor := factorize(added)) is not None:
            return factor
    raise np.linalg.LinAlgError(
        f"A matrix is not positive definite, even with {added:g} added to its diagonal."
    )


def jittered_cholesky(matrix: np.ndarray, jitter: float) -> np.ndarray:
    """The lower Cholesky factor of `matrix`, with jitter on its diagonal if it needs any."""
    return retry_with_jitter(lambda added: HOST.cholesky(matrix, added), jitter)


def solve_positive_definite(matrix: np.ndarray, rhs: np.ndarray, jitter: float) -> np.ndarray:
    """matrix⁻¹ rhs."""
    factor = jittered_cholesky(matrix, jitter)
    return HOST.solve_lower(factor, HOST.solve_lower(factor, rhs), transposed=True)


def symmetric(lower: np.ndarray) -> np.ndarray:
    """The whole matrix, from its lower triangle."""
    return np.tril(lower) + np.tril(lower, -1).T
