"""The model that the command line saves: from a table's cells to predictions."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
)

from elmwood.data.parameters import draw_seed
from elmwood.tabular.batches import Batch, RemainingRows, batch_rows, rebatch
from elmwood.tabular.column import KIND_OF_DTYPE, Column
from elmwood.tabular.effects import Others
from elmwood.tabular.encoder import ColumnEncoder
from elmwood.tabular.files.table import Table
from elmwood.tabular.names import numbered
from elmwood.tabular.schema import Schema


class TableModel(BaseEstimator):
    """An estimator behind the reading and encoding of a table's columns.

    X is a pandas or Polars frame, whose columns are matched by name and whose text is read as it
    was in the file of the fit; or an array with the columns of that file, less the target.

    Parameters
    ----------
    estimator : estimator
        The unfitted elmwood model that takes the encoded columns.
    schema : Schema
        The type of each column, as `elmwood fit` inferred it from the file.

    Attributes
    ----------
    estimator_ : the fitted estimator, which takes numbers
    encoder_ : ColumnEncoder
    facts_ : dict, what `elmwood fit` found, such as the scores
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
        further: RemainingRows | None = None,
    ) -> Self:
        """Rows of one group are held out together. `unlabelled` rows are for semi-supervision.

        With `further` rows, X is a fair sample of all, on which the choices are made.
        """
        frame, y = self.schema.inputs(_as_table(X), list(self.schema.readings)), np.asarray(y)
        # Else text that happens to be all digits in these rows would be taken for numbers.
        texts = [name for name, reading in self.schema.readings.items() if reading.kind == "text"]
        frame = frame.cast(dict.fromkeys(texts, pl.Categorical))
        classes = np.unique(y) if is_classifier(self) else None
        others = further and Others(further.folds, partial(_lessons, further, classes))
        seed = draw_seed(self.estimator.random_state)
        encoder, matrix = ColumnEncoder.fit_transform(
            frame, _targets(y, classes), None, seed, groups, others
        )
        if unlabelled is not None:
            added = encoder(self.schema.inputs(_as_table(unlabelled), encoder.used))
            matrix, y = np.vstack([matrix, added]), np.append(y, np.full(len(added), -1))
        takes_groups = has_fit_parameter(self.estimator, "groups") and len(np.unique(groups)) > 1
        options = {"groups": groups} if takes_groups else {}
        estimator = clone(self.estimator)
        estimator._n_to_come = further.n_rows if further else 0
        self.estimator_, self.encoder_ = estimator.fit(matrix, y, **options), encoder
        del estimator._n_to_come, matrix
        self.facts_: dict[str, Any] = {}
        if further:
            self.learn(further.read(), others)
        return self

    @property
    def batch_rows(self) -> int:
        """How many rows to encode and answer at a time."""
        n_classes = len(self.classes_) if is_classifier(self) else 1
        return batch_rows(len(self.encoder_.output_names) + n_classes)

    def learn(self, batches: Iterable[Batch], others: Others | None = None) -> None:
        """Rows that have been read. They are among `others` if effects were summed over them."""
        for inputs, y, folds in rebatch(batches, self.batch_rows):
            own = replace(others, folds=folds) if others and folds is not None else None
            self.estimator_.partial_fit(self.encoder_(inputs, own), y.to_numpy())

    def encode(self, X: Any) -> np.ndarray:
        """The numbers that `estimator_` takes."""
        check_is_fitted(self)
        return self.encoder_(self.schema.inputs(_as_table(X), self.encoder_.used))

    @available_if(lambda self: hasattr(self.estimator, "partial_fit"))
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn further rows. Columns and y are read as they were at the fit."""
        schema, matrix, y = self._examples(X, y)
        self.estimator_.partial_fit(matrix, y)
        self.schema = schema
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(self.encode(X))

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(self.encode(X))

    @available_if(is_regressor)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        return self.estimator_.predict_interval(self.encode(X), coverage)

    def score(self, X: Any, y: Any) -> float:
        return self.estimator_.score(*self._examples(X, y)[1:])

    def _examples(self, X: Any, y: Any) -> tuple[Schema, np.ndarray, np.ndarray]:
        """The schema with any new labels, and the rows that have a target."""
        matrix, cells = self.encode(X), _as_series(Column(self.schema.target.name, column_or_1d(y)))
        check_consistent_length(matrix, cells)
        schema, _, y = self.schema.examples(Table.from_frame(cells.to_frame()), [])
        return schema, matrix[y.is_not_null().to_numpy()], y.drop_nulls().to_numpy()

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def leaderboard_(self) -> list[dict[str, Any]]:
        return self.estimator_.leaderboard_

    def _saved_state(self, trainable: bool) -> dict[str, Any]:
        estimator = copy(self.estimator_)
        if hasattr(estimator, "_saved_state"):
            estimator.__dict__ = estimator._saved_state(trainable)
        return vars(self) | {"estimator_": estimator}

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.input_tags.sparse, tags.input_tags.string = False, True
        tags.target_tags.multi_output = False
        return tags


def _targets(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return y[:, None]
    return np.asarray(y[:, None] == classes)


def _lessons(
    further: RemainingRows, classes: np.ndarray | None, name: str
) -> Iterator[tuple[Column, np.ndarray, np.ndarray]]:
    narrow = (batch._replace(inputs=batch.inputs[[name]]) for batch in further.read())
    for inputs, y, folds in rebatch(narrow, batch_rows(1 if classes is None else len(classes))):
        assert folds is not None
        column = Column.of_series(nw.from_native(inputs[name], series_only=True))
        yield column, _targets(y.to_numpy(), classes), folds


def _as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, pl.DataFrame):
        return Table.from_frame(X)
    if nw.dependencies.is_into_dataframe(X):
        columns = [*map(Column.of_series, nw.from_native(X, eager_only=True).iter_columns())]
        has_header = any(isinstance(name, str) for name in X.columns)
    else:
        if (X := np.asarray(X)).ndim != 2:
            raise ValueError(f"X must be a frame, or an array of rows; got the shape {X.shape}.")
        columns, has_header = [*map(Column, numbered(X.shape[1]), X.T)], False
    return Table.from_frame(pl.DataFrame([_as_series(column) for column in columns]), has_header)


def _as_series(column: Column) -> pl.Series:
    """Polars' own conversion from pandas would need PyArrow."""
    cells = column.cells
    if cells.dtype.kind in KIND_OF_DTYPE:
        is_temporal = cells.dtype.kind in "Mm"
        return pl.Series(
            column.name, cells.astype(f"{cells.dtype.kind}8[us]") if is_temporal else cells
        )
    return pl.Series(column.name, list(map(str, cells.tolist())), pl.String).set(
        pl.Series(column.distinct[1] < 0), None
    )
