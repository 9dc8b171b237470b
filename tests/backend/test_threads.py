import threading

import pytest
from threadpoolctl import threadpool_limits

from elmwood.backend.threads import allowed_threads, in_threads


def test_threads_keep_the_order_and_pass_on_errors():
    with threadpool_limits(3):
        assert in_threads(lambda i: (i, allowed_threads()), range(9)) == [(i, 1) for i in range(9)]
        with pytest.raises(ZeroDivisionError):
            in_threads(lambda i: 1 / i, [3, 2, 1, 0, 5])
    with threadpool_limits(1):
        assert set(in_threads(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}
