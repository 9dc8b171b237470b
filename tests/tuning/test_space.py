"""Ranges, and the ways to write them."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from elmwood.tuning import Categorical, Integer, Real
from elmwood.tuning.space import SearchSpace

quick = settings(derandomize=True, deadline=None, database=None)
EVEN = (np.arange(1200) + 0.5) / 1200


def values(entry, units):
    space = SearchSpace({"p": entry})
    return [space.params(space.key([unit]))["p"] for unit in units]


@quick
@given(st.tuples(*[st.floats(1e-300, 1e300)] * 2).map(sorted), st.booleans(), st.floats(0, 1))
def test_reals_stay_in_range_and_reach_both_ends(ends, log, unit):
    first, value, last = values(Real(*ends, log), [0, unit, 1])
    assert [first, last] == ends
    assert first <= value <= last


@quick
@given(st.tuples(*[st.integers(1, 10**12)] * 2).map(sorted), st.booleans(), st.floats(0, 1))
def test_integers_stay_in_range_and_reach_both_ends(ends, log, unit):
    first, value, last = values(Integer(*ends, log), [0, unit, 1])
    assert [first, last] == ends
    assert first <= value <= last
    assert type(value) is int


@pytest.mark.parametrize(
    "entry", [Integer(-1, 1), (-1, 1), [-1, 0, 1], range(-1, 2), (-1, 0, 1), stats.randint(-1, 2)]
)
def test_each_value_gets_an_equal_share(entry):
    assert Counter(values(entry, EVEN)) == {-1: 400, 0: 400, 1: 400}
    assert values(entry, [0, 1]) == [-1, 1]
    assert SearchSpace({"p": entry}).size == 3


@pytest.mark.parametrize(
    "entry", [Real(0.01, 100, log=True), (0.01, 100, "log"), stats.loguniform(0.01, 100)]
)
def test_each_decade_gets_an_equal_share(entry):
    assert values(entry, [0.25, 0.5, 0.75]) == pytest.approx([0.1, 1, 10])


def test_unbounded_distributions_give_finite_values():
    assert np.isfinite(values(stats.norm(), [0, 1])).all()


def test_choices_may_be_anything_and_count_once():
    weights = {0: 1}
    choices = [1, 1.0, True, 1, None, weights, weights, (5, 5)]
    found = values(Categorical(choices), (np.arange(6) + 0.5) / 6)
    assert repr(found) == repr([1, 1.0, True, None, weights, (5, 5)])
    assert values((True, False), [0, 1]) == [True, False]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ((2, 1), "reversed"),
        ((0.0, 1.0, "log"), "positive"),
        ((0.1, 1.0, "lgo"), "not a scale"),
        ((0.0, np.inf), "finite"),
        ([], "lists nothing"),
        ("rbf", "not a range"),
        (3, "not a range"),
    ],
)
def test_bad_ranges_are_named(entry, message):
    with pytest.raises(ValueError, match=rf"search_space\['p'\].*{message}"):
        SearchSpace({"p": entry})


def test_integer_refuses_fractional_ends():
    with pytest.raises(ValueError, match="two integers"):
        Integer(1, 2.5)
