"""`minimize` and the ask/tell interface."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, OptimizeResult, rosen

from elmwood.optimize import DE, HCOBSO, PSO, Optimizer, minimize

BOX = [(-2, 3)] * 3


def bowl(x):
    return ((x - 1) ** 2).sum(axis=-1)


def test_defaults_solve_rosenbrock():
    result = minimize(rosen, BOX, rng=0)
    assert isinstance(result, OptimizeResult)
    assert result.success
    assert result.nfev == 3000
    assert_allclose(result.x, 1, atol=1e-2)


def test_scipy_habits():
    result = minimize(
        lambda x, a, b: np.array([(x[0] - a) ** 2 + (x[1] - b) ** 2]),
        Bounds([-1, -1], [4, 4]),
        args=(2, 3),
        method="PSO",
        max_evals=2e3,
        rng=np.random.default_rng(0),
    )
    assert_allclose(result.x, [2, 3], atol=1e-3)


def test_scalars_and_arrays_of_one_value_may_alternate():
    result = minimize(lambda x: (x - 1) ** 2 if x > 0 else np.inf, [(-3, 3)], rng=0)
    assert_allclose(result.x, [1], atol=1e-6)


@pytest.mark.parametrize("vectorized", [False, True])
def test_workers_do_not_change_the_result(vectorized):
    def run(workers):
        fun = lambda x: ((x - 1) ** 2).sum(axis=-1)  # noqa: E731 (a lambda must travel too)
        return minimize(fun, BOX, max_evals=100, rng=3, vectorized=vectorized, workers=workers).x

    with ThreadPoolExecutor(3) as pool:
        for workers in (2, pool.map):
            assert_array_equal(run(workers), run(1))


def test_an_objective_may_overwrite_its_input_and_reuse_its_output():
    buffer = np.empty(1000)

    def untidy(points):
        buffer[: len(points)] = bowl(points)
        points[:] = np.nan
        return buffer[: len(points)]

    tidy = minimize(bowl, BOX, max_evals=300, rng=0)
    assert_array_equal(minimize(untidy, BOX, max_evals=300, rng=0, vectorized=True).x, tidy.x)


def test_global_random_state_is_untouched():
    before = np.random.get_state()  # noqa: NPY002
    minimize(bowl, BOX, max_evals=50)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_target_stops_at_the_first_batch_that_reaches_it():
    result = minimize(bowl, BOX, rng=0, target=1e-3)
    assert result.history.fun[-2] > 1e-3 >= result.fun
    assert result.nfev < 3000
    assert result.success
    assert "target" in result.message


def test_patience_counts_evaluations_without_a_gain_above_tol():
    result = minimize(bowl, BOX, method="de", population_size=10, patience=50, tol=1e9, rng=0)
    assert result.nfev == 60
    assert "No gain" in result.message
    assert minimize(bowl, BOX, method="de", population_size=10, patience=50, rng=0).nfev > 60


@pytest.mark.parametrize("raises", [False, True])
def test_callback_sees_every_batch_and_can_stop(raises):
    seen = []

    def callback(intermediate_result):
        seen.append(intermediate_result)
        if raises and len(seen) == 3:
            raise StopIteration
        return len(seen) == 3

    result = minimize(bowl, BOX, rng=0, callback=callback)
    assert [state.nit for state in seen] == [1, 2, 3]
    assert all(state.fun == bowl(state.x) for state in seen)
    assert (result.nfev, result.fun, result.success) == (seen[-1].nfev, seen[-1].fun, False)


def test_progress_bar_shows_only_on_request(capsys):
    minimize(bowl, BOX, max_evals=77)
    assert capsys.readouterr() == ("", "")
    minimize(bowl, BOX, max_evals=77, verbose=True)
    assert "77/77" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\].*reversed"),
        ({"bounds": [(0, np.inf)]}, r"bounds\[0\].*not finite"),
        ({"bounds": [(None, 1)]}, r"bounds\[0\].*not finite"),
        ({"bounds": [(-1e308, 1e308)]}, "finite width"),
        ({"bounds": Bounds()}, "not finite"),
        ({"bounds": (0, 1)}, "pair"),
        ({"bounds": [(0, 1), (2,)]}, "pair"),
        ({"bounds": []}, "pair"),
        ({"method": "newton"}, "method='newton'.*'hcobso'"),
        ({"max_evals": 0}, "max_evals=0"),
        ({"max_evals": 10.5}, "max_evals=10.5"),
        ({"max_evals": np.inf}, "max_evals=inf"),
        ({"population_size": 2}, "population_size=2"),
        ({"population_size": 25}, "multiple of 10"),
        ({"options": {"pack_sizes": 5}}, "pack_sizes=5"),
        ({"options": {"late": 2}}, "late=2"),
        ({"x0": [0, 0]}, r"x0 has shape \(2,\)"),
        ({"x0": [0, 0, 9]}, "x0 lies outside"),
        ({"workers": 0}, "workers=0"),
        ({"patience": 0}, "patience=0"),
        ({"tol": 1e-3}, "without patience"),
        ({"fun": lambda x: x}, "returns a scalar"),
        ({"fun": lambda x: None}, "one real number"),
        ({"fun": lambda x: 1j}, "one real number"),
        ({"fun": lambda x: x.sum(), "vectorized": True}, r"shape \(\)"),
        ({"fun": lambda x: x.sum(axis=0), "vectorized": True}, r"shape \(3,\)"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": bowl, "bounds": BOX, **keywords})


def test_ask_and_tell_equal_minimize():
    optimizer = HCOBSO(BOX, max_evals=500, rng=4)
    while not optimizer.done:
        optimizer.tell(bowl(optimizer.ask()))
    np.testing.assert_equal(
        dict(optimizer.result()), dict(minimize(bowl, BOX, max_evals=500, rng=4))
    )


def test_calls_out_of_order_are_refused_and_harmless():
    optimizer = DE(BOX, max_evals=10, rng=0)
    with pytest.raises(RuntimeError, match="no best point"):
        optimizer.result()
    with pytest.raises(RuntimeError, match="call ask"):
        optimizer.tell([1.0])
    points = optimizer.ask()
    with pytest.raises(ValueError, match="for 10 points"):
        optimizer.tell([1.0])
    assert_array_equal(optimizer.ask(), points)
    optimizer.tell(bowl(points))
    with pytest.raises(RuntimeError, match="spent"):
        optimizer.ask()


@pytest.mark.parametrize(
    ("method", "max_evals", "size"),
    [(HCOBSO, 1, 10), (HCOBSO, 10_000, 50), (HCOBSO, 300_000, 100), (PSO, 300_000, 40)],
)
def test_population_follows_the_budget(method, max_evals, size):
    assert method(BOX, max_evals=max_evals).population_size == size


def test_a_method_of_ones_own_gets_the_shared_loop():
    class Wild(Optimizer):
        def search(self):
            while True:
                yield self.rng.normal(0, 100, (7, self.n_dims))

    result = minimize(np.sum, BOX, method=Wild, max_evals=100, rng=0)
    assert (result.nfev, result.nit) == (100, 15)
    assert_array_equal(result.x, [-2, -2, -2])


@pytest.mark.parametrize("workers", [1, map])
def test_masked_values_lose(workers):
    def root(points):
        return np.ma.sqrt(points[:, 0])

    result = minimize(root, [(-2, 2)], rng=0, vectorized=True, workers=workers)
    assert 0 <= result.x[0] < 1e-3


def test_a_target_of_none_spends_the_budget():
    assert minimize(bowl, BOX, max_evals=50, target=None, rng=0).nfev == 50
