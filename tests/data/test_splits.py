import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from elmwood.data.duplicates import find_duplicates
from elmwood.data.splits import assign_folds, k_fold_splits

small_numbers = st.lists(st.integers(0, 12), min_size=2, max_size=60).map(np.array)


@given(small_numbers, st.integers(2, 6))
def test_each_row_is_validated_once_and_never_beside_its_group(groups, n_folds):
    assume(np.ptp(groups))
    folds = assign_folds(groups, n_folds, rng=np.random.default_rng(0))
    splits = k_fold_splits(folds, n_folds)
    validated = np.concatenate([split.validation.positions for split in splits])
    assert_array_equal(np.sort(validated), np.arange(len(groups)))
    for train, validation in splits:
        assert len(train.positions) + len(validation.positions) == len(groups)
        assert not set(groups[train.positions]) & set(groups[validation.positions])


@given(small_numbers, st.integers(2, 6))
def test_every_fold_gets_an_equal_share_of_each_stratum(strata, n_folds):
    folds = assign_folds(np.arange(len(strata)), n_folds, strata, np.random.default_rng(0))
    for stratum in set(strata):
        assert np.ptp(np.bincount(folds[strata == stratum], minlength=n_folds)) <= 1


def test_a_recurring_row_is_always_trained_on_and_counts_once_in_validation():
    weight, recurring = np.arange(1.0, 9), np.arange(8) == 5
    splits = k_fold_splits(np.arange(8) % 4, 4, weight, recurring)
    assert all(5 in split.train.positions for split in splits)
    assert_allclose(sum(np.bincount(*split.validation, minlength=8) for split in splits), weight)


@given(st.lists(st.tuples(*2 * [st.sampled_from([0, -0.0, 1.5, np.nan])]), min_size=1))
def test_duplicates_are_the_equal_rows_in_any_format(rows):
    X = np.array(rows, float)
    known = np.nan_to_num(X, nan=9)
    for matrix in X, X.astype(np.float32), sparse.csr_array(X):
        group, first = find_duplicates(matrix)
        assert_array_equal(group[:, None] == group, (known[:, None] == known).all(axis=2))
        assert_array_equal(group[first], np.arange(len(first)))
