"""The fold models of a cross-validation, presented as one model to the scores and the report."""

from collections.abc import Iterator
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

    def _rows_by_model(self, X: pl.DataFrame) -> Iterator[tuple[Any, np.ndarray]]:
        for fold, model in enumerate(self.models):
            if len(rows := np.flatnonzero(X[FOLD] == fold)):
                yield model, rows

    @available_if(is_classifier)
    def predict_proba(self, X: pl.DataFrame) -> np.ndarray:
        classes = self.classes_
        probabilities = np.zeros((X.height, len(classes)))
        for model, rows in self._rows_by_model(X):
            columns = np.searchsorted(classes, model.classes_)
            probabilities[np.ix_(rows, columns)] = model.predict_proba(X[rows])
        return probabilities

    @available_if(is_regressor)
    def predict_interval(self, X: pl.DataFrame, coverage: float = 0.9) -> np.ndarray:
        bounds = np.empty((X.height, 2))
        for model, rows in self._rows_by_model(X):
            bounds[rows] = model.predict_interval(X[rows], coverage)
        return bounds

    def predict(self, X: pl.DataFrame) -> np.ndarray:
        if is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        predicted = np.empty(X.height)
        for model, rows in self._rows_by_model(X):
            predicted[rows] = model.predict(X[rows])
        return predicted

    def targets_and_scores(
        self, X: pl.DataFrame, y: np.ndarray, classes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The targets and the uncalibrated outputs, with a column for each of any `classes`."""
        if classes is None:
            return y[:, None], self.predict(X)[:, None]
        scores = np.zeros((X.height, len(classes)))
        for model, rows in self._rows_by_model(X):
            outputs = model.estimator_.predictor_.scores(model.encode(X[rows]))
            scores[np.ix_(rows, np.searchsorted(classes, model.classes_))] = outputs
        return np.asarray(y[:, None] == classes, float), scores

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.models[0])
