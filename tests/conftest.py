import os

import numpy as np
import pytest
from hypothesis import settings
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import train_test_split

# The tests of exported models load the runtime themselves.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Each core has a worker process, which inherits these. Their thread pools would crowd each other.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def digits():
    """X, X_test, y, y_test."""
    return train_test_split(*load_digits(return_X_y=True), test_size=0.4, random_state=0)


@pytest.fixture
def friedman():
    """X, X_test, y, y_test of a noisy, non-linear regression."""
    X, y = make_friedman1(1000, n_features=6, noise=1.0, random_state=0)
    return train_test_split(X, y, test_size=0.5, random_state=0)


@pytest.fixture
def stand_in(monkeypatch):
    """CPU tensors that refuse what CUDA's would, and count their traffic."""
    pytest.importorskip("torch")
    from tests.stand_in import installed

    yield from installed(monkeypatch)


@pytest.fixture
def cuda(request):
    """The name of a PyTorch device: the GPU if there is one, and else the stand-in."""
    if not pytest.importorskip("torch").cuda.is_available():
        request.getfixturevalue("stand_in")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture
def laplacian():
    """The graph of nearest neighbours, written naively."""

    def of(X, n_neighbors):
        distances = cdist(X, X)
        reach = np.sort(distances, axis=1)[:, [n_neighbors]]
        heat = np.exp(-2 * distances**2 / (reach * reach.T)) * (distances <= reach)
        edges = (heat + heat.T) / 2
        return np.diag(edges.sum(axis=1)) - edges

    return of
