"""A model's scores, with their margin of error and those of a baseline that ignores the inputs."""

from typing import Any

import numpy as np
import polars as pl
from scipy import special

from elmwood.report.metrics import classification_scores, regression_scores


def baseline_prediction(y: pl.Series, is_classification: bool) -> Any:
    """The most frequent class, or the mean."""
    return y.mode().min() if is_classification else y.mean()


def score_probabilities(
    y: np.ndarray,
    probabilities: np.ndarray,
    classes: np.ndarray,
    baseline: Any,
    groups: np.ndarray | None = None,
    weight: np.ndarray | None = None,
) -> dict[str, Any]:
    """The scores, the 95 % margin of the accuracy, and the scores of always saying `baseline`.

    `weight` is the number of rows that each row stands for.
    """
    weight = np.ones(len(y)) if weight is None else weight
    scores = classification_scores(y, probabilities, classes, weight)
    trivial = classification_scores(y, np.ones((len(y), 1)), np.array([baseline]), weight)
    is_right = classes[probabilities.argmax(axis=1)] == y
    deviations = _group_sums((is_right - scores["accuracy"]) * np.sqrt(weight), groups)
    n_rows = round(weight.sum())
    n_groups = n_rows if groups is None else len(deviations)
    # Two imaginary errors keep the margin of a perfect score above zero.
    margin = _margin(np.append(deviations, [1, 1]), n_rows, n_groups)
    return scores | {"margin": margin, "scored_rows": n_rows, "baseline": trivial}


def score_predictions(
    y: np.ndarray, predicted: np.ndarray, baseline: float, groups: np.ndarray | None = None
) -> dict[str, Any]:
    """The scores, the 95 % margin of R², and the scores of always saying `baseline`."""
    scores = regression_scores(y, predicted)
    trivial = regression_scores(y, np.full(len(y), baseline))
    # By the delta method, row i moves R² by −(eᵢ² − (1 − R²)(yᵢ − ȳ)²) / (n var y).
    squares = np.square(y - y.mean())
    influence = np.square(y - predicted) - (1 - scores.get("r2", 1)) * squares
    deviations = _group_sums(influence / (squares.mean() or 1), groups)
    margin = _margin(deviations, len(y), len(deviations))
    return scores | {"margin": margin, "scored_rows": len(y), "baseline": trivial}


def _group_sums(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The rows of a group err together, so they count as one observation."""
    return values if groups is None else np.bincount(np.unique_inverse(groups)[1], values)


def _margin(deviations: np.ndarray, n_rows: int, n_groups: int) -> float:
    """Half the width of a 95 % t-interval, from a cluster-robust standard error."""
    if n_groups < 2:
        return 1.0
    standard_error = np.linalg.norm(deviations) / n_rows * np.sqrt(n_groups / (n_groups - 1))
    return min(1.0, float(special.stdtrit(n_groups - 1, 0.975) * standard_error))
