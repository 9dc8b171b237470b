"""The fold models of a cross-validation, presented as one model to the scores and the report."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

FOLD = "\0fold"  # a name that no column of a file has


class OutOfFoldModel(BaseEstimator):
    """Predicts each row with the model that did not train on it, which its column `FOLD` gives."""

    def __init__(self, models: list[Any], final: Any = None) -> None:
        self.models = models
        self.final = final  # the model of all rows, whose leaderboard a report shows

    @property
    def leaderboard_(self) -> list[dict[str, Any]]:
        return self.final.leaderboard_

    @property
    def classes_(self) -> np.ndarray:
        return np.unique(np.concatenate([model.classes_ for model in self.models]))

    def _gather(self, X: pl.DataFrame, answer: Callable[[Any, Any], np.ndarray]) -> np.ndarray:
        """Join `answer(model, its rows of X)` of all the models, in the order of X."""
        folds = X[FOLD].to_numpy()
        parts = [answer(self.models[k], X.filter(folds == k)) for k in np.unique(folds)]
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]

    @available_if(is_classifier)
    def predict_proba(self, X: pl.DataFrame) -> np.ndarray:
        return self._gather(X, lambda m, rows: _widened(m.predict_proba(rows), m, self.classes_))

    @available_if(is_regressor)
    def predict_interval(self, X: pl.DataFrame, coverage: float = 0.9) -> np.ndarray:
        return self._gather(X, lambda model, rows: model.predict_interval(rows, coverage))

    def predict(self, X: pl.DataFrame) -> np.ndarray:
        if is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._gather(X, lambda model, rows: model.predict(rows))

    def uncalibrated_scores(self, X: pl.DataFrame, classes: np.ndarray) -> np.ndarray:
        """The outputs of a classifier's readout, with a column for each of the `classes`."""

        def scores(model: Any, rows: pl.DataFrame) -> np.ndarray:
            return _widened(model.estimator_.predictor_.scores(model.encode(rows)), model, classes)

        return self._gather(X, scores)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.models[0])


def _widened(outputs: np.ndarray, model: Any, classes: np.ndarray) -> np.ndarray:
    """The outputs of `model`, with zeros for the `classes` that its training rows lacked."""
    widened = np.zeros((len(outputs), len(classes)))
    widened[:, np.searchsorted(classes, model.classes_)] = outputs
    return widened
