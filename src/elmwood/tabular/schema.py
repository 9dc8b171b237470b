"""What a model remembers about its training file, so that it reads later tables the same way."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from elmwood.tabular.column import Column, as_table, column_names, get_columns
from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.conversion import UNLIKELY_MARKS, parse_columns, without_infinity
from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.table import Table
from elmwood.tabular.names import match, missing_columns_error, numbered
from elmwood.tabular.notes import counted, note_count
from elmwood.tabular.target import Target


@dataclass(frozen=True)
class Schema:
    """The columns of the training file, and their types."""

    layout: list[str]  # the names of all columns, in order
    types: dict[str, ColumnType]  # of the inputs
    target: Target
    separator: str | None
    has_trailing_separator: bool = False  # after each row of a file without a header

    @property
    def has_names(self) -> bool:
        return self.layout != numbered(len(self.layout))

    def read_frame(self, X: Any, needed: list[str]) -> list[Column]:
        """Find and parse the needed inputs in a frame or an array."""
        table = as_table(X)
        names = column_names(table) or numbered(table.shape[1])
        has_header = any(isinstance(label, str) for label in getattr(table, "columns", ()))
        renames = self._match_names(names, has_header)
        if not renames and not (has_header and self.has_names):
            renames = self._match_positions(names)
        _require_columns(needed, names, renames)
        positions = {renames[name]: k for k, name in enumerate(names) if name in renames}
        columns = get_columns(table, {name: positions[name] for name in needed})
        return [without_infinity(column) for column in parse_columns(columns, self.types)[0]]

    def inputs(self, table: Table, needed: list[str]) -> pl.DataFrame:
        """Find and parse the needed inputs in a file."""
        table = self.aligned(table, needed)
        return read_columns(table, needed, self._types_for(table))[0]

    def examples(self, table: Table, needed: list[str]) -> tuple["Schema", pl.DataFrame, pl.Series]:
        """Return the schema with any new labels, the inputs, and the target with its nulls."""
        with_target = [*needed, self.target.name]
        table = self.aligned(table, with_target)
        names = with_target if self.target.number_type else needed
        return self.with_target(table, read_columns(table, names, self._types_for(table))[0])

    def with_target(
        self, table: Table, frame: pl.DataFrame, is_fit: bool = False
    ) -> tuple["Schema", pl.DataFrame, pl.Series]:
        """Like `examples`, for a table whose columns have been parsed into `frame` already."""
        target, cells = self.target, table.frame[self.target.name]
        if target.number_type:
            y = frame[target.name].cast(pl.Float64).fill_nan(None)
        else:
            target, y = target.read(cells, report=not table.has_final_types)
        if not y.count() and not table.has_final_types:
            raise ValueError(f"No row has a value in the target {target.name!r}.")
        if y.has_nulls():
            words = cells.filter(y.is_null()).drop_nulls().cast(pl.String).unique().sort()[:3]
            ending = f" (such as {', '.join(map(repr, words))})." if len(words) else "."
            if len(words) and is_fit and not target.number_type:
                ending += f" If that is a class, pass --text {target.name!r}."
            note_count(
                "no target", y.null_count(), lambda n: f"{counted(n, 'row')} had no target{ending}"
            )
        return replace(self, target=target), frame.drop(target.name, strict=False), y

    def with_conventions_of(self, sample: Table, needed: list[str]) -> "Schema":
        """Return the schema for all parts of a large file, given an aligned sample of that file."""
        target, types = self.target, self._types_for(sample)
        found = read_columns(sample, [name for name in needed if name in types], types)[1]
        for name, column_type in found.items():
            if column_type.convention:
                types[name] = replace(types[name], convention=column_type.convention)
        if target.number_type:
            target = replace(target, number_type=types.pop(target.name))
        elif target.name in needed:
            target = target.read(sample.frame[target.name])[0]
        return replace(self, types=types, target=target, separator=sample.options.separator)

    def aligned(self, table: Table, needed: list[str]) -> Table:
        """Give a file's columns the names that they had at the fit."""
        frame = table.frame
        renames = self._match_names(frame.columns, table.has_header)
        if not renames and not (table.has_header and self.has_names):
            frame = frame[:, : self._width_without_header(table)]
            renames = self._match_positions(frame.columns)
        for names in table.arrays:  # Images of another size would be matched pixel by pixel.
            if 0 < (n_known := sum(name in renames for name in names)) < len(names):
                raise ValueError(
                    f"The array that gives {names[0]!r} has {len(names)} values in a row, but it "
                    f"had {n_known} at the fit. Give it the shape that it had then."
                )
        _require_columns(needed, frame.columns, renames)
        changes = {old: new for old, new in renames.items() if old != new}
        return replace(table, frame=frame.rename(changes))

    def _match_names(self, names: list[str], has_header: bool) -> dict[str, str]:
        # Unused columns are matched too, so that none of them passes for a needed one.
        matches = match(self.layout, names) if has_header else {}
        return {name: at_fit for at_fit, name in matches.items()}

    def _match_positions(self, names: list[str]) -> dict[str, str]:
        inputs = [name for name in self.layout if name != self.target.name]
        for layout in (inputs, self.layout):
            if len(layout) == len(names):
                return dict(zip(names, layout, strict=True))
        raise ValueError(
            f"The table has {len(names)} columns, which can only be matched by position. That "
            f"takes the {len(self.layout)} columns of the fit, or all but the target."
        )

    def _width_without_header(self, table: Table) -> int:
        """Count the columns. An empty last one may be just a trailing separator."""
        n_columns, width = len(self.layout), table.frame.width
        if not (table.options.separator and table.filled_width < width == n_columns):
            return max(table.filled_width, min(width, n_columns))
        if self.has_trailing_separator:
            return n_columns - 1
        if self.layout[-1] != self.target.name:
            raise ValueError(
                "Every row ends in a separator. Either the target is absent, or it is there and "
                "the last column is empty. Remove the closing separators, or write NA after them."
            )
        return n_columns

    def _types_for(self, table: Table) -> dict[str, ColumnType]:
        """Return the types of the inputs, and of a numeric target, to expect in this file."""
        types, separator = dict(self.types), table.options.separator
        if self.target.number_type:
            types[self.target.name] = self.target.number_type
        if separator != self.separator and separator in UNLIKELY_MARKS:
            # Another program wrote this file, so the fit's decimal mark says nothing about it.
            for name, column_type in types.items():
                if column_type.convention == UNLIKELY_MARKS[separator]:
                    types[name] = replace(column_type, convention=None)
        return types


def _require_columns(needed: list[str], names: list[str], renames: dict[str, str]) -> None:
    present = set(renames.values())
    if missing := [name for name in needed if name not in present]:
        raise missing_columns_error(missing, sorted(set(names) - set(renames)))
