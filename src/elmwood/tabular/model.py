"""The model that the command line saves: from the cells of a table to predictions."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
)

from elmwood.base import set_calibration
from elmwood.data.parameters import draw_seed
from elmwood.selection.outliers import suspect_targets
from elmwood.tabular.batches import Batch, RemainingRows, batch_rows, rebatch
from elmwood.tabular.column import Column
from elmwood.tabular.encoder import ColumnEncoder
from elmwood.tabular.notes import counted, note
from elmwood.tabular.schema import Schema
from elmwood.tabular.target_encoding import StreamedRows, TrainingRows


class TableModel(BaseEstimator):
    """An estimator behind the parsing and encoding of a table's columns.

    `elmwood fit` saves one, and `elmwood.load` returns it. X is a pandas or Polars frame, whose
    columns are matched by name and parsed as they were in the training file. It may also be an
    array with the columns of that file, with or without the target.

    Parameters
    ----------
    estimator : estimator
        The unfitted elmwood model that takes the encoded columns.
    schema : Schema
        The type of each column, as `elmwood fit` inferred it from the file.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model, which takes the matrix that `encode` returns.
    encoder_ : ColumnEncoder
        Its `output_names` are the columns of that matrix.
    facts_ : dict
        What `elmwood fit` found, such as the scores.
    """

    def __init__(self, estimator: Any = None, schema: Schema | None = None) -> None:
        self.estimator = estimator
        self.schema: Schema = schema  # type: ignore[assignment]

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        unlabelled: Any = None,
        remaining: RemainingRows | None = None,
    ) -> Self:
        """Fit the encoder and the estimator.

        Rows with the same value in `groups` are held out together. `unlabelled` rows are for a
        semi-supervised estimator. For a file that does not fit in memory, X is a random sample on
        which every choice is made, and the `remaining` rows are then learnt in batches.
        """
        columns, y = self.schema.read_frame(X, list(self.schema.types)), np.asarray(y)
        check_consistent_length(columns[0].cells, y)
        classes = np.unique(y) if is_classifier(self) else None
        streamed = None
        if remaining:
            streamed = StreamedRows(remaining.folds, partial(_read_column, remaining, classes))
        seed, weight = draw_seed(self.estimator.random_state), np.ones(len(y))
        if getattr(self.estimator, "handle_outliers", False):  # They would spoil a category's mean.
            weight[suspect_targets(y[:, None].astype(float), weight)] = 0
        encoder, matrix = ColumnEncoder.fit_transform(
            TrainingRows(columns, _as_targets(y, classes), weight, seed, groups, streamed)
        )
        del columns
        if unlabelled is not None:
            added = encoder.transform(self.schema.read_frame(unlabelled, encoder.used))
            matrix, y = np.vstack([matrix, added]), np.append(y, np.full(len(added), -1))
        takes_groups = has_fit_parameter(self.estimator, "groups") and len(np.unique(groups)) > 1
        options = {"groups": groups} if takes_groups else {}
        if remaining and has_fit_parameter(self.estimator, "n_future_rows"):
            options["n_future_rows"] = remaining.n_rows
        self.estimator_, self.encoder_ = clone(self.estimator).fit(matrix, y, **options), encoder
        del matrix
        self.facts_: dict[str, Any] = {}
        if remaining:
            self.learn(remaining.read(), streamed)
        return self

    @property
    def batch_rows(self) -> int:
        """How many rows to encode and predict at a time."""
        n_outputs = len(self.classes_) if is_classifier(self) else 1
        return batch_rows(len(self.encoder_.output_names) + n_outputs)

    def learn(self, batches: Iterable[Batch], streamed: StreamedRows | None = None) -> None:
        """Learn batches of parsed rows. Pass `streamed` if the encoder was fitted on them too."""
        fold_effects = streamed.fold_effects if streamed else None
        for inputs, y, folds in rebatch(batches, self.batch_rows):
            columns = self.schema.read_frame(inputs, self.encoder_.used)
            matrix = self.encoder_.transform(columns, folds, fold_effects)
            self.estimator_.partial_fit(matrix, y.to_numpy())

    def encode(self, X: Any) -> np.ndarray:
        """Return the matrix of numbers that `estimator_` takes."""
        check_is_fitted(self)
        return self.encoder_.transform(self.schema.read_frame(X, self.encoder_.used))

    @available_if(lambda self: hasattr(self.estimator, "partial_fit"))
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn more rows. y is read as the target was at the fit; rows without one are skipped."""
        schema, matrix, y = self._labelled_rows(X, y)
        self.learn_encoded(matrix, y)
        self.schema = schema
        return self

    def learn_encoded(self, matrix: np.ndarray, y: np.ndarray) -> None:
        """Learn rows as `encode` gives them.

        A calibration on later rows or on whole groups is kept, since the estimator would replace
        it with one that takes the rows to be independent.
        """
        if not self.facts_.get("dependent_rows"):
            self.estimator_.partial_fit(matrix, y)
            return
        estimator = copy(self.estimator_).partial_fit(matrix, y)
        set_calibration(estimator, self.estimator_.predictor_.calibration)
        self.estimator_ = estimator

    def predict(self, X: Any) -> np.ndarray:
        """Return the class or the value of each row."""
        return self.estimator_.predict(self.encode(X))

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of `classes_`, of shape (n_rows, n_classes)."""
        return self.estimator_.predict_proba(self.encode(X))

    @available_if(is_regressor)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the bounds that hold this share of targets, of shape (n_rows, 2)."""
        return self.estimator_.predict_interval(self.encode(X), coverage)

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy or R² on the rows that have a target."""
        _, matrix, y = self._labelled_rows(X, y)
        return self.estimator_.score(matrix, y)

    def _labelled_rows(self, X: Any, y: Any) -> tuple[Schema, np.ndarray, np.ndarray]:
        """Return the schema with any new labels, and the encoded rows that have a target."""
        matrix, y = self.encode(X), column_or_1d(y)
        check_consistent_length(matrix, y)
        target, y, has_target = self.schema.target.read_array(y)
        if not len(y):
            raise ValueError(f"No row has a value in the target {target.name!r}.")
        if n_skipped := len(has_target) - len(y):
            note(f"{counted(n_skipped, 'row')} had no target.")
        return replace(self.schema, target=target), matrix[has_target], y

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def leaderboard_(self) -> list[dict[str, Any]]:
        return self.estimator_.leaderboard_

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.input_tags.sparse, tags.input_tags.string = False, True
        tags.target_tags.multi_output = False
        return tags


def _as_targets(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return values as one column, and labels as one-hot columns."""
    return y[:, None] if classes is None else np.asarray(y[:, None] == classes)


def _read_column(
    remaining: RemainingRows, classes: np.ndarray | None, name: str
) -> Iterator[tuple[Column, np.ndarray, np.ndarray]]:
    """Make a pass over the remaining rows for one column, as `StreamedRows.read` does."""
    narrow = (batch._replace(inputs=batch.inputs[[name]]) for batch in remaining.read())
    for inputs, y, folds in rebatch(narrow, batch_rows(1 if classes is None else len(classes))):
        assert folds is not None
        yield Column.from_series(name, inputs[name]), _as_targets(y.to_numpy(), classes), folds
