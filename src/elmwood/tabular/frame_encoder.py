"""Turn the frame or array that an estimator is given into a matrix of numbers."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from elmwood.data.polars_frames import stack_columns
from elmwood.tabular.column import as_table, column_names, get_columns
from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.conversion import parse_columns
from elmwood.tabular.encoder import ColumnEncoder
from elmwood.tabular.encodings import Unused
from elmwood.tabular.names import missing_columns_error
from elmwood.tabular.notes import listed, note
from elmwood.tabular.target_encoding import TrainingRows


@dataclass(frozen=True)
class FrameEncoder:
    """Finds the columns of the fit in a table, parses them as their types and encodes them."""

    types: dict[str, ColumnType]  # of all columns, in order
    encoder: ColumnEncoder
    has_names: bool  # An array has none. Its columns are called x0, x1, … and go by position.

    @classmethod
    def fit_transform(
        cls, X: Any, y: np.ndarray, weight: Any = None, seed: int = 0, groups: Any = None
    ) -> tuple[Self, Any]:
        """Return the encoder, and the matrix to train on. y has shape (n_rows, n_targets)."""
        table = as_table(X)
        n_rows, n_columns = table.shape
        if len(y) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}. "
                "Pass one target for each row."
            )
        names = column_names(table)
        all_names = names or [f"x{k}" for k in range(n_columns)]
        if len(positions := {name: k for k, name in enumerate(all_names)}) < n_columns:
            raise ValueError("Two columns of X have the same name as text. Rename one of them.")
        columns, types = parse_columns(get_columns(table, positions), {})
        weight = np.ones(n_rows) if weight is None else np.asarray(weight, float)
        rows = TrainingRows(columns, y, weight, seed, groups)
        if _is_numeric(table) and not any(column.is_categorical for column in columns):
            encoder, matrix = ColumnEncoder.identity(all_names), _to_matrix(table)
        else:
            encoder, matrix = ColumnEncoder.fit_transform(rows)
        unused = [
            f"{n!r} ({e.reason})" for n, e in encoder.encodings.items() if isinstance(e, Unused)
        ]
        if unused:
            note(f"These columns are not used: {listed(unused, 10)}.")
        return cls(types, encoder, names is not None), matrix

    def transform(self, X: Any) -> Any:
        """Encode new rows. A frame's columns are matched by name, so their order may differ."""
        table = as_table(X)
        positions = self._find_columns(table)
        if self.encoder.is_identity:
            is_in_order = list(positions.values()) == list(range(table.shape[1]))
            numbers = table if is_in_order else table[:, list(positions.values())]
            if _is_numeric(numbers):
                return _to_matrix(numbers)
        return self.encoder.transform(parse_columns(get_columns(table, positions), self.types)[0])

    def _find_columns(self, table: Any) -> dict[str, int]:
        """Return the position in the table of each column that is used."""
        names = column_names(table)
        if names is None or not self.has_names:
            if table.shape[1] != len(self.types):
                raise ValueError(
                    f"X has {table.shape[1]} features, but the model is expecting "
                    f"{len(self.types)} features as input. Pass the columns of the fit, in order."
                )
            names = list(self.types)
        positions, used = {name: k for k, name in enumerate(names)}, self.encoder.used
        if missing := [name for name in used if name not in positions]:
            raise missing_columns_error(missing, sorted(set(names) - set(self.types)))
        return {name: positions[name] for name in used}


def _is_numeric(table: Any) -> bool:
    """Whether the table as a whole converts to a matrix of numbers, which may need no copy."""
    if not isinstance(table, nw.DataFrame):
        return bool(table.dtype.kind in "biuf")
    is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in table.schema.values())
    if table.implementation.is_polars():
        return is_numeric
    # The nullable types of pandas would come out as objects.
    return is_numeric and np.asarray(table.head(1).to_native()).dtype.kind in "iuf"


def _to_matrix(table: Any) -> Any:
    if not isinstance(table, nw.DataFrame):
        return table
    is_polars = table.implementation.is_polars()
    return stack_columns(table.to_native().get_columns()) if is_polars else table.to_numpy()
