import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from elmwood.data.validation import KEPT_DTYPES, check_inputs


@pytest.mark.parametrize("dtypes", ["ff", "fd", "qf", "?f", "??", "Qq", "eB"])
def test_frames_are_read_as_scikit_learn_reads_them(dtypes):
    frame = pd.DataFrame({f"x{k}": np.arange(3).astype(code) for k, code in enumerate(dtypes)})
    assert_array_equal(
        check_inputs(BaseEstimator(), frame, reset=True), check_array(frame, dtype=KEPT_DTYPES)
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_only_infinity_is_refused_where_the_sum_overflows(dtype):
    X = np.full((50, 3), np.finfo(dtype).max)
    assert_array_equal(check_inputs(BaseEstimator(), X, reset=True), X)
    X[7, :2] = np.nan, np.inf
    with pytest.raises(ValueError, match="infinity"):
        check_inputs(BaseEstimator(), X, reset=True)
