"""`SwarmSearchCV`: cross-validated hyperparameter search by a population method."""

import numbers
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from elmwood.data.tensors import on_host
from elmwood.optimize import Optimizer
from elmwood.optimize.methods import get_method
from elmwood.tuning.explore import explore
from elmwood.tuning.results import FoldResult, build_cv_results, report_failures, score_fold
from elmwood.tuning.space import Key, SearchSpace


def _to_host(y: Any, params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """scikit-learn's splitters and metrics cannot read CUDA tensors."""
    return on_host(y), {name: on_host(value) for name, value in params.items()}


def _delegated(name: str) -> Any:
    """Return a method that calls `best_estimator_`'s, and exists only if that one does."""

    def exists(search: "SwarmSearchCV") -> bool:
        search._require_refit(name)
        return hasattr(getattr(search, "best_estimator_", search.estimator), name)

    def method(self: "SwarmSearchCV", X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *arguments, **options)

    method.__name__, method.__qualname__ = name, f"SwarmSearchCV.{name}"
    method.__doc__ = f"Call `{name}` of `best_estimator_`."
    return available_if(exists)(method)


class SwarmSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Tune an estimator's parameters by cross-validation, with a population method.

    It is used like `RandomizedSearchCV`, but each batch of candidates depends on the scores so
    far. No candidate is fitted twice, and all are scored on the same splits.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn estimator or pipeline.
    search_space : dict
        For each parameter's name, one of: `Real`, `Integer` or `Categorical`; a tuple
        ``(low, high)`` or ``(low, high, "log")``, of integers if both ends are; a list of
        choices; a SciPy distribution.
    optimizer : str or subclass of Optimizer, default="hcobso"
        Any method of `elmwood.optimize`.
    max_evals : int, default=60
        The number of distinct candidates to score; fewer only if the space has no more.
    population_size : int, optional
        By default it follows from `max_evals`.
    optimizer_options : dict, optional
        The method's own parameters.
    cv, scoring, n_jobs, pre_dispatch, error_score, return_train_score
        As in `RandomizedSearchCV`. With several metrics, the search follows the one that `refit`
        names, or else the first.
    refit : bool, str or callable, default=True
        Whether to fit `best_estimator_` on all rows. With several metrics, the name of the one
        that decides. A callable maps `cv_results_` to `best_index_`.
    random_state : int, RandomState or Generator, optional
        The seed of the search. One seed gives one result, whatever `n_jobs` is.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    cv_results_ : dict of arrays
        The columns of `RandomizedSearchCV`, with candidates in the order they were tried.
    best_params_, best_score_, best_index_, best_estimator_, refit_time_
        As in `RandomizedSearchCV`.
    scorer_, multimetric_, n_splits_, classes_, n_features_in_, feature_names_in_
        Likewise.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> space = {"C": (1e-2, 1e3, "log"), "kernel": ["linear", "rbf"]}
    >>> search = SwarmSearchCV(SVC(), space, max_evals=20, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95)
    True
    """

    def __init__(
        self,
        estimator: Any,
        search_space: Mapping[str, Any],
        *,
        optimizer: str | type[Optimizer] = "hcobso",
        max_evals: int = 60,
        population_size: int | None = None,
        optimizer_options: Mapping[str, Any] | None = None,
        cv: Any = None,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.search_space = search_space
        self.optimizer = optimizer
        self.max_evals = max_evals
        self.population_size = population_size
        self.optimizer_options = optimizer_options
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.n_jobs = n_jobs
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the best candidate on all rows.

        `params` go to the estimator's `fit`, but `groups` goes to the splitter; with metadata
        routing enabled, each goes where it is requested.
        """
        space = SearchSpace(self.search_space)
        check_scalar(self.max_evals, "max_evals", numbers.Integral, min_val=1)
        failed_score = self._failed_score()
        scorer = self._scorer()
        y, params = _to_host(y, params)
        X, y = indexable(X, y)
        split_params, fold_params, refit_params = self._route(params)
        # Split once: a shuffling splitter would give each batch different folds.
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **split_params))
        if not splits:
            raise ValueError(f"cv={self.cv!r} gave no splits; pass a number or a splitter.")

        candidates, fold_results = self._search(space, splits, X, y, fold_params)
        report_failures(fold_results, failed_score)
        results = build_cv_results(candidates, fold_results, failed_score)
        metric = self._deciding_metric([fold for folds in fold_results for fold in folds])

        ranks = results[f"rank_test_{metric}"]
        best = self.refit(results) if callable(self.refit) else int(ranks.argmin())
        last = len(candidates) - 1
        check_scalar(best, "What refit returns", numbers.Integral, min_val=0, max_val=last)
        best_params = candidates[best]

        # Nothing is stored until the refit has worked, so a failure leaves the search as it was.
        if self.refit:
            started, model = time.perf_counter(), self._configured(best_params)
            model.fit(*([X] if y is None else [X, y]), **refit_params)
            self.best_estimator_, self.refit_time_ = model, time.perf_counter() - started
        else:
            for name in "best_estimator_", "refit_time_":  # They would be an earlier search's.
                self.__dict__.pop(name, None)
        self.best_index_, self.best_params_ = best, best_params
        self.best_score_ = results[f"mean_test_{metric}"][best]
        self.cv_results_, self.n_splits_, self.scorer_ = results, len(splits), scorer
        self.multimetric_, self._metric = isinstance(scorer, dict) or metric != "score", metric
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score `best_estimator_` by the metric that the search followed."""
        self._require_refit("score")
        check_is_fitted(self)
        y, params = _to_host(y, params)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        scorer = self.scorer_[self._metric] if isinstance(self.scorer_, dict) else self.scorer_
        score = scorer(self.best_estimator_, X, y, **params)
        return score[self._metric] if isinstance(score, dict) else score

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    predict_interval = _delegated("predict_interval")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.best_estimator_.feature_names_in_

    def get_metadata_routing(self) -> Any:
        """Route metadata to the estimator, the scorer and the splitter, as a grid search does."""
        to_split = MethodMapping().add(caller="fit", callee="split")
        return self._fold_router().add(splitter=self.cv, method_mapping=to_split)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.pairwise = inner.input_tags.pairwise
        tags.input_tags.sparse = inner.input_tags.sparse
        return tags

    def _search(
        self, space: SearchSpace, splits: list[Any], X: Any, y: Any, params: dict[str, Any]
    ) -> tuple[list[dict[str, Any]], list[list[FoldResult]]]:
        """Return the candidates that were tried, and how each did on each fold."""
        start = partial(
            get_method(self.optimizer, argument="optimizer"),
            rng=self._rng(),
            population_size=self.population_size,
            **(self.optimizer_options or {}),
        )
        score = partial(
            delayed(score_fold),
            scoring=self.scoring,
            return_train_score=self.return_train_score,
            raise_errors=self.error_score == "raise",
        )
        candidates: list[dict[str, Any]] = []
        fold_results: list[list[FoldResult]] = []

        def loss(keys: list[Key]) -> list[float]:
            batch = [space.params(key) for key in keys]
            models = map(self._configured, batch)
            folds = parallel(score(model, s, X, y, params) for model in models for s in splits)
            candidates.extend(batch)
            fold_results.extend(
                folds[i : i + len(splits)] for i in range(0, len(folds), len(splits))
            )
            if bar is not None:
                bar.update(len(batch))
            name, failed = f"test_{self._deciding_metric(folds)}", self._failed_score()
            scores = [fold.values.get(name, failed) for fold in folds]
            return list(-np.reshape(scores, (len(batch), -1)).mean(axis=1))

        total = min(self.max_evals, space.size)
        progress = tqdm(total=total, unit="candidate") if self.verbose else nullcontext()
        with Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch) as parallel, progress as bar:
            explore(loss, space, start, self.max_evals)
        return candidates, fold_results

    def _configured(self, params: dict[str, Any]) -> Any:
        # A parameter may itself be an estimator, which fitting must not touch.
        return clone(self.estimator).set_params(**clone(params, safe=False))

    def _scorer(self) -> Any:
        if not isinstance(self.scoring, list | tuple | set | dict):
            return check_scoring(self.estimator, self.scoring)
        check_scoring(self.estimator, self.scoring)
        self._choose_metric(list(self.scoring))
        named = self.scoring if isinstance(self.scoring, dict) else {s: s for s in self.scoring}
        return {name: check_scoring(self.estimator, scoring) for name, scoring in named.items()}

    def _deciding_metric(self, folds: list[FoldResult]) -> str:
        # A callable `scoring` names its metrics only by returning them.
        values = next((fold.values for fold in folds if not fold.failure), {"test_score": 0.0})
        metrics = [name.removeprefix("test_") for name in values if name.startswith("test_")]
        return "score" if metrics == ["score"] else self._choose_metric(metrics)

    def _choose_metric(self, metrics: list[str]) -> str:
        if isinstance(self.refit, str) and self.refit in metrics:
            return self.refit
        if callable(self.refit) or not self.refit:
            return metrics[0]
        raise ValueError(
            f"refit={self.refit!r} does not say which metric decides; set it to one of {metrics}, "
            "to a callable or to False."
        )

    def _failed_score(self) -> float:
        if self.error_score == "raise":
            return np.nan
        if isinstance(self.error_score, numbers.Real):
            return float(self.error_score)
        raise ValueError(f"error_score={self.error_score!r} is unknown; give 'raise' or a number.")

    def _route(self, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """Divide `params` among the splitter, each fold (fit and score) and the refit."""
        if not get_config()["enable_metadata_routing"]:
            fit_params = {name: value for name, value in params.items() if name != "groups"}
            return {"groups": params.get("groups")}, fit_params, fit_params
        routed = process_routing(self, "fit", **params)
        used = self._fold_router().consumes("fit", params)
        return routed.splitter.split, {name: params[name] for name in used}, routed.estimator.fit

    def _fold_router(self) -> Any:
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        to_score = MethodMapping().add(caller="fit", callee="score")
        to_score.add(caller="score", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add(estimator=self.estimator, method_mapping=to_fit)
            .add(scorer=check_scoring(self.estimator, self.scoring), method_mapping=to_score)
        )

    def _rng(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state)

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"{name} needs a fitted best_estimator_, but refit=False; set refit=True, or fit "
                "an estimator with best_params_ yourself."
            )
