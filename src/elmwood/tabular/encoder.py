"""A recipe for each column of a table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from elmwood.tabular.choice import choose
from elmwood.tabular.column import Column
from elmwood.tabular.effects import Lesson, Others, crossed
from elmwood.tabular.recipes import Effects, Measure, Recipe, Unused

NUMBER, BOOLEAN = Measure("number"), Measure("boolean")


@dataclass(frozen=True)
class ColumnEncoder:
    """Turns a pandas or Polars frame, or an array, into a matrix of numbers with NaN for gaps."""

    n_columns: int
    names: list[str] | None  # None for an array, whose columns are matched by position
    recipes: list[Recipe] | None  # None for an array of numbers, which may have millions

    @classmethod
    def fit_transform(
        cls,
        table: Any,
        y: np.ndarray | None = None,
        weight: Any = None,
        seed: int = 0,
        groups: Any = None,
        others: Others | None = None,
    ) -> tuple[Self, Any]:
        """The encoder, and the matrix to train on. y has shape (n_rows, n_targets).

        In this matrix no row's values depend on its own target, or on those of its group.
        Call the encoder on new rows only.
        """
        table = _checked(table)
        n_rows, n_columns = table.shape
        names = list(map(str, table.columns)) if isinstance(table, nw.DataFrame) else None
        if names is None and _is_numeric(table):
            return cls(n_columns, None, None), table
        weight = np.broadcast_to(np.asarray(1.0 if weight is None else weight, float), n_rows)
        if y is not None and len(y) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}. "
                "Pass one target for each row."
            )
        columns = list(_columns(table, range(n_columns)))
        lesson = Lesson(columns, y, weight, seed, groups, others)
        chosen = [choose(column, lesson) for column in columns]
        encoder = cls(n_columns, names, [recipe for recipe, _ in chosen])
        if not encoder.output_names:
            reasons = "; ".join(f"{name!r} is {text}" for name, text in encoder.describe().items())
            raise ValueError(f"No column is left to learn from: {reasons}.")
        if encoder.plain and _is_numeric(table):
            return encoder, table.to_numpy()
        parts = [
            recipe(column) if values is None else values
            for column, (recipe, values) in zip(columns, chosen, strict=True)
            if not isinstance(recipe, Unused)
        ]
        return encoder, np.concatenate(parts, axis=1, dtype=np.float64)

    def __call__(self, table: Any, others: Others | None = None) -> Any:
        """The matrix of new rows, or of `others` in their folds. Columns are matched by name."""
        table = _checked(table)
        places = self._places(table)
        if self.plain and not isinstance(table, nw.DataFrame) and _is_numeric(table):
            return table
        if sparse.issparse(table):
            raise TypeError("The model was fitted on text or dates; got a sparse matrix.")
        if self.plain and isinstance(table, nw.DataFrame):
            in_order = list(places.values()) == list(range(table.shape[1]))
            numbers = table if in_order else table[:, list(places.values())]
            if _is_numeric(numbers):
                return numbers.to_numpy()
        recipes = [recipe for recipe in self._recipes if not isinstance(recipe, Unused)]
        columns = _columns(table, places.values())
        parts = [
            crossed(recipe.tokens_of(column), others.folds, others.effects[column.name])
            if others and isinstance(recipe, Effects)
            else recipe(column)
            for recipe, column in zip(recipes, columns, strict=True)
        ]
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def _places(self, table: Any) -> dict[int, int]:
        """Where in `table` each column in use is found."""
        used = [k for k, recipe in enumerate(self.recipes or []) if not isinstance(recipe, Unused)]
        if self.names is None or not isinstance(table, nw.DataFrame):
            if table.shape[1] != self.n_columns:
                raise ValueError(
                    f"X has {table.shape[1]} features, but the model is expecting "
                    f"{self.n_columns} features as input. Pass the columns of the fit, in order."
                )
            is_passed_on = self.recipes is None and not isinstance(table, nw.DataFrame)
            if is_passed_on and _is_numeric(table):
                return {}
            return {place: place for place in used or range(self.n_columns)}
        found = {str(name): place for place, name in enumerate(table.columns)}
        if missing := [self.names[k] for k in used if self.names[k] not in found]:
            raise ValueError(missing_columns(missing, sorted(set(found) - set(self.names))))
        return {place: found[self.names[place]] for place in used}

    @property
    def _recipes(self) -> list[Recipe]:
        return self.recipes or [NUMBER] * self.n_columns

    @property
    def _names(self) -> list[str]:
        return self.names or [f"x{place}" for place in range(self.n_columns)]

    @property
    def plain(self) -> bool:
        """Whether the matrix is the table itself."""
        return all(recipe in (NUMBER, BOOLEAN) for recipe in self.recipes or [])

    @property
    def output_names(self) -> list[str]:
        pairs = zip(self._names, self._recipes, strict=True)
        return [name + suffix for name, recipe in pairs for suffix in recipe.suffixes]

    @property
    def used(self) -> list[str]:
        """The columns that new rows must have."""
        pairs = zip(self._names, self._recipes, strict=True)
        return [name for name, recipe in pairs if not isinstance(recipe, Unused)]

    def describe(self) -> dict[str, str]:
        """What was made of each column."""
        pairs = zip(self._names, self._recipes, strict=True)
        return {name: recipe.describe() for name, recipe in pairs}


def missing_columns(missing: list[str], others: list[str]) -> str:
    """A message that names the columns that a table lacks, and the `others` that it has."""

    def listed(names: list[str]) -> str:
        return ", ".join(map(repr, names[:8])) + f" and {len(names) - 8} more" * (len(names) > 8)

    remedy = "Add what is missing; its cells may be empty."
    if near := get_close_matches(missing[0], others, n=1):
        remedy = f"If {near[0]!r} is {missing[0]!r}, rename it."
    elif others:
        remedy = f"It has {listed(others)}, which the fit had not. Rename or add what is missing."
    return f"The table lacks the column{'s' * (len(missing) > 1)} {listed(missing)}. {remedy}"


def _checked(table: Any) -> Any:
    """A Narwhals frame, a two-dimensional array or a sparse matrix, with at least one cell."""
    if not nw.dependencies.is_into_dataframe(table):
        return check_array(table, accept_sparse=True, dtype=None, ensure_all_finite=False)
    frame = nw.from_native(table, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(f"The table is empty: its shape is {frame.shape}.")
    return frame


def _is_numeric(table: Any) -> bool:
    """Whether the table converts to a matrix of numbers as a whole."""
    if not isinstance(table, nw.DataFrame):
        return bool(table.dtype.kind in "biuf")
    is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in table.schema.values())
    # The nullable types of pandas would come out as objects.
    return is_numeric and np.asarray(table.head(1).to_native()).dtype.kind in "iuf"


def _columns(table: Any, places: Iterable[int]) -> Iterator[Column]:
    if isinstance(table, nw.DataFrame):
        names = table.columns
        return (Column.of_series(table.get_column(names[place])) for place in places)
    return (Column(f"x{place}", table[:, place]) for place in places)
