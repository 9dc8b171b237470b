"""`SwarmSearchCV`, mostly against scikit-learn's own searches."""

import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import uniform
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris, make_regression
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

from elmwood import ELMRegressor
from elmwood.optimize import METHODS
from elmwood.tuning import Integer, Real, SwarmSearchCV

X, y = make_regression(60, 5, noise=30, random_state=0)
RIDGE_SPACE = {"alpha": Real(1e-2, 1e2, log=True), "fit_intercept": [True, False]}
ONE_SPLIT = [(np.arange(30), np.arange(30, 60))]


class Peak(BaseEstimator):
    """Scores best at a = 0.3, b = 0.8, c = 0.6, and fails to fit where a is negative."""

    fitted: ClassVar[list] = []

    def __init__(self, a=0.0, b=0.0, c=0.0):
        self.a, self.b, self.c = a, b, c

    def fit(self, X, y=None):
        if self.a < 0:
            raise ArithmeticError("a is negative")
        self.fitted.append((self.a, self.b, self.c))
        return self

    def score(self, X, y=None):
        return -((self.a - 0.3) ** 2 + (self.b - 0.8) ** 2 + (self.c - 0.6) ** 2)


def tune_peak(space, random_state=0, **keywords):
    Peak.fitted.clear()
    search = SwarmSearchCV(Peak(), space, cv=ONE_SPLIT, refit=False, random_state=random_state)
    return search.set_params(**keywords).fit(X)


def assert_equals_grid_search(estimator, settings, **fit_params):
    ours = SwarmSearchCV(estimator, RIDGE_SPACE, max_evals=12, random_state=0, **settings)
    ours.set_params(optimizer="pso", population_size=5).fit(X, y, **fit_params)
    grid = [{name: [value] for name, value in p.items()} for p in ours.cv_results_["params"]]
    theirs = GridSearchCV(estimator, grid, **settings).fit(X, y, **fit_params)

    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for name, column in theirs.cv_results_.items():
        if "time" not in name:
            assert_array_equal(ours.cv_results_[name], column, strict=True, err_msg=name)
    for name in ("best_index_", "best_params_", "n_splits_", "multimetric_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_allclose(ours.predict(X), theirs.predict(X))
    return ours, theirs


def two_metrics(estimator, X, y):
    return {"bias": -abs(np.mean(estimator.predict(X) - y)), "r2": estimator.score(X, y)}


@pytest.mark.parametrize(
    ("settings", "fit_params"),
    [
        ({"cv": 3, "return_train_score": True}, {}),
        ({"cv": 2, "scoring": ["r2", "neg_max_error"], "refit": "neg_max_error"}, {}),
        ({"cv": 2, "scoring": two_metrics, "refit": "r2"}, {}),
        ({"cv": GroupKFold(2)}, {"groups": np.arange(60) % 7, "sample_weight": np.arange(60.0)}),
    ],
)
def test_results_equal_a_grid_search_over_the_same_candidates(settings, fit_params):
    ours, theirs = assert_equals_grid_search(Ridge(), settings, **fit_params)
    assert ours.best_score_ == theirs.best_score_
    assert ours.score(X, y) == theirs.score(X, y)


def test_a_callable_picks_the_candidate_to_refit():
    ours, _ = assert_equals_grid_search(Ridge(), {"cv": 2, "refit": lambda results: 3})
    assert ours.best_index_ == 3


def test_a_failed_refit_leaves_the_search_as_it_was():
    search = SwarmSearchCV(Ridge(), RIDGE_SPACE, max_evals=3, cv=ONE_SPLIT, random_state=0)
    predictions, params = search.fit(X, y).predict(X), search.best_params_
    with pytest.raises(ValueError, match="NaN"):  # No split holds the last row.
        search.set_params(random_state=1).fit(np.vstack([X, X[0]]), np.r_[y, np.nan])
    assert_array_equal(search.predict(X), predictions)
    assert search.best_params_ == params


@pytest.mark.parametrize("index", [-1, 3, 0.5])
def test_a_callable_must_pick_a_candidate(index):
    search = SwarmSearchCV(Ridge(), RIDGE_SPACE, max_evals=3, cv=ONE_SPLIT, refit=lambda _: index)
    with pytest.raises((TypeError, ValueError), match="What refit returns"):
        search.fit(X, y)


def test_a_search_without_a_refit_keeps_no_earlier_estimator():
    search = SwarmSearchCV(Ridge(), RIDGE_SPACE, max_evals=3, cv=ONE_SPLIT).fit(X, y)
    assert not hasattr(search.set_params(refit=False).fit(X, -y), "best_estimator_")


def test_a_tuned_regressor_keeps_its_intervals():
    search = SwarmSearchCV(ELMRegressor(5), {"alpha": [0.1, 1]}, cv=ONE_SPLIT).fit(X, y)
    expected = search.best_estimator_.predict_interval(X, 0.5)
    assert_array_equal(search.predict_interval(X, coverage=0.5), expected)


def test_metadata_goes_where_it_is_requested():
    weights = np.arange(60.0)
    with config_context(enable_metadata_routing=True):
        ours, theirs = assert_equals_grid_search(
            Ridge().set_fit_request(sample_weight="for_fit"),
            {
                "cv": GroupKFold(2),
                "scoring": make_scorer(r2_score).set_score_request(sample_weight="for_score"),
            },
            groups=np.arange(60) % 7,
            for_fit=weights,
            for_score=weights[::-1],
        )
        assert ours.score(X, y, for_score=weights) == theirs.score(X, y, for_score=weights)


def test_beats_random_search_on_a_smooth_peak():
    space = dict.fromkeys("abc", uniform(0, 1))
    ours = [tune_peak(space, seed).best_score_ for seed in range(8)]
    theirs = [
        RandomizedSearchCV(Peak(), space, n_iter=60, cv=ONE_SPLIT, random_state=seed)
        .fit(X)
        .best_score_
        for seed in range(8)
    ]
    assert np.mean(ours) > np.mean(theirs) / 2


@pytest.mark.parametrize("optimizer", METHODS)
def test_spends_the_whole_budget_and_fits_no_point_twice(optimizer):
    search = tune_peak(dict.fromkeys("abc", Integer(0, 3)), optimizer=optimizer, max_evals=50)
    assert len(Peak.fitted) == len(set(Peak.fitted)) == len(search.cv_results_["params"]) == 50


@pytest.mark.parametrize(
    ("space", "max_evals", "size"),
    [
        ({"a": [0, 1, 2], "b": Integer(1, 9, log=True), "c": Real(0.5, 0.5)}, 10**9, 27),
        (dict.fromkeys("abc", Integer(1, 7)), 400, 343),
        ({"a": Real(1.0, np.nextafter(1.0, 2))}, 60, 2),
    ],
)
def test_a_small_space_is_covered_once(space, max_evals, size):
    tune_peak(space, max_evals=max_evals)
    assert len(Peak.fitted) == len(set(Peak.fitted)) == size


@pytest.mark.parametrize("max_evals", [1, 3, 21])
def test_a_budget_that_ends_within_a_batch(max_evals):
    tune_peak({"a": (0.0, 1.0)}, max_evals=max_evals)
    assert len(Peak.fitted) == max_evals


def test_every_batch_sees_the_same_shuffled_splits():
    cv = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    search = SwarmSearchCV(Ridge(), {"tol": (1e-5, 1e-4)}, cv=cv, max_evals=30).fit(X, y)
    assert np.ptp(search.cv_results_["split0_test_score"]) == 0


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_the_seed_decides_the_candidates(seed):
    def candidates(number):
        return tune_peak({"a": (0.0, 1.0)}, seed(number), max_evals=5).cv_results_["params"]

    assert candidates(1) == candidates(1) != candidates(2)


def test_n_jobs_does_not_change_the_result():
    one, two = (
        SwarmSearchCV(Ridge(), RIDGE_SPACE, max_evals=30, cv=2, n_jobs=n_jobs, random_state=0)
        .fit(X, y)
        .cv_results_
        for n_jobs in (1, 2)
    )
    assert one["params"] == two["params"]
    assert_allclose(one["mean_test_score"], two["mean_test_score"])


def test_failed_fits_rank_last_with_one_warning():
    with pytest.warns(FitFailedWarning, match="a is negative") as caught:
        search = tune_peak({"a": (-1.0, 1.0)})
    results = search.cv_results_
    failed = results["param_a"] < 0
    assert len(caught) == 1
    assert_array_equal(np.isnan(results["mean_test_score"]), failed)
    assert_array_equal(results["rank_test_score"][failed], (~failed).sum() + 1)
    assert search.best_params_["a"] == pytest.approx(0.3, abs=0.05)


def test_error_score_is_a_number_or_raises():
    with pytest.warns(FitFailedWarning):
        assert -9 in tune_peak({"a": [-1, 1]}, error_score=-9).cv_results_["mean_test_score"]
    with pytest.raises(ArithmeticError):
        tune_peak({"a": [-1, 1]}, error_score="raise")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"search_space": {}}, "search_space="),
        ({"search_space": [{"a": [1]}]}, "one dict"),
        ({"search_space": {"d": [1]}}, "Invalid parameter 'd'"),
        ({"search_space": {"a": [-1, -2]}}, "(?s)All the 2 fits failed.*a is negative"),
        ({"optimizer": "newton"}, "optimizer='newton'"),
        ({"max_evals": 0}, "max_evals == 0"),
        ({"error_score": "ignore"}, "error_score='ignore'"),
        ({"scoring": "nonsense"}, "nonsense"),
        ({"scoring": ["r2", "neg_max_error"], "refit": True}, "which metric"),
        ({"cv": []}, "no splits"),
    ],
)
def test_bad_input_is_named_before_any_fit(keywords, message):
    with pytest.raises(ValueError, match=message):
        tune_peak({"a": [1]}, **keywords)
    assert Peak.fitted == []


def test_tunes_a_pipeline_and_leaves_its_choices_unfitted():
    iris = load_iris(as_frame=True)
    scalers = [StandardScaler(), MinMaxScaler()]
    space = {"scale": scalers, "svm__C": (0.1, 10, "log"), "svm__degree": (1, 3)}
    pipeline = Pipeline([("scale", None), ("svm", SVC(kernel="poly"))])
    search = SwarmSearchCV(pipeline, space, max_evals=8, cv=2, random_state=0)
    search = pickle.loads(pickle.dumps(search.fit(iris.data, iris.target)))
    assert search.score(iris.data, iris.target) > 0.9
    assert list(search.feature_names_in_) == iris.feature_names
    assert list(search.classes_) == [0, 1, 2]
    assert not any(hasattr(scaler, "scale_") for scaler in scalers)


def test_offers_only_the_methods_of_its_estimator():
    search = SwarmSearchCV(PCA(), {"n_components": (1, 3)}, cv=2)
    assert not hasattr(search, "predict")
    with pytest.raises(NotFittedError):
        search.transform(X)
    assert search.fit(X).transform(X).shape == (60, search.best_params_["n_components"])
    assert not hasattr(search.set_params(refit=False), "transform")


def test_progress_bar_counts_candidates(capsys):
    tune_peak({"a": (0.0, 1.0)}, max_evals=7, verbose=True)
    assert "7/7" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [Ridge(), RidgeClassifier()])
def test_passes_every_estimator_check_that_randomized_search_passes(estimator):
    space, settings = {"alpha": [0.1, 1.0]}, {"cv": 2, "error_score": "raise", "random_state": 0}
    results = check_estimator(SwarmSearchCV(estimator, space, **settings), on_fail=None)
    passed = [result["check_name"] for result in results if result["status"] == "passed"]
    assert len(passed) > 40
    reference = RandomizedSearchCV(estimator, space, n_iter=2, **settings)
    for search, check in estimator_checks_generator(reference):
        if getattr(check, "func", check).__name__ not in passed:
            with pytest.raises(Exception):  # noqa: B017, PT011 (a check may fail in any way)
                check(search)
