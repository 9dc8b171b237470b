"""Score any number of rows, batch by batch, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from elmwood.cli.scoring import score_predictions, score_probabilities

# The predictions that are kept hold at most this many numbers.
MAX_KEPT_VALUES = 2**22


class _Kept(NamedTuple):
    y: np.ndarray
    predictions: np.ndarray  # the probabilities, for a classifier
    cells: np.ndarray  # of the confusion matrix; a regression has one cell
    priorities: np.ndarray  # random; the lowest in each cell are kept


class RunningScores:
    """Keeps a model's predictions, or a random sample from each cell of the confusion matrix.

    Weighted by the sizes of their cells, the samples give every score exactly except AUC. For a
    regression, running sums give the scores, and the sample gives only the margin.
    """

    def __init__(self, model: Any, baseline: Any) -> None:
        self._model, self._baseline = model, baseline
        self._classes = model.classes_ if is_classifier(model) else None
        self._rng = np.random.default_rng(0)
        self._kept: _Kept | None = None
        self._label_codes: dict[Any, int] = {}
        self._cell_sizes = np.zeros(0, int)
        self._error_sums = np.zeros((3, 2))  # Σe, Σ|e| and Σe², of the model and of the baseline

    @property
    def n_rows(self) -> int:
        return int(self._cell_sizes.sum())

    def add(self, X: Any, y: np.ndarray) -> None:
        if self._classes is None:
            predictions, cells = self._model.predict(X), np.zeros(len(y), int)
            errors = np.array([y - predictions, y - self._baseline])
            self._error_sums += np.sum([errors, np.abs(errors), np.square(errors)], axis=2)
        else:
            predictions, known = self._model.predict_proba(X), self._label_codes
            codes = np.array([known.setdefault(label, len(known)) for label in y.tolist()])
            cells = codes * len(self._classes) + predictions.argmax(axis=1)
        sizes = np.bincount(cells, minlength=len(self._cell_sizes))
        sizes[: len(self._cell_sizes)] += self._cell_sizes
        self._cell_sizes = sizes

        kept = _Kept(y, predictions, cells, self._rng.random(len(y)))
        if self._kept is not None:
            kept = _Kept(*map(np.concatenate, zip(self._kept, kept, strict=True)))
        max_rows = MAX_KEPT_VALUES // (3 + predictions[0].size)
        if self.n_rows > max_rows:
            kept = _subsample(kept, max(1, max_rows // np.count_nonzero(sizes)))
        self._kept = kept

    def scores(self) -> dict[str, Any]:
        """The scores of all rows so far."""
        assert self._kept is not None
        y, predictions, cells, _ = self._kept
        if self._classes is not None:
            weight = self._cell_sizes[cells] / np.bincount(cells)[cells]
            return score_probabilities(y, predictions, self._classes, self._baseline, weight=weight)
        result = score_predictions(y, predictions, self._baseline)
        if len(y) == self.n_rows:
            return result
        mean, mae, mse = self._error_sums / self.n_rows
        target_variance = mse[1] - mean[1] ** 2  # The baseline's errors are y less a constant.
        for k, scores in enumerate([result, result["baseline"]]):
            scores |= {"rmse": float(np.sqrt(mse[k])), "mae": float(mae[k])}
            if "r2" in scores:
                scores["r2"] = float(1 - mse[k] / target_variance)
        margin = result["margin"] * (len(y) / self.n_rows) ** 0.5
        return result | {"margin": margin, "scored_rows": self.n_rows}


def _subsample(kept: _Kept, rows_per_cell: int) -> _Kept:
    order = np.argsort(kept.cells + kept.priorities)
    cells = kept.cells[order]
    rank_in_cell = np.arange(len(order)) - np.searchsorted(cells, cells)
    return _Kept(*(part[order[rank_in_cell < rows_per_cell]] for part in kept))
