"""Scores on any number of rows, in bounded memory."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from elmwood.cli.scoring import judge_classes, judge_values

# Answers are thinned once they hold this many numbers.
MOST_VALUES = 2**22


class Answers:
    """A model's answers, or a random sample of those in each cell of the confusion matrix.

    Weighted by the sizes of their cells, these give every score exactly but AUC. A regression has
    one cell, which gives the margin, and sums for its scores.
    """

    def __init__(self, model: Any, usual: Any) -> None:
        self._model, self._usual = model, usual
        self._classes = model.classes_ if is_classifier(model) else None
        self._rng = np.random.default_rng(0)
        self._kept: list[np.ndarray] = []  # y, the answers, their cells and their lots
        self._codes: dict[Any, int] = {}  # of the labels in y
        self._sizes = np.zeros(0, int)  # of the cells
        self._sums = np.zeros((3, 2))  # Σe, Σ|e| and Σe², of the model and of the usual target

    @property
    def n_rows(self) -> int:
        return int(self._sizes.sum())

    def add(self, X: Any, y: np.ndarray) -> None:
        if self._classes is None:
            answers, cells = self._model.predict(X), np.zeros(len(y), int)
            errors = np.array([y - answers, y - self._usual])
            self._sums += [errors.sum(1), np.abs(errors).sum(1), np.square(errors).sum(1)]
        else:
            answers = self._model.predict_proba(X)
            codes = [self._codes.setdefault(label, len(self._codes)) for label in y.tolist()]
            cells = np.array(codes) * len(self._classes) + answers.argmax(axis=1)
        sizes = np.bincount(cells, minlength=len(self._sizes))
        sizes[: len(self._sizes)] += self._sizes
        self._sizes, new = sizes, [y, answers, cells, self._rng.random(len(y))]
        self._kept = (
            [*map(np.concatenate, zip(self._kept, new, strict=True))] if self._kept else new
        )
        if self.n_rows > (most_rows := MOST_VALUES // (3 + answers[0].size)):
            self._thin(max(1, most_rows // np.count_nonzero(sizes)))

    def _thin(self, most: int) -> None:
        """Keep the lowest lots of each cell."""
        *_, cells, lots = self._kept
        order = np.argsort(cells + lots)
        ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
        self._kept = [part[order[ranks < most]] for part in self._kept]

    def scores(self) -> dict[str, Any]:
        """As `assess` gives them."""
        y, answers, cells, _ = self._kept
        if self._classes is not None:
            weight = self._sizes[cells] / np.bincount(cells)[cells]
            return judge_classes(y, answers, self._classes, self._usual, weight=weight)
        result = judge_values(y, answers, self._usual)
        if len(y) == self.n_rows:
            return result
        mean, mae, mse = self._sums / self.n_rows
        for k, scores in enumerate([result, result["baseline"]]):
            scores |= {"rmse": float(np.sqrt(mse[k])), "mae": float(mae[k])}
            if "r2" in scores:
                scores["r2"] = float(1 - mse[k] / (mse[1] - mean[1] ** 2))
        margin = result["margin"] * (len(y) / self.n_rows) ** 0.5
        return result | {"margin": margin, "scored_rows": self.n_rows}
