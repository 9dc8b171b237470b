"""The usual scores of a classifier or a regressor."""

from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier

from elmwood.plots.inputs import as_targets, encode_labels

SCORE_NAMES = {
    "accuracy": "accuracy",
    "recall": "recall",
    "g_mean": "G-mean",
    "f1": "F1",
    "auc": "AUC",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}


def scores(model: Any, X: Any, y: Any) -> dict[str, float]:
    """Accuracy, recall, G-mean, F1 and AUC; or R², RMSE and MAE.

    Recall, F1 and AUC are plain means over the classes in y, each against the rest, and G-mean is
    the geometric mean of their recalls. A score that these rows do not define is left out.
    """
    y = as_targets(model, y)
    if is_classifier(model):
        return classification_scores(y, np.asarray(model.predict_proba(X)), model.classes_)
    return regression_scores(y, np.asarray(model.predict(X)))


def classification_scores(
    y: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, weight: np.ndarray | None = None
) -> dict[str, float]:
    """y may hold labels that are not among the `classes`. Those rows count as wrong."""
    truth, _ = encode_labels(y, classes)
    predicted, present = probabilities.argmax(axis=1), np.unique(truth)
    _, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, labels=present, sample_weight=weight, zero_division=0
    )
    result = {
        "accuracy": np.average(truth == predicted, weights=weight),
        "recall": recall.mean(),
        "g_mean": np.prod(recall ** (1 / len(recall))),
        "f1": f1.mean(),
    }
    if len(present) > 1:
        aucs = [
            metrics.roc_auc_score(truth == k, probabilities[:, k], sample_weight=weight)
            if k < len(classes)
            else 0.5
            for k in present
        ]
        result["auc"] = np.mean(aucs)
    return {name: float(value) for name, value in result.items()}


def regression_scores(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    result = {"r2": metrics.r2_score(y, predicted)} if np.ptp(y, axis=0).all() else {}
    result["rmse"] = metrics.root_mean_squared_error(y, predicted)
    result["mae"] = metrics.mean_absolute_error(y, predicted)
    return {name: float(value) for name, value in result.items()}
