import multiprocessing
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import OpenBLASController, threadpool_limits

from elmwood import ELMClassifier
from elmwood.backend.threads import allowed_threads, in_threads


def test_threads_keep_the_order_and_pass_on_errors():
    with threadpool_limits(3):
        assert in_threads(lambda i: (i, allowed_threads()), range(9)) == [(i, 1) for i in range(9)]
        with pytest.raises(ZeroDivisionError):
            in_threads(lambda i: 1 / i, [3, 2, 1, 0, 5])
    with threadpool_limits(1):
        assert set(in_threads(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_learning_never_sets_the_thread_limit_of_blas(rng, monkeypatch):
    """The limit is process-wide, so overlapping fits or Ctrl-C could leave it changed for good."""
    X, limits = rng.normal(size=(12_000, 4)), []
    with threadpool_limits(2), monkeypatch.context() as patch:
        patch.setattr(OpenBLASController, "set_num_threads", lambda _, n: limits.append(n))
        model = ELMClassifier(20, alpha=1.0).fit(X[:9000], X[:9000, 0] > 0)
        model.partial_fit(X[9000:], X[9000:, 0] > 0).predict(X)
    assert not limits


@pytest.mark.skipif(sys.platform != "linux", reason="forking is unsafe or impossible elsewhere")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("precision", ["int8", "float64"])
def test_a_model_that_has_used_threads_predicts_in_a_forked_process(rng, precision):
    X = rng.normal(size=(9000, 100))
    model = ELMClassifier(130, alpha=1.0, weight_scale=1, precision=precision, random_state=0)
    with threadpool_limits(2):
        expected = model.fit(X[:1100], X[:1100, 0] > 0).predict(X)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: np.testing.assert_array_equal(model.predict(X), expected)
        )
        child.start()
        child.join(60)
    child.kill()  # in case it hangs
    assert child.exitcode == 0
