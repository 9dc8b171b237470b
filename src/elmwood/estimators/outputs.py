"""The mixins that make a model a classifier or a regressor."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from elmwood.base import BaseELM, all_or_nothing, by_chunks, can_learn_more
from elmwood.data import validation
from elmwood.data.class_weights import apply_class_weight, require_known_classes
from elmwood.data.lazy import computed, in_memory
from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, RegressionTargets
from elmwood.data.tensors import on_host
from elmwood.streaming.stream import Stream


def _has_stream(model: BaseELM) -> bool:
    return hasattr(model, "_add_to_stream")


@all_or_nothing
def _partial_fit(model: Any, X: Any, y: Any, sample_weight: Any, **options: Any) -> Any:
    """Check a batch and add it to the stream. The solve waits until the next prediction."""
    is_first = not model.__sklearn_is_fitted__()
    if not (is_first or can_learn_more(model)):
        raise ValueError(
            "This model was saved with trainable=False, so it cannot take more rows. "
            "Load a file saved with trainable=True, or call fit to start anew."
        )
    stream = Stream() if is_first else model._training
    n_known = 0 if is_first else model._targets.n_columns
    rows = model._start_fit(in_memory(X, "partial_fit"), y, sample_weight, is_first, **options)
    if predictor := None if is_first else model._predictor:  # Its solve may have measured them.
        model._input_range, model._target_range = predictor.input_range, predictor.target_range
    model._predictor = None
    model._add_to_stream(stream, rows, has_new_classes=model._targets.n_columns > n_known)


def _as_array(values: Any) -> Any:
    return on_host(computed(values))


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, BaseELM):
    handle_outliers: bool = True

    _targets: RegressionTargets = field(init=False)

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: RegressionTargets | None, **options: Any
    ) -> tuple[Rows, RegressionTargets]:
        values, targets = validation.check_values(y, known)
        return validation.check_rows(X, values, sample_weight), targets

    @available_if(_has_stream)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn further rows, in batches of any size. A failure leaves the model as it was."""
        return _partial_fit(self, X, y, sample_weight)

    @by_chunks
    def predict(self, X: Any) -> np.ndarray:
        """Predictions of shape (n_rows,) or (n_rows, n_outputs), as y was."""
        return self.predictor_.predict(self._check_inputs(X, reset=False), self.device)

    @by_chunks
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Lower and upper bounds that hold this share of new targets, on average over rows.

        The shape is that of `predict` with a last axis of 2. The bounds are conformal, from
        out-of-sample residuals, so they hold for rows that resemble the training rows.
        """
        predictor = self.predictor_
        return predictor.predict_interval(self._check_inputs(X, reset=False), coverage, self.device)

    @by_chunks
    def hidden_outputs(self, X: Any) -> np.ndarray:
        """The matrix H that the readout sees, with a row for each row of X."""
        return self.predictor_.hidden_outputs(self._check_inputs(X, reset=False), self.device)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        y, predicted, weight = map(_as_array, (y, self.predict(X), sample_weight))
        return float(r2_score(y, predicted, sample_weight=weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, BaseELM):
    class_weight: Any
    _targets: ClassTargets

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: ClassTargets | None, **options: Any
    ) -> tuple[Rows, ClassTargets]:
        codes, labels = validation.check_labels(y, known, options.get("classes"))
        # If `partial_fit` is not told the classes, any class may still come later.
        more_may_come = "classes" in options and options["classes"] is None
        require_known_classes(labels, self.class_weight, more_may_come)
        rows = validation.check_rows(X, codes, sample_weight)
        return apply_class_weight(rows, labels, self.class_weight), labels

    @available_if(_has_stream)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn further rows, in batches of any size. A failure leaves the model as it was.

        Classes may arrive at any time. Those listed in `classes` get a column of
        `predict_proba` at once, and the nodes are not fixed until they have arrived.
        """
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs the final class counts, which partial_fit does not "
                "have. Pass a dict of weights, such as from sklearn.utils.compute_class_weight."
            )
        return _partial_fit(self, X, y, sample_weight, classes=classes)

    @property
    def classes_(self) -> Any:
        """The sorted labels; label numbers if multilabel; else a list, if y has several columns."""
        check_is_fitted(self)
        classes = self._targets.classes
        if self._targets.multilabel:
            return np.arange(len(classes))
        return classes[0] if len(classes) == 1 else list(classes)

    @by_chunks
    def predict(self, X: Any) -> np.ndarray:
        """The best-scoring class of each row, in each output."""
        return self.predictor_.predict(self._check_inputs(X, reset=False), self.device)

    @by_chunks
    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (n_rows, n_classes), calibrated on out-of-sample scores.

        For multilabel y each column is the probability of one label. For any other y with
        several columns, the result is a list with an array for each.
        """
        return self.predictor_.predict_proba(self._check_inputs(X, reset=False), self.device)

    @by_chunks
    def decision_function(self, X: Any) -> Any:
        """The ridge score of each class. Two classes give one score, positive for the second."""
        return self.predictor_.decision_function(self._check_inputs(X, reset=False), self.device)

    @by_chunks
    def hidden_outputs(self, X: Any) -> np.ndarray:
        """The matrix H that the readout sees, with a row for each row of X."""
        return self.predictor_.hidden_outputs(self._check_inputs(X, reset=False), self.device)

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
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags
