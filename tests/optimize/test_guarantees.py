"""What every method promises, whatever the problem."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from elmwood.optimize import METHODS, minimize

pytestmark = pytest.mark.parametrize("method", METHODS)
ORIGIN_FREE = set(METHODS) - {"fdo"}


class Recorder:
    """A vectorised objective that remembers every point and value."""

    def __init__(self, fun):
        self.fun, self.batches = fun, []

    def __call__(self, points):
        self.batches.append(points.copy())
        return self.fun(points)

    @property
    def points(self):
        return np.concatenate(self.batches)


def sphere(optimum):
    return lambda points: ((points - optimum) ** 2).sum(axis=-1)


def solve(method, fun, bounds, max_evals, rng=0, **keywords):
    return minimize(
        fun, bounds, method=method, max_evals=max_evals, rng=rng, vectorized=True, **keywords
    )


ends = st.floats(-1e300, 1e300) | st.floats(-10, 10)
boxes = st.lists(st.tuples(ends, ends).map(sorted), min_size=1, max_size=6)
hostile = st.lists(st.floats() | st.sampled_from([0.0, 1.0, -1.0]), min_size=1, max_size=8)


@settings(max_examples=15)
@given(box=boxes, max_evals=st.integers(1, 300), answers=hostile, seed=st.integers(0, 99))
def test_budget_bounds_and_best_hold_for_any_box_and_any_values(
    method, box, max_evals, answers, seed
):
    rng, told = np.random.default_rng(seed), []

    def erratic(points):
        told.extend(rng.choice(answers, len(points)))
        return told[-len(points) :]

    fun = Recorder(erratic)
    result = solve(method, fun, box, max_evals, seed)

    lower, upper = np.transpose(box)
    assert len(fun.points) == result.nfev == max_evals
    assert np.all((lower <= fun.points) & (fun.points <= upper))
    losses = np.where(np.isfinite(told), told, np.inf)
    assert result.fun == losses.min()
    assert result.success == np.isfinite(told).any()
    assert_array_equal(result.x, fun.points[losses.argmin()])
    assert_array_equal(result.history.fun, np.minimum.accumulate(losses)[result.history.nfev - 1])
    assert result.history.nfev[-1] == max_evals


@pytest.mark.parametrize(
    "fun", [sphere(0.0), lambda points: np.zeros(len(points))], ids=["converged", "flat"]
)
def test_points_stay_in_bounds_long_after_progress_ends(method, fun):
    fun = Recorder(fun)
    solve(method, fun, [(0, 0.3), (-0.7, 0.1)], 10_000, population_size=10)
    assert np.all((fun.points >= [0, -0.7]) & (fun.points <= [0.3, 0.1]))


def test_finds_a_shifted_optimum_far_better_than_random_search(method):
    fun, box = sphere(np.array([31.0, -64.0, 12.0, 77.0, -45.0])), [(-100, 100)] * 5
    by_chance = fun(np.random.default_rng(0).uniform(-100, 100, (8000, 5))).min()
    assert solve(method, fun, box, 8000).fun < by_chance / 100


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_region_without_finite_values_is_avoided(method, bad):
    def fun(points):
        return np.where(points[:, 0] < 0.2, bad, sphere(0.6)(points) - 5)

    assert_allclose(solve(method, fun, [(-1, 1)] * 2, 3000).x, 0.6, atol=0.05)


def test_result_says_when_no_value_was_finite(method):
    result = solve(method, lambda points: np.full(len(points), np.nan), [(0, 1)] * 3, 200)
    assert not result.success
    assert "No finite value" in result.message
    assert result.fun == np.inf


def test_one_dimension(method):
    assert_allclose(solve(method, sphere(2.5), [(-1, 4)], 1500).x, [2.5], atol=0.02)


def test_equal_bounds_fix_a_coordinate(method):
    result = solve(method, sphere(0.7), [(0.1, 0.1), (-1, 1)], 1500)
    assert result.x[0] == 0.1
    assert result.x[1] == pytest.approx(0.7, abs=0.02)


def test_seed_decides_the_result_vectorised_or_not(method):
    fun, box = sphere(0.3), [(-1, 1)] * 4
    plain = minimize(fun, box, method=method, max_evals=400, rng=1)
    assert_array_equal(solve(method, fun, box, 400, rng=1).x, plain.x)
    assert not np.array_equal(solve(method, fun, box, 400, rng=2).x, plain.x)


def test_only_fdo_notices_where_the_origin_is(method):
    visited = []
    for shift in (0.0, 64.0):
        fun = Recorder(sphere(shift))
        solve(method, fun, [(shift - 3, shift + 5)] * 6, 600)
        visited.append(fun.points - shift)
    assert np.allclose(*visited, rtol=0, atol=1e-9) == (method in ORIGIN_FREE)


def test_an_optimum_at_the_centre_is_no_easier(method):
    def digits(optimum):
        # The box keeps away from the origin, so this holds for FDO too.
        runs = [solve(method, sphere(optimum), [(10, 12)] * 10, 2000, seed) for seed in range(7)]
        return np.median([np.log10(run.fun + 1e-300) for run in runs])

    # A rule that is drawn to the centre gains tens of digits; chance gives one or two.
    assert digits(11.0) > digits(11 + np.linspace(-0.3, 0.4, 10)) - 2


def test_guesses_are_evaluated_first(method):
    guesses = [[0.25, -3.0], [1.0, 2.0]]
    fun = Recorder(sphere(np.array(guesses[0])))
    result = solve(method, fun, [(0, 1), (-4, 4)], 50, x0=guesses)
    assert_array_equal(fun.points[:2], guesses)
    assert result.fun == 0


@pytest.mark.parametrize("size", [4, 5, 7, 13])
def test_small_and_odd_populations(method, size):
    packs = {"hcobso": {"pack_sizes": (size, size)}, "coa": {"pack_size": size}}
    options = packs.get(method.replace("icoa", "coa"))
    result = solve(method, sphere(0.3), [(-1, 1)] * 3, 300, population_size=size, options=options)
    assert result.history.fun[-1] < result.history.fun[0]
