"""The tiled operations that keep large matrices within the limits of BLAS and LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from elmwood.backend import HOST, blas


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [8, 16, 17, 29])
def test_a_tiled_gram_update_equals_the_product(rng, width, order):
    H, before = np.asarray(rng.normal(size=(5, width)), order=order), rng.random((width, width))
    gram = before.copy()
    blas.add_gram_by_tiles(gram, H, tile=8)
    assert_allclose(gram, before + np.tril(H.T @ H))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("width", [8, 16, 17, 29])
def test_a_tiled_cholesky_factor_equals_lapacks(rng, width, dtype, tolerance):
    H = rng.normal(size=(100, width))
    lower = np.tril(H.T @ H).astype(dtype)
    factor = blas.cholesky_by_tiles(lower.copy(), tile=8)
    assert_allclose(np.tril(factor), np.linalg.cholesky(H.T @ H), atol=tolerance)
    lower[-1, -1] = 0
    assert blas.cholesky_by_tiles(lower, tile=8) is None


class Called(Exception):
    """Stops an operation at its first call of BLAS, and holds the size of that call."""


@pytest.mark.parametrize(("dtype", "width"), [(np.float64, 16_000), (np.float32, 32_000)])
def test_syrk_and_potrf_get_no_matrix_that_overflows_openblas(monkeypatch, dtype, width):
    """The crash itself needs gigabytes, two threads and certain CPUs, so the calls are watched."""

    def stop(*arguments, c=None, **options):
        raise Called(len(arguments[0] if c is None else c))

    for getter in "get_blas_funcs", "get_lapack_funcs":
        monkeypatch.setattr(linalg, getter, lambda name, dtype: stop)
    matrix = np.broadcast_to(dtype(1), (width, width))
    for operation in lambda: blas.add_gram(matrix, matrix[:1]), lambda: blas.cholesky(matrix):
        with pytest.raises(Called) as call:
            operation()
        assert call.value.args[0] <= 8192


def test_an_eigenproblem_beyond_32_bit_indices_is_refused():
    with pytest.raises(ValueError, match="at most 46340 columns"):
        HOST.eigh(np.broadcast_to(0.0, (46341, 46341)))
