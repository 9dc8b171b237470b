"""What makes a network a classifier or a regressor: encoding targets and decoding scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from elmwood.data import validation
from elmwood.data.class_weights import require_known_classes, weigh_classes
from elmwood.data.lazy import by_chunks, computed, in_memory
from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, RegressionTargets
from elmwood.data.tensors import on_host
from elmwood.estimators.base import Model


def _streams(model: Model) -> bool:
    return hasattr(model, "_partial_fit")


def _as_array(values: Any) -> Any:
    return on_host(computed(values))


class Regressor(RegressorMixin, Model):
    _targets: RegressionTargets

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: RegressionTargets | None, **options: Any
    ) -> tuple[Rows, RegressionTargets]:
        values, targets = validation.check_values(y, known)
        return validation.check_rows(X, values, sample_weight), targets

    @available_if(_streams)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn further rows, in batches of any size. A failure leaves the model as it was."""
        return self._partial_fit(in_memory(X, "partial_fit"), y, sample_weight)

    @by_chunks
    def predict(self, X: Any) -> np.ndarray:
        """Predictions of shape (n_rows,) or (n_rows, n_outputs), as y was."""
        scores = self._scores(X)
        return scores[:, 0] if self._targets.flat else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        y, predicted, weight = map(_as_array, (y, self.predict(X), sample_weight))
        return float(r2_score(y, predicted, sample_weight=weight))

    @by_chunks
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Lower and upper bounds that hold this share of new targets, on average over rows.

        The shape is that of `predict` with a last axis of 2. The bounds are conformal, from
        residuals that the fit did not see, so they hold for rows like the training rows.
        """
        intervals = self._solved().intervals
        assert intervals is not None
        bounds = intervals(self._scores(X), coverage)
        return bounds[:, 0] if self._targets.flat else bounds


class Classifier(ClassifierMixin, Model):
    _targets: ClassTargets
    class_weight: Any

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: ClassTargets | None, **options: Any
    ) -> tuple[Rows, ClassTargets]:
        codes, labels = validation.check_labels(y, known, options.get("classes"))
        # In a stream that declares no classes, any may be yet to come.
        more_may_come = "classes" in options and options["classes"] is None
        require_known_classes(labels, self.class_weight, more_may_come)
        rows = validation.check_rows(X, codes, sample_weight)
        return weigh_classes(rows, labels, self.class_weight), labels

    @available_if(_streams)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn further rows, in batches of any size. A failure leaves the model as it was.

        Classes may arrive at any time. Those listed in `classes` get a column of
        `predict_proba` at once, and the feature map waits for them.
        """
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs the final class counts, which partial_fit does not "
                "have. Pass a dict of weights, such as from sklearn.utils.compute_class_weight."
            )
        return self._partial_fit(in_memory(X, "partial_fit"), y, sample_weight, classes=classes)

    @property
    def classes_(self) -> Any:
        """The sorted labels; label numbers if multilabel; else a list, if y has several columns."""
        self._require_fitted()
        classes = self._targets.classes
        if self._targets.multilabel:
            return np.arange(len(classes))
        return classes[0] if len(classes) == 1 else list(classes)

    def _class_scores(self, X: Any) -> list[np.ndarray]:
        scores = self._scores(X)
        return [scores[:, columns] for columns in self._targets.columns]

    @by_chunks
    def decision_function(self, X: Any) -> Any:
        """The ridge score of each class. Two classes give one score, positive for the second."""
        outputs = [
            scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
            for scores in self._class_scores(X)
        ]
        if self._targets.multilabel:
            return np.column_stack(outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    @by_chunks
    def predict(self, X: Any) -> np.ndarray:
        """The best-scoring class of each row, in each output."""
        pairs = zip(self._class_scores(X), self._targets.classes, strict=True)
        outputs = [classes[scores.argmax(axis=1)] for scores, classes in pairs]
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)

    @by_chunks
    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (n_rows, n_classes), calibrated on leave-one-out scores.

        For multilabel y each column is the probability of one label. For any other y with
        several columns, the result is a list with an array for each.
        """
        pairs = zip(self._class_scores(X), self._solved().calibrations, strict=True)
        outputs = [calibration(scores) for scores, calibration in pairs]
        if self._targets.multilabel:
            return np.column_stack([output[:, 1] for output in outputs])
        return outputs[0] if len(outputs) == 1 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose every output is right."""
        y, predicted, weight = map(_as_array, (y, self.predict(X), sample_weight))
        y = validation.check_targets(y, None)
        if predicted.ndim == 1:
            return float(accuracy_score(y, predicted, sample_weight=weight))
        # scikit-learn takes several outputs only if each is 0 or 1.
        if y.shape != predicted.shape:
            raise ValueError(f"y has shape {y.shape}; expected {predicted.shape}.")
        return float(np.average((y == predicted).all(axis=1), weights=weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
