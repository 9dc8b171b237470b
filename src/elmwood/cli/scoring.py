"""Scores on unseen rows, beside those of a model that knows nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import special
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from elmwood.cli.console import aligned
from elmwood.report.metrics import SCORE_NAMES, class_scores, value_scores

FOLD = "\0fold"  # a name that no column of a file has


class FoldModels(BaseEstimator):
    """Answers each row with the model that did not train on it, which its column `FOLD` numbers."""

    def __init__(self, models: list[Any], final: Any) -> None:
        self.models = models
        self.final = final  # trained on all rows, and only described

    @property
    def classes_(self) -> np.ndarray:
        return np.unique(np.concatenate([model.classes_ for model in self.models]))

    @property
    def leaderboard_(self) -> list[dict[str, Any]]:
        return self.final.leaderboard_

    def _parts(self, X: pl.DataFrame) -> Iterator[tuple[Any, np.ndarray]]:
        for fold, model in enumerate(self.models):
            if len(rows := np.flatnonzero(X[FOLD] == fold)):
                yield model, rows

    @available_if(is_classifier)
    def predict_proba(self, X: pl.DataFrame) -> np.ndarray:
        classes = self.classes_
        probabilities = np.zeros((X.height, len(classes)))
        for model, rows in self._parts(X):
            columns = np.searchsorted(classes, model.classes_)
            probabilities[np.ix_(rows, columns)] = model.predict_proba(X[rows])
        return probabilities

    @available_if(is_regressor)
    def predict_interval(self, X: pl.DataFrame, coverage: float = 0.9) -> np.ndarray:
        bounds = np.empty((X.height, 2))
        for model, rows in self._parts(X):
            bounds[rows] = model.predict_interval(X[rows], coverage)
        return bounds

    def predict(self, X: pl.DataFrame) -> np.ndarray:
        if is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        predicted = np.empty(X.height)
        for model, rows in self._parts(X):
            predicted[rows] = model.predict(X[rows])
        return predicted

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.models[0])


def usual_target(y: pl.Series, task: str) -> Any:
    """The most frequent class, or the mean."""
    return y.mode().min() if task == "classification" else y.mean()


def assess(
    model: Any, X: Any, y: np.ndarray, usual: Any, units: np.ndarray | None = None
) -> dict[str, Any]:
    """The scores, the margin of the first at 95 %, and the scores of always saying `usual`."""
    if is_classifier(model):
        return judge_classes(y, model.predict_proba(X), model.classes_, usual, units)
    return judge_values(y, model.predict(X), usual, units)


def judge_classes(
    y: np.ndarray,
    probabilities: np.ndarray,
    classes: np.ndarray,
    usual: Any,
    units: np.ndarray | None = None,
    weight: np.ndarray | None = None,
) -> dict[str, Any]:
    """A row of some `weight` stands for so many."""
    found = class_scores(y, probabilities, classes, weight)
    baseline = class_scores(y, np.ones((len(y), 1)), np.array([usual]), weight)
    losses = (classes[probabilities.argmax(axis=1)] != y) - (1 - found["accuracy"])
    n_rows = len(y) if weight is None else round(weight.sum())
    # Two made-up errors keep a perfect score from claiming no doubt.
    deviations = np.append(losses if weight is None else losses * np.sqrt(weight), [1, 1])
    return found | _margin(deviations, n_rows, units) | {"baseline": baseline}


def judge_values(
    y: np.ndarray, predicted: np.ndarray, usual: float, units: np.ndarray | None = None
) -> dict[str, Any]:
    found, baseline = value_scores(y, predicted), value_scores(y, np.full(len(y), usual))
    spreads = np.square(y - y.mean())
    deviations = np.square(y - predicted) - (1 - found.get("r2", 1)) * spreads
    deviations /= spreads.mean() or 1
    return found | _margin(deviations, len(y), units) | {"baseline": baseline}


def _margin(deviations: np.ndarray, n_rows: int, units: np.ndarray | None) -> dict[str, float]:
    n_units = n_rows if units is None else len(np.unique(units))
    if units is not None:  # Rows of one unit err together.
        deviations = np.append(np.bincount(units, deviations[:n_rows]), deviations[n_rows:])
    freedom = max(n_units - 1, 1)
    error = float(np.linalg.norm(deviations)) / n_rows * (n_units / freedom) ** 0.5
    margin = min(1.0, float(special.stdtrit(freedom, 0.975)) * error) if n_units > 1 else 1.0
    return {"margin": margin, "scored_rows": n_rows}


def score_lines(result: dict[str, Any]) -> list[str]:
    trivial = "most frequent class" if "accuracy" in result else "mean"
    rows = [("", "model", f"always the {trivial}")]
    for key, baseline in result["baseline"].items():
        form = ".4g" if key in {"rmse", "mae"} else "z.3f"
        form = ",.0f" if form == ".4g" and result[key] >= 1000 else form
        margin = f" ± {result['margin']:.3f}" * (key in {"accuracy", "r2"})
        rows.append((SCORE_NAMES[key], f"{result[key]:{form}}{margin}", f"{baseline:{form}}"))
    return aligned(rows)
