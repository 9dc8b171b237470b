import numpy as np
import pytest

from elmwood.data import chunked_rows, chunks


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that a table of a megabyte has several."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**18)
    monkeypatch.setattr(chunked_rows, "MIN_ROWS", 2000)


@pytest.fixture
def table(rng):
    """X, labels and weights, with what a chunk by itself would get wrong."""
    X = rng.normal(size=(12_000, 9))
    X[:, 0] = np.linspace(-2, 2, len(X))  # The last class is in the last chunks only.
    y = np.digitize(X[:, 0] + np.sin(3 * X[:, 1]) / 2, [-0.5, 1.2])
    X[:, 5] = np.arange(len(X)) == 7777  # This column is constant in the subsample.
    X[9000:9500], y[9000:9500] = X[4000:4500], y[4000:4500]
    X[6000:][rng.random((6000, 9)) < 0.01] = np.nan
    weight = rng.integers(1, 4, len(X)).astype(float)
    weight[:3700] = 0
    return X, y, weight
