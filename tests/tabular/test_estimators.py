"""Tables as they reach the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from elmwood import AutoELMRegressor


def test_a_dask_frame_may_hold_dates_as_text(rng):
    dd = pytest.importorskip("dask.dataframe")
    days = rng.integers(300, size=60)
    X = pd.DataFrame(
        {"sold": (np.datetime64("2021-01-01") + days).astype(str), "x": rng.random(60)}
    )
    model = AutoELMRegressor("fast", random_state=0).fit(X, days)
    assert_allclose(model.predict(dd.from_pandas(X, 2)).compute(), model.predict(X), atol=1e-3)
